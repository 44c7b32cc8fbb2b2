{{- /* The source of the PrometheusRule and of deploy/monitoring/alerts.yaml. Each alert has a runbook entry. */}}
{{- $values := .Values.prometheusRule }}
{{- $ours := $values.selector | default (printf `job="%s",namespace="%s"` (include "kueue-gc.fullname" .) .Release.Namespace) }}
{{- /* Every aggregation keeps this label, so that clusters that share a Prometheus alert apart. */}}
{{- $cluster := include "kueue-gc.clusterLabel" . }}
{{- $queue := "{{ $labels.cluster_queue }}" }}
{{- $value := `{{ $value | printf "%.0f" }}` }}
{{- /* A new leader, or one failed sweep, leaves a gap in a gauge, which would restart an alert's clock. */}}
{{- $due := printf `sum by (%s) (max by (%s, reason) (max_over_time(kueue_gc_workloads{%s,action="delete"}[10m]%%s)))` $cluster $cluster $ours }}
{{- $dry := printf `min by (%s) (min_over_time(kueue_gc_dry_run{%s}[10m]))` $cluster $ours }}
{{- $held := printf `max by (%s) (max_over_time(kueue_gc_held_back{%s,cause=~"%%s"}[%%s])) == 1` $cluster $ours }}

{{- /* It starts from the leader, because a task that never succeeded has no timestamp to be old. */}}
{{- define "kueue-gc.stale" -}}
      max by ({{ .cluster }}, job) (max_over_time(kueue_gc_leader{ {{- .ours }}}[10m])) == 1
      unless time() - max by ({{ .cluster }}, job) (max_over_time(
      kueue_gc_last_success_timestamp_seconds{ {{- .ours }},task="{{ .task }}"}[{{ int .age }}s])) < {{ int .age }}
{{- end }}

sweep:
  - alert: KueueGcNoLeader
    # A cluster that has gone silent among others is known only from its past series.
    expr: >-
      (group by ({{ $cluster }}) (max_over_time(kueue_gc_leader{ {{- $ours }}}[1d]))
      unless group by ({{ $cluster }}) (kueue_gc_leader{ {{- $ours }}} == 1))
      or on () absent(kueue_gc_leader{ {{- $ours }}} == 1)
    for: 5m
    severity: warning
    summary: No kueue-gc is leading, so nothing is collected or audited.
  - alert: KueueGcNoRecentSweep
    expr: >-
      {{ include "kueue-gc.stale" (dict "cluster" $cluster "ours" $ours "task" "sweep" "age" $values.maxSweepAgeSeconds) }}
    for: 15m
    severity: warning
    summary: kueue-gc has had no successful sweep lately.
  - alert: KueueGcDeletesFailing
    expr: >-
      sum by ({{ $cluster }}, job) (increase(kueue_gc_deletes_total{ {{- $ours }},outcome="failed"}[15m])) > 0
    # Longer than the window, so that one bad sweep is not enough.
    for: 20m
    severity: warning
    summary: kueue-gc keeps failing to delete Workloads.
  - alert: KueueGcBacklogGrowing
    expr: >-
      {{ printf $due "" }} > {{ int $values.backlog }}
      and {{ printf $due "" }} > {{ printf $due " offset 30m" }}
      and {{ $dry }} == 0
      unless {{ printf $held "paused|tripped|outside-window" "10m" }}
    for: 1h
    severity: warning
    summary: >-
      {{ $value }} Workloads are due, and they come faster than kueue-gc deletes them.
  - alert: KueueGcBreakerTripped
    expr: >-
      {{ printf $held "tripped" "2m" }}
      and {{ $dry }} == 0
    for: 5m
    severity: warning
    summary: The breaker has tripped, so kueue-gc deletes nothing until the policy is taken back or approved.
  - alert: KueueGcPauseForgotten
    expr: >-
      {{ printf $held "paused" "10m" }}
    for: {{ int $values.maxPauseSeconds }}s
    severity: warning
    summary: kueue-gc has been paused for a long time, and finished Workloads pile up.
  - alert: KueueGcDryRunLeftOn
    expr: >-
      {{ printf $due "" }} > {{ int $values.backlog }}
      and {{ $dry }} == 1
    for: 1d
    severity: info
    summary: >-
      {{ $value }} Workloads are due, but kueue-gc is in a dry run.
  - alert: KueueGcHistoryBehind
    # Over a window, because a restart sets the lag back to nothing.
    expr: >-
      max by ({{ $cluster }}, job) (max_over_time(kueue_gc_history_lag_seconds{ {{- $ours }}}[3m])) > 60
    for: 5m
    severity: warning
    summary: kueue-gc cannot record history, so jobs may go unrecorded, and deletes wait.
  - alert: KueueGcConfigRefused
    expr: >-
      sum by ({{ $cluster }}, job) (increase(kueue_gc_config_reloads_total{ {{- $ours }},result="error"}[1h])) > 0
    severity: warning
    summary: kueue-gc refused a changed config within the last hour, and kept the old one.

