apiVersion: v1
kind: ConfigMap
{{ include "kueue-gc.metadata" (dict "root" .) }}
data:
  config.yaml: |
    {{- include "kueue-gc.config" . | nindent 4 }}
