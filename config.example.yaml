# Every setting of kueue-gc, at its default. Copy what you want to change; an empty file is a valid config.
# Flags beat the environment (KUEUE_GC_DRY_RUN, KUEUE_GC_RETENTION__AFTER_FINISHED, ...), which beats this file.
# Durations look like 90s, 1h30m, 7d or 2w. A time to live may also be `never`.

dryRun: true              # nothing is deleted until this is false
clusterName: null         # shown in reports and alerts, and carried by every record in history
schedule: 5m              # a duration, or a cron line as in a CronJob: "0 3 * * *"
timeZone: UTC             # for cron lines, and for the dates of history and usage

scope:                    # Workloads outside it are never deleted
  namespaces: []          # names or globs; empty means all
  excludeNamespaces: []
  selector: ""            # on the owner's labels, with the Workload's own laid over them
  namespaceSelector: ""   # on the Namespace's labels

retention:
  afterFinished: 24h      # how long a Workload stays after it finished
  afterFailed: null       # the same for failed ones; null means the same as afterFinished
  keepLast: null          # the newest N of each group outlive their time to live
  keepAtMost: null        # all but the newest M of each group go early; 0 is a number, null is no limit
  groupBy: localQueue     # namespace, localQueue, clusterQueue, cronJob or label:<key>
  annotations:            # what tenants may ask for with kueue-gc/keep and kueue-gc/ttl
    enabled: true
    min: 0s
    max: never            # a finite one bounds kueue-gc/keep too
  rules: []               # the first match wins; what it leaves out comes from above
  #| rules:
  #|   - name: nightly
  #|     match:
  #|       namespaces: ["ci-*"]
  #|       selector: tier=batch
  #|       namespaceSelector: env=test
  #|       localQueues: []
  #|       clusterQueues: []
  #|       ownerKinds: [Job]
  #|       outcomes: []     # succeeded, failed or both
  #|     afterFinished: 1h  # covers failed ones too, unless the rule has its own afterFailed
  #|     keepLast: null     # an explicit null clears an inherited count
  #|   - name: legal
  #|     match: {namespaceSelector: compliance=required}
  #|     hold: true         # keeps what it matches or might match, whatever else applies

orphans:                  # Workloads whose owners are all gone
  after: 1h               # how long one must have been quiet; never turns orphan collection off
  releaseFinalizers: true # remove Kueue's finalizer from a Workload that is being deleted

ownerKinds: []            # more kinds of owner, and when each is done
#| ownerKinds:
#|   - group: example.com
#|     kind: Simulation
#|     succeeded: {condition: Done}
#|     failed: {field: status.phase, in: [Error]}

history:                  # a record of every Workload, which outlives its delete
  url: null               # a file's path (SQLite), or postgresql://..., which needs clusterName; null is off
  urlFile: null           # the same, from a mounted Secret
  keep: 400d              # how long a record outlives its Workload's removal, or never; a shorter one waits for `store prune`
  labels: []              # label keys to record, from the Workload, its owner or its Namespace, in that order
  namespaceLabels: []     # label keys to record from the Namespace alone, so that a job cannot choose who pays

brakes:
  windows: []             # when deleting is allowed, as in [{schedule: "0 1 * * *", duration: 4h}]; none means always
  maxDue: null            # stop when more than this many unapproved Workloads are due at once,
  maxDuePercent: null     # and, if this is set, they are also more than this share of those in scope

pacing:
  batchSize: 500          # Workloads in a batch
  cooldown: 1s            # the pause between batches
  maxPerSecond: 100       # the ceiling on deletes, all workers together
  maxPerSweep: 10000      # the rest waits for the next sweep
  concurrency: 4          # Workloads in flight at once
  adaptive: true          # start gently, and slow down while the API server is strained

api:
  timeout: 30s            # for connecting, each wait for data, and each body

audit:
  enabled: true
  schedule: "*/15 * * * *"
  clusterQueues: []       # empty means all
  maxPendingWorkloads: 50
  maxAdmissionWait: 600s
  alertOnQuotaExhaustion: true
  quotaExhaustionPercent: 98
  quotaNeedsPending: false  # true: full quota is a breach only while a Workload waits for quota
  overrides: []           # other values of the five above for some queues; the first match wins
  #| overrides:
  #|   - clusterQueues: ["gpu-*"]
  #|     alertOnQuotaExhaustion: false
  for: 0s                 # how long a breach must last before the daemon posts it
  clearAfter: 0s          # how long a problem that was posted must stay away before it counts as gone
  stuckAfter: 15m         # how long a Workload must stand still to be a finding
  maxCheckRetries: 10
  maxPreemptions: 20      # more preemptions of one Workload than this is a loop
  kueueNamespace: kueue-system
  metricsUrl: null        # Kueue's metrics endpoint, as an extra source
  metricsTokenFile: null
  metricsCaFile: null
  metricsInsecureSkipVerify: false  # for Kueue's default certificate, which names only localhost

slack:
  webhookUrl: null        # a secret; prefer the file, or KUEUE_GC_SLACK__WEBHOOK_URL
  webhookUrlFile: null
  channel: "#batch-job-alerts"  # only legacy webhooks honour it
  repeatAfter: 4h
  routes: []              # other webhooks for some ClusterQueues; the first match wins
  #| routes:
  #|   - clusterQueues: ["gpu-*"]
  #|     webhookUrlFile: /etc/kueue-gc/slack-gpu/url

metrics:
  address: 127.0.0.1:8080 # serves /metrics, /healthz and /readyz; a change needs a restart

serve:                    # for `kueue-gc serve`, the history API
  address: 127.0.0.1:8443 # a change needs a restart
  certFile: null          # with keyFile, read again when they change; without them it makes a certificate at start
  keyFile: null

leaderElection:           # a change needs a restart
  enabled: false
  namespace: null         # null means the pod's own, or the kubeconfig context's
  name: kueue-gc
  leaseDuration: 15s

log:
  level: info             # debug, info, warning or error
  format: auto            # json, or console on a terminal
