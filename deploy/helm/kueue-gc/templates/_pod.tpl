{{- define "kueue-gc.podSecurityContext" -}}
{{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if not .Values.podIds.enabled }}
{{- $security = omit $security "runAsUser" "runAsGroup" }}
{{- end }}
{{- if and (include "kueue-gc.historyFile" (include "kueue-gc.config" . | fromYaml)) $security.runAsGroup }}
{{- /* A new volume belongs to root. */}}
{{- $_ := merge $security (dict "fsGroup" $security.runAsGroup "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end }}
{{- toYaml $security }}
{{- end }}

{{/* Gives the chart's own volumes, each with the fields of its mount and with its source. */}}
{{- define "kueue-gc.volumes" -}}
{{- $history := .Values.history }}
{{- /* A missing Secret must fail only the collector, and not keep the history API's container from starting. */}}
{{- $optional := .Values.historyApi.enabled }}
- name: config
  mountPath: /etc/kueue-gc
  readOnly: true
  source:
    configMap:
      name: {{ include "kueue-gc.fullname" . | quote }}
{{- $hasOwnTmp := false }}
{{- range .Values.extraVolumeMounts }}
{{- $hasOwnTmp = or $hasOwnTmp (eq (clean .mountPath) "/tmp") }}
{{- end }}
{{- if not $hasOwnTmp }}
- name: temporary-files
  mountPath: /tmp
  source:
    emptyDir: {}
{{- end }}
{{- range list
  (list "slack" .Values.slack.existingSecret .Values.slack.key "webhook-url")
  (list "kueue-metrics" (.Values.kueueMetricsReader.enabled | ternary (include "kueue-gc.metricsReader" .) "") "token" "token")
  (list "history-ca" $history.caSecret $history.caKey "ca.crt")
  (list "history" $history.existingSecret $history.key "url") }}
{{- if index . 1 }}
- name: {{ first . }}
  mountPath: /var/run/kueue-gc/{{ first . }}
  readOnly: true
  source:
    secret:
      secretName: {{ index . 1 | quote }}
      items:
        - key: {{ index . 2 | quote }}
          path: {{ last . }}
      {{- if $optional }}
      optional: true
      {{- end }}
{{- end }}
{{- end }}
{{- if $history.persistence.enabled }}
- name: history
  mountPath: /var/lib/kueue-gc
  source:
    persistentVolumeClaim:
      claimName: {{ include "kueue-gc.historyClaim" . | quote }}
{{- end }}
{{- end }}

{{/* Gives what both containers have in common. It takes root, and optionally more env and more mounts. */}}
{{- define "kueue-gc.container" -}}
{{- $values := .root.Values }}
{{- $image := printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) }}
{{- with $values.image.digest }}
{{- $image = printf "%s@%s" $values.image.repository . }}
{{- end -}}
image: {{ quote $image }}
imagePullPolicy: {{ $values.image.pullPolicy }}
env:
  {{- /* This is not a flag, so that `kubectl exec ... kueue-gc report` reads the same file. */}}
  - name: KUEUE_GC_CONFIG
    value: /etc/kueue-gc/config.yaml
  {{- if $values.history.caSecret }}
  - name: PGSSLROOTCERT
    value: /var/run/kueue-gc/history-ca/ca.crt
  {{- end }}
  {{- range $name, $value := .env }}
  - name: {{ $name }}
    value: {{ quote $value }}
  {{- end }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with $values.securityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- /* Whole folders are mounted, because a subPath mount never sees a change. */}}
volumeMounts:
  {{- range include "kueue-gc.volumes" .root | fromYamlArray }}
  {{- omit . "source" | list | toYaml | nindent 2 }}
  {{- end }}
  {{- with concat (.mounts | default list) ($values.extraVolumeMounts | default list) }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
