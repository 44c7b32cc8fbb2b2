# The chart's values of 0.1.0. Each text has "given" in it, and each number is unlike any other, so that they can be traced.
config:
  dryRun: false
  clusterName: given-cluster
  metrics: {address: ":9713"}
  leaderElection: {name: given-lease}
  ownerKinds: [{group: example.com, kind: Cactus}]
  audit: {metricsUrl: "https://given-metrics.example:8443"}
restartOnConfigChange: false
image: {repository: given-repository, tag: given-tag, pullPolicy: Always}
imagePullSecrets: [{name: given-pull-secret}]
replicaCount: 17
resources: {requests: {cpu: 7101}, limits: {memory: 7102}}
slack: {existingSecret: given-secret, key: given-key}
serviceAccount: {name: given-account, annotations: {a: given-account-annotation}}
rbac: {plurals: {Cactus.example.com: givencacti}}
kueueMetricsReader: {enabled: true, clusterRole: given-reader}
service: {annotations: {a: given-service-annotation}}
serviceMonitor: {enabled: true, interval: 45s, labels: {a: given-monitor-label}}
prometheusRule:
  enabled: true
  labels: {a: given-rule-label}
  runbookUrl: given-runbook
  selector: job="given-selector"
  maxSweepAgeSeconds: 7103
  maxAuditAgeSeconds: 7104
  backlog: 7105
  alertLabels: {a: given-alert-label}
  disabled: []
dashboard: {enabled: true, namespace: given-grafana, labels: {a: given-dashboard-label}, annotations: {a: given-dashboard-annotation}}
networkPolicy:
  enabled: true
  from: [{podSelector: {matchLabels: {a: given-from}}}]
  egress: [{to: [{podSelector: {matchLabels: {a: given-egress}}}]}]
podDisruptionBudget: {enabled: true, maxUnavailable: 7106}
livenessProbe: {periodSeconds: 7107}
readinessProbe: {periodSeconds: 7108}
podSecurityContext: {runAsUser: 7109}
securityContext: {runAsGroup: 7110}
nameOverride: given-name
fullnameOverride: given-full-name
commonLabels: {common: given-common-label}
podLabels: {pod: given-pod-label}
podAnnotations: {a: given-pod-annotation}
nodeSelector: {a: given-node}
tolerations: [{key: given-toleration}]
affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: given-affinity}]}}
topologySpreadConstraints: [{topologyKey: given-spread}]
priorityClassName: given-priority
extraEnv: [{name: A, value: given-variable}]
extraVolumes: [{name: given-volume, emptyDir: {}}]
extraVolumeMounts: [{name: given-volume, mountPath: /given-mount}]
