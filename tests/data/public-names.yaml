kueue-gc: [--version]
kueue-gc approve: [--config, --context, --kubeconfig, --lease, --namespace, --yes, -n, -y]
kueue-gc audit: [--all, --at, --config, --context, --from-file, --kubeconfig, --namespace, --notify, --output, -n, -o]
kueue-gc completion: []
kueue-gc config: []
kueue-gc config check: [--config, --context, --kubeconfig, --namespace, --output, -n, -o]
kueue-gc config schema: []
kueue-gc config show: [--config, --context, --kubeconfig, --namespace, --output, -n, -o]
kueue-gc doctor: [--config, --context, --dry-run, --kubeconfig, --namespace, --no-dry-run, --once, --output, -n, -o]
kueue-gc explain: [--at, --config, --context, --from-file, --kubeconfig, --namespace, --output, -n, -o]
kueue-gc history: [--cluster, --config, --context, --kubeconfig, --limit, --namespace, --outcome, --output, --queue, --selector,
  --since, --uid, --until, -l, -n, -o]
kueue-gc pause: [--config, --context, --for, --kubeconfig, --lease, --namespace, --reason, -n]
kueue-gc report: [--action, --all, --at, --compare, --config, --context, --fail-if-newly-deleted, --from-file, --kubeconfig,
  --namespace, --output, --reason, --rule, -n, -o]
kueue-gc resume: [--config, --context, --kubeconfig, --lease, --namespace, --reason, -n]
kueue-gc run: [--all, --approve, --config, --context, --dry-run, --kubeconfig, --lease, --namespace, --no-dry-run, --once,
  --output, --without-history, -n, -o]
kueue-gc serve: [--config, --context, --kubeconfig, --namespace, -n]
kueue-gc status: [--config, --context, --kubeconfig, --lease, --namespace, --output, -n, -o]
kueue-gc store: []
kueue-gc store copy: [--cluster-name, --config, --context, --kubeconfig, --namespace, --yes, -n, -y]
kueue-gc store forget: [--config, --context, --kubeconfig, --namespace, --yes, -n, -y]
kueue-gc store relabel: [--config, --context, --kubeconfig, --namespace, --overwrite, --yes, -n, -y]
kueue-gc store rename-cluster: [--config, --context, --kubeconfig, --namespace, --yes, -n, -y]
kueue-gc usage: [--breakdown, --by, --cluster, --config, --context, --kubeconfig, --namespace, --outcome, --output, --queue,
  --resource, --selector, --since, --until, -l, -n, -o]
report as JSON: [at, cluster, dry_run, filter, held_back, next_window, schema, stays_for_ever, stays_for_ever.bytes, stays_for_ever.oldest,
  stays_for_ever.oldest_age_seconds, stays_for_ever.reason, stays_for_ever.released_by, stays_for_ever.workloads, summary,
  summary.by_reason, summary.by_reason.active, summary.by_reason.deactivated, summary.by_reason.expired, summary.by_reason.group-could-requeue,
  summary.by_reason.orphaned, summary.by_reason.owner-running, summary.bytes, summary.delete, summary.examined, summary.keep,
  warnings, workloads, workloads.action, workloads.bytes, workloads.detail, workloads.due_at, workloads.name, workloads.namespace,
  workloads.outcome, workloads.owner, workloads.reason, workloads.rule, workloads.uid]
report as CSV: [namespace, name, uid, owner, action, reason, rule, due_at, bytes, detail]
explain as JSON: [action, bytes, detail, due_at, evidence, evidence.admitted_at, evidence.cluster_queue, evidence.created_at,
  evidence.failed, evidence.finish_reason, evidence.finished_at, evidence.group, evidence.holds_quota, evidence.local_queue,
  evidence.owners, evidence.owners.kind, evidence.owners.name, evidence.owners.not_started, evidence.owners.note, evidence.owners.state,
  evidence.pods, evidence.ttl, evidence.ttl.source, evidence.ttl.value, evidence.waiting, has_config, name, namespace, outcome,
  owner, reason, rule, setting, setting.source, setting.value, uid, warnings]
