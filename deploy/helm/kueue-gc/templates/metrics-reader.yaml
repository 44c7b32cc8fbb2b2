{{- /* Nothing can verify Kueue's default certificate, so the token that is sent there must be good for nothing else. */}}
{{- if .Values.kueueMetricsReader.enabled }}
{{- $account := include "kueue-gc.metricsReader" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "kueue-gc.metadata" (dict "root" . "name" $account) }}
automountServiceAccountToken: false
---
{{- /* A pod can project only the token of its own account, so Kubernetes is asked to write this one into a Secret. */}}
apiVersion: v1
kind: Secret
{{ include "kueue-gc.metadata" (dict "root" . "name" $account "annotations" (dict "kubernetes.io/service-account.name" $account)) }}
type: kubernetes.io/service-account-token
---
{{- $name := print (include "kueue-gc.globalName" .) "-metrics" }}
{{ include "kueue-gc.binding" (dict "root" . "name" $name "role" .Values.kueueMetricsReader.clusterRole "account" $account "clusterScoped" true) }}
{{- end }}
