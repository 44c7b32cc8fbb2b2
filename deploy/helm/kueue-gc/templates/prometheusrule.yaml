{{- if .Values.prometheusRule.enabled }}
{{- $values := .Values.prometheusRule }}
{{- $alerts := tpl (.Files.Get "files/alerts.yaml") . | fromYaml }}
{{- with $alerts.Error }}{{ fail (print "prometheusRule: " .) }}{{ end }}
{{- $groups := list "sweep" }}
{{- if .Values.historyApi.enabled }}{{ $groups = append $groups "history-api" }}{{ end }}
{{- if (include "kueue-gc.config" . | fromYaml).audit.enabled }}{{ $groups = append $groups "audit" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "kueue-gc.metadata" (dict "root" . "labels" $values.labels) }}
spec:
  groups:
    {{- range $group := $groups }}
    - name: kueue-gc-{{ $group }}
      rules:
        {{- range get $alerts $group }}
        {{- if not (has .alert ($values.disabled | default list)) }}
        - alert: {{ .alert }}
          expr: {{ quote .expr }}
          {{- with .for }}
          for: {{ . }}
          {{- end }}
          labels:
            {{- /* An AlertmanagerConfig routes only the alerts that have its own namespace as a label. */}}
            {{- mergeOverwrite (dict "severity" .severity "namespace" $.Release.Namespace) ($values.alertLabels | default dict) | toYaml | nindent 12 }}
          annotations:
            summary: {{ quote .summary }}
            runbook_url: {{ printf "%s#%s" $values.runbookUrl (lower .alert) | quote }}
        {{- end }}
        {{- end }}
    {{- end }}
{{- end }}