audit as JSON: [audit_timestamp, cluster, degraded_cluster_queues, errors, findings, findings.advice, findings.cause, findings.cluster_queue,
  findings.detail, findings.kind, findings.object, queues, queues.admission_wait_seconds, queues.admitted_workloads, queues.admitted_workloads_total,
  queues.audit_timestamp, queues.breaches, queues.cluster_queue, queues.fullest_quota, queues.longest_waiting, queues.mean_admission_wait_seconds,
  queues.pending_workloads, queues.quota_reservation_percent, queues.status, queues.stopped, queues.thresholds, queues.thresholds.pending,
  queues.thresholds.quota, queues.thresholds.wait, queues.waiting_by_cause, queues.waiting_by_cause.queue-inactive, queues.waiting_by_cause.quota,
  status, waiting, waiting.cause, waiting.cluster_queue, waiting.message, waiting.object, waiting.owner, waiting.since, warnings]
history as JSON: [schema, workloads, workloads.check_retries, workloads.cluster, workloads.cluster_queue, workloads.created_at,
  workloads.ended_at, workloads.estimated, workloads.evictions, workloads.evictions.AdmissionCheck, workloads.evictions.Preempted,
  workloads.images, workloads.labels, workloads.labels.team, workloads.local_queue, workloads.message, workloads.name, workloads.namespace,
  workloads.outcome, workloads.owner, workloads.priority, workloads.reason, workloads.removed_at, workloads.removed_by, workloads.removed_by_certain,
  workloads.requests, workloads.requests.cpu, workloads.requests.huge, workloads.requests.memory, workloads.requests.nvidia.com/gpu,
  workloads.run_seconds, workloads.runs, workloads.runs.admitted_at, workloads.runs.cluster_queue, workloads.runs.delegated_to,
  workloads.runs.ended_at, workloads.runs.ended_by, workloads.runs.estimated, workloads.runs.evicted_at, workloads.runs.local_queue,
  workloads.runs.preempted_by, workloads.runs.preemption_reason, workloads.runs.preemptor_uid, workloads.runs.reserved_at,
  workloads.runs.shrinks, workloads.runs.shrinks.at, workloads.runs.shrinks.usage, workloads.runs.shrinks.usage.amount, workloads.runs.shrinks.usage.flavor,
  workloads.runs.shrinks.usage.resource, workloads.runs.unready_seconds, workloads.runs.usage, workloads.runs.usage.amount,
  workloads.runs.usage.flavor, workloads.runs.usage.resource, workloads.stopped_seconds, workloads.uid, workloads.wait_seconds]
history as CSV: [cluster, namespace, name, uid, owner, local_queue, cluster_queue, labels, created_at, ended_at, outcome,
  wait_seconds, run_seconds, runs, evictions, granted, estimated, removed_at, removed_by, reason, message, stopped_seconds,
  check_retries, removed_by_certain]
usage as JSON: [by, rows, rows.borrowed_hours, rows.borrowed_hours.example.com/vram, rows.borrowed_hours.memory, rows.borrowed_hours.nvidia.com/gpu,
  rows.check_retries, rows.estimated_hours, rows.estimated_hours.nvidia.com/gpu, rows.evicted_hours, rows.evicted_hours.cpu,
  rows.evicted_hours.memory, rows.evicted_hours.nvidia.com/gpu, rows.evictions, rows.hours, rows.hours.cpu, rows.hours.example.com/vram,
  rows.hours.memory, rows.hours.nvidia.com/gpu, rows.key, rows.key.clusterQueue, rows.quota_hours, rows.quota_hours.nvidia.com/gpu,
  rows.reserved_hours, rows.reserved_hours.nvidia.com/gpu, rows.unready_hours, rows.unready_hours.cpu, rows.unready_hours.memory,
  rows.unready_hours.nvidia.com/gpu, rows.unused_hours, rows.unused_hours.nvidia.com/gpu, rows.wait_p50_seconds, rows.wait_p95_seconds,
  rows.workloads, schema, since, unrecorded_seconds, until, warnings]
usage as CSV: [clusterQueue, 'hours:example.com/vram', 'hours:nvidia.com/gpu', 'hours:cpu', 'hours:memory', 'estimated_hours:example.com/vram',
  'estimated_hours:nvidia.com/gpu', 'estimated_hours:cpu', 'estimated_hours:memory', workloads, evictions, wait_p50_seconds,
  wait_p95_seconds, since, until, unrecorded_seconds, check_retries, 'evicted_hours:example.com/vram', 'evicted_hours:nvidia.com/gpu',
  'evicted_hours:cpu', 'evicted_hours:memory', 'unready_hours:example.com/vram', 'unready_hours:nvidia.com/gpu', 'unready_hours:cpu',
  'unready_hours:memory', 'reserved_hours:example.com/vram', 'reserved_hours:nvidia.com/gpu', 'reserved_hours:cpu', 'reserved_hours:memory',
  'quota_hours:example.com/vram', 'quota_hours:nvidia.com/gpu', 'quota_hours:cpu', 'quota_hours:memory', 'borrowed_hours:example.com/vram',
  'borrowed_hours:nvidia.com/gpu', 'borrowed_hours:cpu', 'borrowed_hours:memory', 'unused_hours:example.com/vram', 'unused_hours:nvidia.com/gpu',
  'unused_hours:cpu', 'unused_hours:memory']
