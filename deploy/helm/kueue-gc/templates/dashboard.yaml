{{- with .Values.dashboard }}
{{- if .enabled }}
{{- $name := print (include "kueue-gc.globalName" $) "-dashboard" }}
{{- $label := include "kueue-gc.clusterLabel" $ }}
{{- $json := $.Files.Get "files/dashboard.json" | replace "{cluster=" (printf "{%s=" $label) | replace ", cluster)" (printf ", %s)" $label) }}
apiVersion: v1
kind: ConfigMap
{{ include "kueue-gc.metadata" (dict "root" $ "name" $name "namespace" .namespace "labels" .labels "annotations" .annotations) }}
data:
  kueue-gc.json: |
    {{- $json | trim | nindent 4 }}
{{- end }}
{{- end }}
