apiVersion: v1
kind: Service
{{ include "kueue-gc.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  selector:
    {{- include "kueue-gc.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ include "kueue-gc.port" . }}
      targetPort: metrics
