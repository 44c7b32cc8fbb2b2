"""These guards decide which Workloads are due."""

from tests.tools.guards.guard import Guard

_GATE = "tests/cluster/test_gate.py"
_DECISION = "tests/core/test_decision.py"
_HOLDS = "tests/core/test_holds.py"
_OWNERS = "tests/core/test_owner_rules.py"
_RETENTION = "tests/core/test_retention.py"

GUARDS = (
    Guard(
        "owner-check",
        "core/decision.py",
        "if facts.owner_in(State.RUNNING):",
        "if False:",
        _GATE,
        "whose_job_still_runs",
    ),
    Guard("spark-resubmits", "core/owner_rules.py", '("FAILED",)', '("FAILED", "SUBMISSION_FAILED")', _OWNERS, "Spark"),
    Guard("mpi-launcher-runs", "core/owner_rules.py", 'FieldIsSet("status.completionTime"), ', "", _OWNERS, "MPI"),
    Guard("trainjob-waits", "core/owner_rules.py", '"TrainingRuntimeNotSupported"', '"-"', _OWNERS, "TrainJob"),
    Guard("generated-name", "cluster/decode/workload.py", "(.+)-[0-9a-f]{5}", "(.+)", _DECISION, "prebuilt"),
    Guard(
        "keep-outlasts-the-policy",
        "core/annotations.py",
        "max(self.ttl, within_policy,",
        "max(self.ttl, self.ttl,",
        _RETENTION,
        "first_that_is_set",
    ),
    Guard(
        "keep-stays-counted",
        "core/facts.py",
        "override.leaves_the_counts(by_policy)",
        "override.ttl",
        _RETENTION,
        "asking_for_longer",
    ),
    Guard(
        "keep-beats-the-limit",
        "core/decision.py",
        "if asked_until <= now:",
        "if True:",
        _RETENTION,
        "asking_for_longer",
    ),
    Guard(
        "one-eviction-is-no-churn",
        "core/evidence.py",
        "evictions >= _REPEATED_EVICTIONS",
        "True",
        _DECISION,
        "evicted",
    ),
    Guard(
        "undated-orphan", "core/facts.py", "if orphan and not quiet_since(workload):", "if False:", _DECISION, "trimmed"
    ),
    Guard(
        "cycling-with-pods",
        "core/evidence.py",
        "workload.active and _keeps_cycling(workload)",
        "False",
        _DECISION,
        "cycling",
    ),
    Guard(
        "unreadable-owner",
        "cluster/decode/owner.py",
        "State.UNKNOWN, pod=pod, unreadable=why",
        "State.GONE, pod=pod",
        "tests/cluster/test_unreadable_owner.py",
        "neither_gone",
    ),
    Guard("hold-lost-queue", "core/facts.py", "if match.cluster_queues and", "if False and", _HOLDS, "certain_not"),
    Guard("hold", "core/decision.py", "if facts.hold:", "if False:", _HOLDS, "beats"),
    Guard(
        "hold-unread-namespace",
        "core/facts.py",
        "selects_namespace is False",
        "not selects_namespace",
        _HOLDS,
        "certain_not",
    ),
    Guard(
        "hold-lost-owner",
        "core/facts.py",
        "elif _has_lost_an_owner(workload, owners)",
        "elif False",
        _HOLDS,
        "certain_not",
    ),
    Guard(
        "unread-namespace-labels",
        "core/facts.py",
        "if in_scope is None or (retention is None and not orphan):",
        "if False:",
        _HOLDS,
        "cannot_tell",
    ),
    Guard(
        "hold-of-untold-outcome",
        "core/facts.py",
        "match.outcomes and outcome is None and _is_over(workload, owners)",
        "False",
        "tests/core/test_holds.py",
        "went and outcome",
    ),
    Guard(
        "gone-group-has-no-outcome",
        "core/facts.py",
        " and not workload.pod_group",
        "",
        "tests/core/test_holds.py",
        "failed and group and gone",
    ),
    Guard(
        "thinned-group-has-no-outcome",
        "core/facts.py",
        "any(map(_lacks_pods, owners))",
        "False",
        "tests/core/test_holds.py",
        "failed and pod and gone",
    ),
)
