# kueue-gc's own config file. Every key of config.example.yaml can go here, and the permissions follow from it.
config:
  # Nothing is deleted, and no right to delete is granted, until this is false.
  dryRun: true
  metrics:
    # Every address of the pod, so that probes and Prometheus reach it. The container's port comes from here.
    address: ":8080"
  leaderElection:
    enabled: true

# Replace the pods on any change of `config`, so that a config that the daemon refuses fails the rollout.
# If false they reload it in place, and are replaced only for dryRun, metrics and leaderElection.
restartOnConfigChange: true

image:
  # No image is published: build and push your own (docs/deploy.md).
  repository: kueue-gc
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A second one is a standby.
replicaCount: 1

resources:
  requests:
    cpu: 50m
    memory: 160Mi
  limits:
    memory: 512Mi

slack:
  # A Secret of yours, in the release's namespace, that holds the webhook's URL. It is mounted as a file.
  existingSecret: ""
  key: webhook-url

# A record of every Workload, which outlives its delete (docs/history.md). Choose one of the two stores.
history:
  # SQLite on a volume, for one replica. Uninstalling keeps the claim.
  persistence:
    enabled: false
    # A million records take 1 to 2Gi, and a backup or a migration needs as much again.
    size: 5Gi
    # Empty means the cluster's default. It must be block storage: the daemon refuses NFS and SMB.
    storageClass: ""
    accessMode: ReadWriteOnce
    annotations: {}
    # A claim of yours, in place of the chart's.
    existingClaim: ""
  # PostgreSQL: a Secret of yours, in the release's namespace, that holds its URL. Needs config.clusterName.
  existingSecret: ""
  key: url
  # A Secret of yours with the CA that signed PostgreSQL's certificate. Empty means the image's own roots.
  caSecret: ""
  caKey: ca.crt

# Lets tenants read their own history with `kubectl get workloadrecords`. One release in a cluster can have it.
# While it is down, no namespace in the cluster can finish being deleted (docs/deploy.md).
historyApi:
  enabled: false
  # Whoever has the role view, or Kueue's batch-user or batch-admin, may then read history where they have it.
  aggregateRole: true
  # A TLS Secret of yours, for <full name>-history.<namespace>.svc. Empty means a certificate that is made at start.
  existingSecret: ""
  # The CA that signed it, as PEM or in base64. Without a CA, the API server does not verify the certificate.
  caBundle: ""
  # The APIService's annotations. One such as cert-manager.io/inject-ca-from supplies the CA in place of caBundle.
  annotations: {}
  resources:
    requests:
      cpu: 20m
      memory: 128Mi
    limits:
      memory: 320Mi

serviceAccount:
  create: true
  # Empty means the release's full name.
  name: ""
  annotations: {}

rbac:
  create: true
  # For a kind in config.ownerKinds whose resource is not its regular plural, as in {Cactus.example.com: cacti}.
  plurals: {}

# Gives the audit a token for config.audit.metricsUrl, from an account that may only read Kueue's metrics.
kueueMetricsReader:
  enabled: false
  clusterRole: kueue-metrics-reader

service:
  annotations: {}

# The label that tells clusters apart where they share a Prometheus, for the alerts and the dashboard.
# Series that lack it count as one cluster.
clusterLabel: cluster

# This and prometheusRule need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # Where your people can read docs/runbook.md. Each alert links to its entry there.
  runbookUrl: docs/runbook.md
  # Label matchers for this release's series. Empty means the job and namespace that the ServiceMonitor gives them.
  selector: ""
  # How old the last success may be. Keep each well above its schedule's period.
  maxSweepAgeSeconds: 3600
  maxAuditAgeSeconds: 3600
  # A pause that lasts longer than this is taken to be forgotten.
  maxPauseSeconds: 21600
  # Fewer due Workloads than this are no backlog.
  backlog: 1000
  # These are added to every alert, for routing. `namespace` is the release's unless you set it here.
  alertLabels: {}
  # Names of alerts to leave out.
  disabled: []

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  # Empty means the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port. Empty means any.
  from: []
  # The peers that may reach the history API's port. Empty means any, and a list must hold every API server.
  historyApiFrom: []
  # Egress rules. Empty leaves egress open; a list must allow the API server, and DNS, Slack and PostgreSQL if you use them.
  egress: []

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

# The daemon has this long to pass the liveness probe for the first time.
startupSeconds: 900
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 6

podIds:
  # Set this to false where the platform assigns users, as OpenShift does. It drops runAsUser and runAsGroup below.
  enabled: true
# These two meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

# For a control plane that cannot reach pod addresses, as on EKS with Calico, which the history API needs it to.
# The pod's ports are then the node's, and the restricted and baseline Pod Security Standards refuse it.
hostNetwork: false

# More containers in the pod, such as a database's proxy.
extraContainers: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