config: [api, api.timeout, audit, audit.alertOnQuotaExhaustion, audit.clearAfter, audit.clusterQueues, audit.enabled, audit.for,
  audit.kueueNamespace, audit.maxAdmissionWait, audit.maxCheckRetries, audit.maxPendingWorkloads, audit.metricsCaFile, audit.metricsInsecureSkipVerify,
  audit.metricsTokenFile, audit.metricsUrl, audit.overrides, audit.quotaExhaustionPercent, audit.quotaNeedsPending, audit.schedule,
  audit.stuckAfter, brakes, brakes.maxDue, brakes.maxDuePercent, brakes.windows, clusterName, dryRun, history, history.keep,
  history.labels, history.namespaceLabels, history.url, history.urlFile, leaderElection, leaderElection.enabled, leaderElection.leaseDuration,
  leaderElection.name, leaderElection.namespace, log, log.format, log.level, metrics, metrics.address, orphans, orphans.after,
  orphans.releaseFinalizers, ownerKinds, pacing, pacing.adaptive, pacing.batchSize, pacing.concurrency, pacing.cooldown, pacing.maxPerSecond,
  pacing.maxPerSweep, retention, retention.afterFailed, retention.afterFinished, retention.annotations, retention.annotations.enabled,
  retention.annotations.max, retention.annotations.min, retention.groupBy, retention.keepAtMost, retention.keepLast, retention.rules,
  schedule, scope, scope.excludeNamespaces, scope.namespaceSelector, scope.namespaces, scope.selector, serve, serve.address,
  serve.certFile, serve.keyFile, slack, slack.channel, slack.repeatAfter, slack.routes, slack.webhookUrl, slack.webhookUrlFile,
  timeZone]
config, in any section: [adaptive, address, after, afterFailed, afterFinished, alertOnQuotaExhaustion, all, annotations, any,
  api, audit, batchSize, brakes, certFile, channel, clearAfter, clusterName, clusterQueues, concurrency, condition, cooldown,
  dryRun, duration, enabled, excludeNamespaces, failed, field, for, format, group, groupBy, history, hold, in, keep, keepAtMost,
  keepLast, keyFile, kind, kueueNamespace, labels, leaderElection, leaseDuration, level, localQueues, log, match, max, maxAdmissionWait,
  maxCheckRetries, maxDue, maxDuePercent, maxPendingWorkloads, maxPerSecond, maxPerSweep, metrics, metricsCaFile, metricsInsecureSkipVerify,
  metricsTokenFile, metricsUrl, min, name, namespace, namespaceLabels, namespaceSelector, namespaces, not, orphans, outcomes,
  overrides, ownerKinds, pacing, quotaExhaustionPercent, quotaNeedsPending, releaseFinalizers, repeatAfter, retention, routes,
  rules, schedule, scope, selector, serve, slack, stuckAfter, succeeded, timeZone, timeout, url, urlFile, webhookUrl, webhookUrlFile,
  windows]
