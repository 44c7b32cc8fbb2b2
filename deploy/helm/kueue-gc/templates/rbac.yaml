{{- $config := include "kueue-gc.config" . | fromYaml }}
{{- $name := include "kueue-gc.globalName" . }}
{{- $scope := $config.scope | default dict }}
{{- $namespaces := $scope.namespaces | default list }}
{{- $literal := include "kueue-gc.hasPlainNamespaces" . }}
{{- $history := $config.history | default dict }}
{{- $recordsQuota := or $history.url $history.urlFile }}

{{- if .Values.rbac.create }}
{{- if include "kueue-gc.hasClusterRole" . }}
{{- $role := dict "root" . "name" $name "clusterScoped" true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kueue-gc.metadata" $role }}
rules:
  {{- include "kueue-gc.readRules" . | trim | nindent 2 }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - workloads.kueue.x-k8s.io
      {{- if $config.audit.enabled }}
      - admissionchecks.kueue.x-k8s.io
      - clusterqueues.kueue.x-k8s.io
      - cohorts.kueue.x-k8s.io
      - localqueues.kueue.x-k8s.io
      {{- else if $recordsQuota }}
      - clusterqueues.kueue.x-k8s.io
      {{- end }}
    verbs: [get]
  {{- /* For doctor, to see whether Kueue's own retention is on. By name, as Kueue's Lease is below. */}}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get]
  {{- if $config.audit.enabled }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, localqueues]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- /* Not a Role in Kueue's namespace, which may not exist yet. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [c1f6bfd2.kueue.x-k8s.io]
    verbs: [get]
  {{- else if $recordsQuota }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues]
    verbs: [get, list, watch]
  {{- end }}
  {{- /* It finds other daemons by their Leases. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  {{- /* More than four plain names are read as a glob is. */}}
  {{- if or (not $literal) (gt (len $namespaces) 4) }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- else }}
  {{- /* History knows a cluster by the UID of this Namespace. */}}
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- end }}
  {{- if not $literal }}
  {{- include "kueue-gc.writeRules" . | trim | nindent 2 }}
  {{- end }}
---
{{ include "kueue-gc.binding" $role }}
{{- end }}

{{- if $literal }}
{{- range uniq $namespaces }}
{{- if not (has . ($scope.excludeNamespaces | default list)) }}
{{- $role := dict "root" $ "name" $name "namespace" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kueue-gc.metadata" $role }}
rules:
  {{- include "kueue-gc.readRules" $ | trim | nindent 2 }}
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ quote . }}]
    verbs: [get]
  {{- include "kueue-gc.writeRules" $ | trim | nindent 2 }}
---
{{ include "kueue-gc.binding" $role }}
{{- end }}
{{- end }}
{{- end }}

{{- if $config.leaderElection.enabled }}
{{- $role := dict "root" . "name" (print $name "-lease") "namespace" $config.leaderElection.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kueue-gc.metadata" $role }}
rules:
  {{- /* RBAC cannot limit a create to one name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $config.leaderElection.name }}]
    verbs: [get, update]
---
{{ include "kueue-gc.binding" $role }}
{{- /* For pause, resume, approve and status. Whom to bind it to is the operator's choice. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kueue-gc.metadata" (dict "root" . "name" (include "kueue-gc.onCallRole" .) "namespace" $config.leaderElection.namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $config.leaderElection.name }}]
    verbs: [get, update]
{{- end }}
{{- end }}
