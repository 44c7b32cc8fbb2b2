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
{{- $api := .Values.historyApi }}
{{- $annotations := merge (dict "checksum/config" (toJson $restartOn | sha256sum)) (.Values.podAnnotations | default dict) }}
{{- /* Without this, the folder for temporary files would keep the cluster autoscaler from removing the node. */}}
{{- $_ := merge $annotations (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "temporary-files") }}
{{- if or $api.enabled .Values.extraContainers }}
{{- $_ := merge $annotations (dict "kubectl.kubernetes.io/default-container" "kueue-gc") }}
{{- end }}
{{- $startupSeconds := .Values.startupSeconds }}
{{- $onFile := include "kueue-gc.historyFile" $config -}}
apiVersion: apps/v1
kind: Deployment
{{ include "kueue-gc.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  progressDeadlineSeconds: {{ add $startupSeconds 600 }}
  strategy:
    {{- if $onFile }}
    {{- /* A new pod could not attach the volume while the old one has it. */}}
    type: Recreate
    {{- else }}
    {{- /* The old pod is told to stop first if no Lease keeps the two apart, or if it has the node's ports. */}}
    {{- $overlap := and $config.leaderElection.enabled (not .Values.hostNetwork) }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ $overlap | ternary 1 0 }}
      maxUnavailable: {{ $overlap | ternary 0 1 }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "kueue-gc.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kueue-gc.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "kueue-gc.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      {{- /* A Service named kueue-gc would inject variables that look like settings. */}}
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        {{- include "kueue-gc.podSecurityContext" . | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: kueue-gc
          args: [run{{ if include "kueue-gc.isStandalone" . }}, --standalone{{ end }}]
          {{- include "kueue-gc.container" (dict "root" .) | nindent 10 }}
          ports:
            - name: metrics
              containerPort: {{ include "kueue-gc.port" . }}
          {{- with .Values.livenessProbe }}
          startupProbe:
            {{- $patience := dict "periodSeconds" 5 "failureThreshold" (div (add $startupSeconds 4) 5) }}
            {{- merge $patience . | toYaml | nindent 12 }}
          {{- end }}
          {{- range $key := list "livenessProbe" "readinessProbe" "resources" }}
          {{- with get $.Values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
        {{- if $api.enabled }}
        - {{ include "kueue-gc.historyApiContainer" . | indent 10 | trim }}
        {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        {{- range include "kueue-gc.volumes" . | fromYamlArray }}
        - name: {{ .name }}
          {{- toYaml .source | nindent 10 }}
        {{- end }}
        {{- if and $api.enabled $api.existingSecret }}
        - name: history-api
          secret:
            secretName: {{ quote $api.existingSecret }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
