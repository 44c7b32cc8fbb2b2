# Every key that 0.2.0 added, away from its default. history.urlFile is left out, as it cannot be set beside history.url.
scope: {namespaceSelector: env=prod}
retention:
  rules:
    - {name: legal, match: {namespaceSelector: compliance=required}, hold: true}
history: {url: /var/lib/kueue-gc/history.db, keep: 90d, labels: [team]}
brakes:
  windows: [{schedule: "0 1 * * *", duration: 4h}]
  maxDue: 500
  maxDuePercent: 20
audit:
  quotaNeedsPending: true
  overrides: [{clusterQueues: [gpu-big], quotaNeedsPending: false}]
  clearAfter: 6m
  metricsInsecureSkipVerify: true
slack:
  routes: [{clusterQueues: [gpu-*], webhookUrlFile: /secrets/slack-gpu}]
