{{- $config := include "kueue-gc.config" . | fromYaml }}
{{- if and (gt (int .Values.replicaCount) 1) (not $config.leaderElection.enabled) }}
{{- fail "several replicas would all delete; set config.leaderElection.enabled to true, or replicaCount to 1" }}
{{- end }}
{{- range .Values.extraEnv }}
{{- if hasPrefix "KUEUE_GC_" .name }}
{{- fail (printf "extraEnv: %s would override the config that the permissions follow; set it under config" .name) }}
{{- end }}
{{- end }}
{{- $restartOn := .Values.restartOnConfigChange | default false | ternary $config (pick $config "dryRun" "metrics" "leaderElection") }}
{{- $checksum := dict "checksum/config" (toJson $restartOn | sha256sum) }}
{{- $history := include "kueue-gc.history" . | fromYaml }}
{{- $onFile := include "kueue-gc.historyFile" $config }}
{{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if and $onFile $security.runAsGroup }}
{{- /* A new volume belongs to root. */}}
{{- $_ := merge $security (dict "fsGroup" $security.runAsGroup "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}
{{- $image = printf "%s@%s" $.Values.image.repository . }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "kueue-gc.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if $onFile }}
    {{- /* A new pod could not attach the volume while the old one has it. */}}
    type: Recreate
    {{- else }}
    {{- /* Without a Lease, the old pod is told to stop before the new one is made. */}}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ $config.leaderElection.enabled | ternary 1 0 }}
      maxUnavailable: {{ $config.leaderElection.enabled | ternary 0 1 }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "kueue-gc.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kueue-gc.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "kueue-gc.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      {{- /* A Service named kueue-gc would inject variables that look like settings. */}}
      enableServiceLinks: false
      securityContext:
        {{- toYaml $security | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: kueue-gc
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            {{- /* Not a flag, so that `kubectl exec ... kueue-gc report` reads the same file. */}}
            - name: KUEUE_GC_CONFIG
              value: /etc/kueue-gc/config.yaml
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ include "kueue-gc.port" . }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $key := list "livenessProbe" "readinessProbe" "resources" "securityContext" }}
          {{- with get $.Values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- /* Whole folders, because a subPath mount never sees a change. */}}
          volumeMounts:
            - name: config
              mountPath: /etc/kueue-gc
              readOnly: true
            {{- if .Values.slack.existingSecret }}
            - name: slack
              mountPath: /var/run/kueue-gc/slack
              readOnly: true
            {{- end }}
            {{- if $history.persistence.enabled }}
            - name: history
              mountPath: /var/lib/kueue-gc
            {{- else if $history.existingSecret }}
            - name: history
              mountPath: /var/run/kueue-gc/history
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "kueue-gc.fullname" . | quote }}
        {{- with .Values.slack.existingSecret }}
        - name: slack
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ quote $.Values.slack.key }}
                path: webhook-url
        {{- end }}
        {{- if $history.persistence.enabled }}
        - name: history
          persistentVolumeClaim:
            claimName: {{ include "kueue-gc.historyClaim" . | quote }}
        {{- else if $history.existingSecret }}
        - name: history
          secret:
            secretName: {{ quote $history.existingSecret }}
            items:
              - key: {{ quote $history.key }}
                path: url
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