history-api:
  - alert: KueueGcHistoryApiDown
    # The series is the API server's own, because only the API server knows whether it can reach the pod.
    expr: >-
      max by ({{ $cluster }}) (aggregator_unavailable_apiservice{name="v1.history.kueue-gc"}) > 0
    for: 5m
    severity: critical
    summary: kueue-gc's history API is down, so no namespace in the cluster can finish being deleted.

audit:
  - alert: KueueGcNoRecentAudit
    expr: >-
      {{ include "kueue-gc.stale" (dict "cluster" $cluster "ours" $ours "task" "audit" "age" $values.maxAuditAgeSeconds) }}
    for: 15m
    severity: warning
    summary: kueue-gc has had no successful audit lately, so the queues are unwatched.
  - alert: KueueGcSlackFailing
    expr: >-
      sum by ({{ $cluster }}, job) (increase(kueue_gc_notifications_total{ {{- $ours }},result="error"}[30m])) > 0
      unless sum by ({{ $cluster }}, job) (increase(kueue_gc_notifications_total{ {{- $ours }},result="success"}[30m])) > 0
    # Longer than the window, so that one lost message is not enough.
    for: 35m
    severity: warning
    summary: kueue-gc cannot post to Slack.
  {{- range list
    (list "pending" "KueueGcQueuePending" "warning" "has more pending Workloads than its threshold")
    (list "wait" "KueueGcQueueWait" "warning" "makes Workloads wait longer than its threshold")
    (list "quota" "KueueGcQueueQuota" "info" "has run out of quota") }}
  - alert: {{ index . 1 }}
    expr: >-
      max by ({{ $cluster }}, job, cluster_queue) (kueue_gc_audit_breach{ {{- $ours }},check="{{ first . }}"}) > 0
    # Longer than the default time between audits, so that two of them must agree.
    for: 20m
    severity: {{ index . 2 }}
    summary: ClusterQueue {{ $queue }} {{ last . }}.
  {{- end }}
  {{- $named := list }}
  {{- range list
    (list "kueue-down" "critical" "Kueue's leader Lease has expired, so nothing is being admitted.")
    (list "stuck-eviction" "warning" "Evicted Workloads seem stuck on an admission check, although they would fit.")
    (list "eviction-holds-quota" "warning" "Evicted Workloads still hold quota.")
    (list "quota-leak" "warning" "Workloads hold quota although their jobs have ended or are gone.")
    (list "quota-mismatch" "warning" "A ClusterQueue counts quota that no Workload holds.")
    (list "admitted-not-started" "warning" "Admitted Workloads hold quota, but their jobs have not started.")
    (list "admitted-not-running" "warning" "Admitted Workloads hold quota, but their pods do not run.")
    (list "preemption-loop" "warning" "Workloads keep being preempted, and lose their work each time.")
    (list "no-workload" "warning" "Jobs name a queue but have no Workload, so they will never start.")
    (list "never-admissible" "warning" "Workloads can never be admitted as things are configured.")
    (list "check-stalled" "warning" "Workloads hold quota while an admission check does not answer.")
    (list "queue-terminating" "warning" "A ClusterQueue is being deleted and cannot go.")
    (list "check-flapping" "warning" "An admission check keeps sending Workloads back to their queue.")
    (list "provisioning-api-missing" "warning" "An AdmissionCheck needs a ProvisioningRequest API that is not served.")
    (list "local-queue-missing" "info" "Workloads wait on a LocalQueue that does not exist.")
    (list "check-inactive" "warning" "An AdmissionCheck that a queue uses is not active.")
    (list "queue-inactive" "warning" "A ClusterQueue is not active, and was not stopped on purpose.")
    (list "metrics-unreachable" "info" "kueue-gc cannot scrape Kueue's metrics.") }}
  {{- $named = append $named (first .) }}
  - alert: KueueGc{{ first . | replace "-" " " | title | nospace }}
    expr: >-
      max by ({{ $cluster }}, job) (kueue_gc_audit_findings{ {{- $ours }},kind="{{ first . }}"}) > 0
    # kueue-down has already allowed for a restart, and the daemon does not wait for an audit to find it.
    for: {{ eq (first .) "kueue-down" | ternary "30s" "5m" }}
    severity: {{ index . 1 }}
    summary: {{ last . | quote }}
  {{- end }}
  - alert: KueueGcOtherFinding
    expr: >-
      max by ({{ $cluster }}, job, kind) (kueue_gc_audit_findings{ {{- $ours }},kind!~"{{ join "|" $named }}"}) > 0
    for: 5m
    severity: warning
    summary: The audit found {{ "{{ $labels.kind }}" }}.
