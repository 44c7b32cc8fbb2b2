{{- define "kueue-gc.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kueue-gc.fullname" -}}
{{- $name := include "kueue-gc.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* For objects outside the release's namespace, where releases of one name would collide. */}}
{{- define "kueue-gc.globalName" -}}
{{- list (include "kueue-gc.fullname" .) .Release.Namespace | uniq | join "." }}
{{- end }}

{{/* People bind these two by name, so the names are the same in any namespace wherever they cannot collide. */}}
{{- define "kueue-gc.onCallRole" -}}
{{- $isAtHome := eq (include "kueue-gc.config" . | fromYaml).leaderElection.namespace .Release.Namespace }}
{{- include ($isAtHome | ternary "kueue-gc.fullname" "kueue-gc.globalName") . }}-on-call
{{- end }}

{{- define "kueue-gc.historyReaderRole" -}}
{{ include "kueue-gc.fullname" . }}-history-reader
{{- end }}

{{/* The account that may only read Kueue's metrics, and the Secret with its token. */}}
{{- define "kueue-gc.metricsReader" -}}
{{ include "kueue-gc.fullname" . }}-metrics
{{- end }}

{{- define "kueue-gc.serviceAccount" -}}
{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) }}
{{- fail "serviceAccount.create is false, so set serviceAccount.name" }}
{{- end }}
{{- .Values.serviceAccount.name | default (include "kueue-gc.fullname" .) }}
{{- end }}

{{/* It goes into queries, so it must be a label's name and nothing more. */}}
{{- define "kueue-gc.clusterLabel" -}}
{{- $label := .Values.clusterLabel }}
{{- if not (regexMatch "^[a-zA-Z_][a-zA-Z0-9_]*$" $label) }}
{{- fail "clusterLabel must be the name of a Prometheus label, such as cluster" }}
{{- end }}
{{- $label }}
{{- end }}

{{- define "kueue-gc.selectorLabels" -}}
app.kubernetes.io/name: {{ include "kueue-gc.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and more labels. Nothing overrides the two that selectors rely on. */}}
{{- define "kueue-gc.labels" -}}
{{- $root := first . }}
{{- $own := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") }}
{{- $selector := include "kueue-gc.selectorLabels" $root | fromYaml }}
{{- mergeOverwrite $own ($root.Values.commonLabels | default dict) (last . | default dict) $selector | toYaml }}
{{- end }}

{{/* Takes root, and optionally name, namespace or clusterScoped, labels and annotations. */}}
{{- define "kueue-gc.metadata" -}}
metadata:
  name: {{ .name | default (include "kueue-gc.fullname" .root) | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "kueue-gc.labels" (list .root .labels) | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
