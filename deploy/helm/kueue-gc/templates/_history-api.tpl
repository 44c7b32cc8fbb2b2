{{- define "kueue-gc.historyApiService" -}}
{{ include "kueue-gc.fullname" . | trunc 55 | trimSuffix "-" }}-history
{{- end }}

{{/* Not empty if an annotation asks cert-manager, or OpenShift, to write the CA into the APIService. */}}
{{- define "kueue-gc.injectsCa" -}}
{{- range $key, $_ := .Values.historyApi.annotations }}{{ regexFind "/inject-ca" $key }}{{ end }}
{{- end }}

{{/* Gives the container that runs `kueue-gc serve`, and refuses values with which it could never answer. */}}
{{- define "kueue-gc.historyApiContainer" -}}
{{- $api := .Values.historyApi }}
{{- $config := include "kueue-gc.config" . | fromYaml }}
{{- $history := $config.history | default dict }}
{{- if not (or $history.url $history.urlFile) }}
{{- fail "historyApi.enabled is set, but history is off; set history.persistence.enabled or history.existingSecret" }}
{{- end }}
{{- $serve := $config.serve | default dict }}
{{- if or $serve.certFile $serve.keyFile }}
{{- fail "the chart sets config.serve.certFile and keyFile; put the certificate in a Secret, and set historyApi.existingSecret" }}
{{- end }}
{{- if and (or $api.caBundle (include "kueue-gc.injectsCa" .)) (not $api.existingSecret) }}
{{- fail "a CA from historyApi.caBundle or annotations could not verify a certificate that is made at start; set historyApi.existingSecret too" }}
{{- end }}
{{- if and $api.caBundle (include "kueue-gc.injectsCa" .) }}
{{- fail "historyApi.caBundle and historyApi.annotations both supply the CA; drop one" }}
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
