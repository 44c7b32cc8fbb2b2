{{- if .Values.prometheusRule.enabled }}
{{- $values := .Values.prometheusRule }}
{{- $alerts := tpl (.Files.Get "files/alerts.yaml") . | fromYaml }}
{{- with $alerts.Error }}{{ fail (print "prometheusRule: " .) }}{{ end }}
{{- $audits := (include "kueue-gc.config" . | fromYaml).audit.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "kueue-gc.metadata" (dict "root" . "labels" $values.labels) }}
spec:
  groups:
    {{- range $group := $audits | ternary (list "sweep" "audit") (list "sweep") }}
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
            {{- mergeOverwrite (dict "severity" .severity) ($values.alertLabels | default dict) | toYaml | nindent 12 }}
          annotations:
            summary: {{ quote .summary }}
            runbook_url: {{ printf "%s#%s" $values.runbookUrl (lower .alert) | quote }}
        {{- end }}
        {{- end }}
    {{- end }}
{{- end }}
