{{/* Gives .Values.historyApi with its defaults, which `upgrade --reuse-values` from an older release leaves out. */}}
{{- define "kueue-gc.historyApi" -}}
{{- $resources := dict "requests" (dict "cpu" "20m" "memory" "128Mi") "limits" (dict "memory" "320Mi") }}
{{- $api := dict "enabled" false "aggregateRole" true "resources" $resources }}
{{- mergeOverwrite $api (deepCopy (.Values.historyApi | default dict)) | toYaml }}
{{- end }}

{{- define "kueue-gc.historyApiService" -}}
{{ include "kueue-gc.fullname" . | trunc 55 | trimSuffix "-" }}-history
{{- end }}

{{/* Gives the container that runs `kueue-gc serve`, and refuses values with which it could never answer. */}}
{{- define "kueue-gc.historyApiContainer" -}}
{{- $api := include "kueue-gc.historyApi" . | fromYaml }}
{{- $config := include "kueue-gc.config" . | fromYaml }}
{{- $history := $config.history | default dict }}
{{- if not (or $history.url $history.urlFile) }}
{{- fail "historyApi.enabled is set, but history is off; set history.persistence.enabled or history.existingSecret" }}
{{- end }}
{{- $serve := $config.serve | default dict }}
{{- if or $serve.certFile $serve.keyFile }}
{{- fail "the chart sets config.serve.certFile and keyFile; put the certificate in a Secret, and set historyApi.existingSecret" }}
{{- end }}
{{- if and $api.caBundle (not $api.existingSecret) }}
{{- fail "historyApi.caBundle could not verify a certificate that is made at start; set historyApi.existingSecret too" }}
{{- end }}
{{- $address := $serve.address | default ":8443" }}
{{- $port := include "kueue-gc.reachablePort" (list "serve" $address ":8443") }}
{{- if eq $port (include "kueue-gc.port" .) }}
{{- fail "config.serve.address and config.metrics.address have the same port; change one" }}
{{- end }}

{{- /* These are variables, so that they still hold when the config file is refused. */}}
{{- $env := dict "KUEUE_GC_SERVE__ADDRESS" $address }}
{{- $mounts := list }}
{{- if $api.existingSecret }}
{{- $folder := "/var/run/kueue-gc/history-api" }}
{{- $_ := set $env "KUEUE_GC_SERVE__CERT_FILE" (print $folder "/tls.crt") }}
{{- $_ := set $env "KUEUE_GC_SERVE__KEY_FILE" (print $folder "/tls.key") }}
{{- $mounts = list (dict "name" "history-api" "mountPath" $folder "readOnly" true) }}
{{- end -}}
name: history-api
args: [serve]
{{ include "kueue-gc.container" (dict "root" . "env" $env "mounts" $mounts) }}
ports:
  - name: history-api
    containerPort: {{ $port }}
livenessProbe:
  httpGet: {path: /healthz, port: history-api, scheme: HTTPS}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: history-api, scheme: HTTPS}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 6
resources:
  {{- toYaml $api.resources | nindent 2 }}
{{- end }}
