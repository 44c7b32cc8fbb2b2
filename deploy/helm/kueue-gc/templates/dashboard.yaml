{{- with .Values.dashboard }}
{{- if .enabled }}
{{- $name := print (include "kueue-gc.globalName" $) "-dashboard" }}
apiVersion: v1
kind: ConfigMap
{{ include "kueue-gc.metadata" (dict "root" $ "name" $name "namespace" .namespace "labels" .labels "annotations" .annotations) }}
data:
  kueue-gc.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
