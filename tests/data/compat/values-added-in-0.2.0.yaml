# The chart's values that 0.2.0 added, marked as in every-value.yaml. Each set is rendered by itself.
with a volume:
  history:
    persistence: {enabled: true, size: given-size, storageClass: given-class, annotations: {a: given-claim-annotation}}
  clusterLabel: given_cluster
  image: {digest: "sha256:given"}
  dashboard: {enabled: true}
  prometheusRule: {enabled: true, maxPauseSeconds: 7202}
with its own claim:
  history:
    persistence: {enabled: true, existingClaim: given-claim}
with PostgreSQL:
  config: {clusterName: given-cluster}
  history: {existingSecret: given-database, key: given-key}
