{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "kueue-gc.metadata" (dict "root" . "name" (include "kueue-gc.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
{{- end }}
