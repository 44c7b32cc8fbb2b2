{{- with .Values.history.persistence }}
{{- if and .enabled (not .existingClaim) }}
{{- if not (has .accessMode (list "ReadWriteOnce" "ReadWriteOncePod")) }}
{{- fail "history.persistence.accessMode must be ReadWriteOnce or ReadWriteOncePod, as SQLite is not safe on a shared file system" }}
{{- end }}
{{- /* The records are all that is left of deleted Workloads, so neither Helm nor Argo CD may remove them. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "kueue-gc.metadata" (dict "root" $ "name" (include "kueue-gc.historyClaim" $) "annotations" (merge $keep (.annotations | default dict))) }}
spec:
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}
{{- end }}