chart: [affinity, clusterLabel, commonLabels, config, config.dryRun, config.leaderElection, config.leaderElection.enabled,
  config.metrics, config.metrics.address, dashboard, dashboard.annotations, dashboard.enabled, dashboard.labels, dashboard.labels.grafana_dashboard,
  dashboard.namespace, extraEnv, extraVolumeMounts, extraVolumes, fullnameOverride, history, history.caKey, history.caSecret,
  history.existingSecret, history.key, history.persistence, history.persistence.accessMode, history.persistence.annotations,
  history.persistence.enabled, history.persistence.existingClaim, history.persistence.size, history.persistence.storageClass,
  historyApi, historyApi.aggregateRole, historyApi.caBundle, historyApi.enabled, historyApi.existingSecret, historyApi.resources,
  historyApi.resources.limits, historyApi.resources.limits.memory, historyApi.resources.requests, historyApi.resources.requests.cpu,
  historyApi.resources.requests.memory, image, image.digest, image.pullPolicy, image.repository, image.tag, imagePullSecrets,
  kueueMetricsReader, kueueMetricsReader.clusterRole, kueueMetricsReader.enabled, livenessProbe, livenessProbe.failureThreshold,
  livenessProbe.httpGet, livenessProbe.httpGet.path, livenessProbe.httpGet.port, livenessProbe.periodSeconds, livenessProbe.timeoutSeconds,
  nameOverride, networkPolicy, networkPolicy.egress, networkPolicy.enabled, networkPolicy.from, networkPolicy.historyApiFrom,
  nodeSelector, podAnnotations, podDisruptionBudget, podDisruptionBudget.enabled, podDisruptionBudget.maxUnavailable, podIds,
  podIds.enabled, podLabels, podSecurityContext, podSecurityContext.runAsGroup, podSecurityContext.runAsNonRoot, podSecurityContext.runAsUser,
  podSecurityContext.seccompProfile, podSecurityContext.seccompProfile.type, priorityClassName, prometheusRule, prometheusRule.alertLabels,
  prometheusRule.backlog, prometheusRule.disabled, prometheusRule.enabled, prometheusRule.labels, prometheusRule.maxAuditAgeSeconds,
  prometheusRule.maxPauseSeconds, prometheusRule.maxSweepAgeSeconds, prometheusRule.runbookUrl, prometheusRule.selector, rbac,
  rbac.create, rbac.plurals, readinessProbe, readinessProbe.failureThreshold, readinessProbe.httpGet, readinessProbe.httpGet.path,
  readinessProbe.httpGet.port, readinessProbe.periodSeconds, readinessProbe.timeoutSeconds, replicaCount, resources, resources.limits,
  resources.limits.memory, resources.requests, resources.requests.cpu, resources.requests.memory, restartOnConfigChange, securityContext,
  securityContext.allowPrivilegeEscalation, securityContext.capabilities, securityContext.capabilities.drop, securityContext.readOnlyRootFilesystem,
  service, service.annotations, serviceAccount, serviceAccount.annotations, serviceAccount.create, serviceAccount.name, serviceMonitor,
  serviceMonitor.enabled, serviceMonitor.interval, serviceMonitor.labels, slack, slack.existingSecret, slack.key, startupSeconds,
  tolerations, topologySpreadConstraints]
metrics and log events: [admitted_at, already_terminating, 'api_request_duration_seconds{verb}', 'audit_admission_wait_seconds{cluster_queue}',
  'audit_breach{cluster_queue,check}', audit_finding, 'audit_findings{kind}', audit_incomplete, 'audit_pending_workloads{cluster_queue}',
  'audit_quota_reservation_ratio{cluster_queue}', 'audit_threshold{cluster_queue,check}', 'audit_waiting_workloads{cluster_queue,cause}',
  audit_warning, breaker_approved, breaker_cleared, breaker_stays_tripped, breaker_tripped, 'build_info{version}', bytes,
  clock_skew, cluster_queue, config_refused, config_reloaded, 'config_reloads_total{result}', created_at, delete_deferred,
  delete_failed, delete_rate_limit, delete_skipped, deletes_set_aside, 'deletes_total{outcome}', deletion_lateness_seconds,
  dry_run, event, evidence_missing, failed, finalizer_not_released, finalizer_released, finalizers_released_total, finished_at,
  granted, 'held_back{cause}', history_available, history_errors_total, history_lag_seconds, history_lost, history_migrated,
  history_migrating, history_records_total, history_unavailable, history_under_another_name, http_request_failed, 'last_success_timestamp_seconds{task}',
  leader, leading, lease_failed, lease_not_released, local_queue, name, namespace, no_credentials, note, notification_failed,
  notification_sent, 'notifications_total{result}', outcome, owner, paused, queue_audited, quota_not_recorded, reason, reclaimed_bytes_total,
  reload_effect, requests, restart_needed, resumed, rule, run_seconds, serve_failed, serving, standing_by, started, stopped,
  stopping, sweep_duration_seconds, sweep_finished, 'sweeps_total{result}', uid, unexpected_error, waiting_for_lease, watch_refused,
  workload_deleted, workload_not_recorded, 'workloads_deleted_total{namespace,reason}', 'workloads{action,reason}']
