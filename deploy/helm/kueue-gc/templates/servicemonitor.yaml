{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "kueue-gc.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "kueue-gc.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
      {{- /* Or the namespace of a deleted Workload would be replaced by the pod's. */}}
      honorLabels: true
{{- end }}
