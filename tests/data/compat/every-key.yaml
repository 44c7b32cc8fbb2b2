# Every key of 0.1.0 away from its default, but for slack.webhookUrl, which cannot be set beside webhookUrlFile.
dryRun: false
clusterName: prod
schedule: "0 3 * * 1"
timeZone: Europe/Berlin
scope: {namespaces: [team-*], excludeNamespaces: [team-x], selector: tier=batch}
retention:
  afterFinished: 3d
  afterFailed: 2w
  keepLast: 2
  keepAtMost: 9
  groupBy: cronJob
  annotations: {enabled: false, min: 5m, max: 30d}
  rules:
    - name: ci
      match: {namespaces: [team-ci], selector: a=b, localQueues: [main], clusterQueues: [gpu], ownerKinds: [Job]}
      afterFinished: 1h
      afterFailed: never
      keepLast: 1
      keepAtMost: 3
      groupBy: "label:app"
orphans: {after: 2h, releaseFinalizers: false}
ownerKinds:
  - group: example.com
    kind: Pipeline
    succeeded: {all: [{condition: Done}, {not: {condition: Retrying}}]}
    failed: {any: [{field: status.phase, in: [Failed]}]}
pacing: {batchSize: 7, cooldown: 3s, maxPerSecond: 2.5, maxPerSweep: 70, concurrency: 2, adaptive: false}
api: {timeout: 9s}
audit:
  enabled: false
  schedule: 2m
  clusterQueues: [gpu-*]
  maxPendingWorkloads: 5
  maxAdmissionWait: 4m
  alertOnQuotaExhaustion: false
  quotaExhaustionPercent: 90
  overrides:
    - clusterQueues: [gpu-big]
      maxPendingWorkloads: 6
      maxAdmissionWait: 6m
      alertOnQuotaExhaustion: true
      quotaExhaustionPercent: 80
  for: 7m
  stuckAfter: 8m
  maxCheckRetries: 3
  kueueNamespace: queues
  metricsUrl: https://127.0.0.1:8443
  metricsTokenFile: /secrets/token
  metricsCaFile: /secrets/ca.crt
slack: {webhookUrlFile: /secrets/slack, channel: "#ops", repeatAfter: never}
metrics: {address: "127.0.0.1:9090"}
leaderElection: {enabled: true, namespace: ops, name: collector, leaseDuration: 30s}
log: {level: warning, format: json}
