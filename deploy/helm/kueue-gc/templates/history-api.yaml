{{- $api := .Values.historyApi }}
{{- if $api.enabled }}
{{- $service := include "kueue-gc.historyApiService" . }}
apiVersion: v1
kind: Service
{{ include "kueue-gc.metadata" (dict "root" . "name" $service) }}
spec:
  {{- /* The pod is unready whenever the collector is, and no namespace can be deleted while this API is down. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "kueue-gc.selectorLabels" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: history-api
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{ include "kueue-gc.metadata" (dict "root" . "name" "v1.history.kueue-gc" "clusterScoped" true "annotations" $api.annotations) }}
spec:
  group: history.kueue-gc
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: {{ quote $service }}
    namespace: {{ quote .Release.Namespace }}
    port: 443
  {{- if $api.caBundle }}
  caBundle: {{ contains "-----BEGIN" $api.caBundle | ternary (b64enc $api.caBundle) (nospace $api.caBundle) | quote }}
  {{- else if not (include "kueue-gc.injectsCa" .) }}
  insecureSkipTLSVerify: true
  {{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "kueue-gc.globalName" . }}
{{- $role := dict "root" . "name" (print $name "-history-api") "clusterScoped" true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kueue-gc.metadata" $role }}
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- /* This is not a Role in kube-system, because some managed clusters let nobody write there. */}}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get]
  {{- /* `doctor` reads whether the API is available. */}}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1.history.kueue-gc]
    verbs: [get]
---
{{ include "kueue-gc.binding" $role }}
{{- $labels := dict }}
{{- if $api.aggregateRole }}
{{- range list "rbac.authorization.k8s.io/aggregate-to-view" "rbac.kueue.x-k8s.io/batch-user" "rbac.kueue.x-k8s.io/batch-admin" }}
{{- $_ := set $labels . "true" }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kueue-gc.metadata" (dict "root" . "name" (include "kueue-gc.historyReaderRole" .) "clusterScoped" true "labels" $labels) }}
rules:
  - apiGroups: [history.kueue-gc]
    resources: [workloadrecords, workloadusages]
    verbs: [get, list]
{{- end }}
{{- end }}
