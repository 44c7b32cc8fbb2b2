{{/*
The config file: .Values.config, with what the chart knows filled in. Permissions are derived from this same
text, and each key that they depend on is written out, so they cannot disagree with the daemon about a default.
*/}}
{{- define "kueue-gc.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- range list "audit" "leaderElection" "metrics" }}
{{- $_ := set $config . (get $config . | default dict) }}
{{- end }}
{{- $_ := set $config "dryRun" (include "kueue-gc.switch" (list "dryRun" $config.dryRun) | eq "true") }}
{{- range list "audit" "leaderElection" }}
{{- $section := get $config . }}
{{- $_ := set $section "enabled" (include "kueue-gc.switch" (list (print . ".enabled") $section.enabled) | eq "true") }}
{{- end }}
{{- $_ := set $config.leaderElection "name" ($config.leaderElection.name | default (include "kueue-gc.fullname" .)) }}
{{- /* This is written out so that a copy of the config, run anywhere else, contends for the same Lease. */}}
{{- $_ := set $config.leaderElection "namespace" ($config.leaderElection.namespace | default .Release.Namespace) }}

{{- $_ := set $config.metrics "address" ($config.metrics.address | default ":8080") }}

{{- $slack := $config.slack | default dict }}
{{- if $slack.webhookUrl }}
{{- fail "config.slack.webhookUrl would be readable in a ConfigMap; put it in a Secret, and set slack.existingSecret" }}
{{- end }}
{{- if .Values.slack.existingSecret }}
{{- if $slack.webhookUrlFile }}
{{- fail "slack.existingSecret and config.slack.webhookUrlFile are both set; drop one" }}
{{- end }}
{{- $_ := set $config "slack" (set $slack "webhookUrlFile" "/var/run/kueue-gc/slack/webhook-url") }}
{{- end }}

{{- include "kueue-gc.setHistory" (list . $config) }}

{{- if $config.audit.metricsTokenFile | default "" | clean | hasSuffix "/secrets/kubernetes.io/serviceaccount/token" }}
{{- fail "config.audit.metricsTokenFile would send away the pod's own token; drop it, and set kueueMetricsReader.enabled" }}
{{- end }}
{{- $secure := $config.audit.metricsUrl | default "" | lower | hasPrefix "https:" }}
{{- if and .Values.kueueMetricsReader.enabled $secure (not $config.audit.metricsTokenFile) }}
{{- $_ := set $config.audit "metricsTokenFile" "/var/run/kueue-gc/kueue-metrics/token" }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Takes a key and its value; unset is true. To a template the text "false" is true, and to the daemon it is not. */}}
{{- define "kueue-gc.switch" -}}
{{- $value := toJson (last .) }}
{{- if not (has $value (list "true" "false" "null")) }}
{{- fail (printf "config.%s must be true or false, without quotes" (first .)) }}
{{- end }}
{{- ne $value "false" }}
{{- end }}

{{- define "kueue-gc.port" -}}
{{ include "kueue-gc.reachablePort" (list "metrics" (include "kueue-gc.config" . | fromYaml).metrics.address ":8080") }}
{{- end }}

{{/* Takes a section of the config, its address and an example of a good one. Gives the address's port. */}}
{{- define "kueue-gc.reachablePort" -}}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\])?:[1-9][0-9]*$` (index . 1)) }}
{{- fail (printf "config.%s.address must be one that probes can reach, such as %s" (first .) (last .)) }}
{{- end }}
{{- index . 1 | splitList ":" | last }}
{{- end }}
