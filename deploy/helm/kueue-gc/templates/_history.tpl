{{/* Takes the config. Not empty if its store is a file. */}}
{{- define "kueue-gc.historyFile" -}}
{{- $url := (.history | default dict).url | default "" | trim }}
{{- if not (regexMatch "^postgres(ql)?://" $url) }}{{ $url }}{{ end }}
{{- end }}

{{/* Takes the root and the config. Points the config at the store, and refuses what would lose, corrupt or fork it. */}}
{{- define "kueue-gc.setHistory" -}}
{{- $values := (first .).Values }}
{{- $config := last . }}
{{- $history := $values.history }}
{{- $section := $config.history | default dict }}
{{- $url := $section.url | default "" | trim }}
{{- $file := include "kueue-gc.historyFile" $config }}

{{- if gt (len (compact (list $history.persistence.enabled $history.existingSecret $url $section.urlFile))) 1 }}
{{- fail "history has one store: set only one of history.persistence.enabled, history.existingSecret, config.history.url and config.history.urlFile" }}
{{- end }}
{{- if and $history.persistence.existingClaim (not $history.persistence.enabled) (not (or $history.existingSecret $url $section.urlFile)) }}
{{- fail "history.persistence.existingClaim is set, but history is off; set history.persistence.enabled to true, or drop the claim" }}
{{- end }}
{{- if regexMatch `://[^/@]*:[^/]*@|password=` $url }}
{{- fail "the password in config.history.url would be readable in a ConfigMap; put the URL in a Secret, and set history.existingSecret" }}
{{- end }}
{{- if and (or $history.existingSecret (and $url (not $file))) (not $config.clusterName) }}
{{- fail "history in PostgreSQL needs config.clusterName, as several clusters may share one database" }}
{{- end }}
{{- if and (or $file $history.persistence.enabled) (gt (int $values.replicaCount) 1) }}
{{- fail "several replicas would corrupt or fork a SQLite store; set replicaCount to 1, or use PostgreSQL with history.existingSecret" }}
{{- end }}

{{- if $file }}
{{- $lasts := false }}
{{- range $mount := $values.extraVolumeMounts }}
{{- range $values.extraVolumes }}
{{- if and (eq .name $mount.name) (hasPrefix (print (trimSuffix "/" $mount.mountPath) "/") (clean $file)) }}
{{- $lasts = not (or $mount.readOnly (hasKey . "emptyDir") (hasKey . "ephemeral")) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $lasts }}
{{- fail "config.history.url is not on a writable volume that outlasts the pod; drop it, and set history.persistence.enabled to true" }}
{{- end }}
{{- end }}

{{- if $history.persistence.enabled }}
{{- $_ := set $config "history" (set $section "url" "/var/lib/kueue-gc/history.db") }}
{{- else if $history.existingSecret }}
{{- $_ := set $config "history" (set $section "urlFile" "/var/run/kueue-gc/history/url") }}
{{- end }}
{{- end }}

{{- define "kueue-gc.historyClaim" -}}
{{ .Values.history.persistence.existingClaim | default (print (include "kueue-gc.fullname" .) "-history") }}
{{- end }}
