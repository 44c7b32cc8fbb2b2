"""The guards: the text that makes each one, what is left without it, and the tests that should notice."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[3]
SOURCE = ROOT / "gc" / "kueue_gc"

_GATE = "tests/cluster/test_gate.py"
_SWEEP = "tests/sweep/test_sweep.py"
_DECISION = "tests/core/test_decision.py"
_HOLDS = "tests/core/test_holds.py"
_OWNERS = "tests/core/test_owner_rules.py"
_RETENTION = "tests/core/test_retention.py"
_BRAKED_SWEEP = "tests/sweep/brakes/test_in_a_sweep.py"
_BREAKER = "tests/sweep/brakes/test_breaker.py"
_OWN_LEASE = "tests/sweep/brakes/test_own_lease.py"
_RACES = "tests/sweep/test_races.py"
_REMOVAL = "tests/sweep/test_removal.py"
_WATCH = "tests/api/test_watch_logic.py"


class Guard(NamedTuple):
    name: str
    file: str
    text: str
    without: str
    tests: str
    keywords: str  # for pytest's -k

    def remove_from(self, source):
        if (count := source.count(self.text)) != 1:
            raise LookupError(f"{self.file} has the text of the guard {self.name} {count} times; update {__name__}")
        return source.replace(self.text, self.without)


GUARDS = (
    Guard(
        "owner-check",
        "core/decision.py",
        "if facts.owner_in(State.RUNNING):",
        "if False:",
        _GATE,
        "whose_job_still_runs",
    ),
    Guard(
        "re-check",
        "sweep/removal.py",
        "if refusal := self._check_again(attempts.planned, group_pods):",
        "if refusal := None:",
        _RACES,
        "once and spares_a_workload",
    ),
    Guard("lost-log", "sweep/sweep.py", "if why := self._log_failure():", "if why := None:", _SWEEP, "written"),
    Guard(
        "cap-spares-refusals", "sweep/sweep.py", "if not result.failed_without_effect:", "if True:", _SWEEP, "locked"
    ),
    Guard("spark-resubmits", "core/owner_rules.py", '("FAILED",)', '("FAILED", "SUBMISSION_FAILED")', _OWNERS, "Spark"),
    Guard("mpi-launcher-runs", "core/owner_rules.py", 'FieldIsSet("status.completionTime"), ', "", _OWNERS, "MPI"),
    Guard("trainjob-waits", "core/owner_rules.py", '"TrainingRuntimeNotSupported"', '"-"', _OWNERS, "TrainJob"),
    Guard("generated-name", "cluster/decode_workload.py", "(.+)-[0-9a-f]{5}", "(.+)", _DECISION, "prebuilt"),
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
    Guard("churn-is-quiet", "core/evidence.py", " if each.type not in _CHURNING_CONDITIONS", "", _DECISION, "cycling"),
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
    Guard("restore-by-version", "api/watch.py", " and int(theirs) >= int(ours)", "", _WATCH, "behind_our_version"),
    Guard("restore-by-absence", "api/watch.py", "if error.is_transient and not opened", "if False", _WATCH, "was_away"),
    Guard(
        "unreadable-owner",
        "cluster/decode_owner.py",
        "State.UNKNOWN, pod=pod, unreadable=why",
        "State.GONE, pod=pod",
        "tests/cluster/test_unreadable_owner.py",
        "neither_gone",
    ),
    Guard(
        "shared-list-goes-stale",
        "cluster/group_pods.py",
        " or self._monotonic() - answered_at > SHARED_FOR",
        "",
        "tests/sweep/test_pod_groups.py",
        "once_it_is_stale",
    ),
    Guard("retry-lists-anew", "sweep/removal.py", "turn, shared = shared, None", "turn = shared", _REMOVAL, "anew"),
    Guard(
        "shared-list-after-login",
        "sweep/removal.py",
        "shared or (None, self.gate",
        "(shared and shared.pods, self.gate",
        _REMOVAL,
        "login_held_up",
    ),
    Guard(
        "hold-lost-queue", "core/holds.py", "bool(hold.match.cluster_queues) and", "False and", _HOLDS, "certain_not"
    ),
    Guard("hold", "core/decision.py", "if facts.hold:", "if False:", _HOLDS, "beats"),
    Guard(
        "hold-unread-namespace",
        "core/holds.py",
        "selects_namespace is False",
        "not selects_namespace",
        _HOLDS,
        "certain_not",
    ),
    Guard(
        "hold-lost-owner",
        "core/holds.py",
        "elif _has_lost_an_owner(workload, owners)",
        "elif False",
        _HOLDS,
        "certain_not",
    ),
    Guard(
        "hold-in-mid-sweep",
        "cluster/fresh.py",
        "0.0 if holds_by_label else ",
        "",
        "tests/sweep/test_holds.py",
        "once and very_next",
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
        "uid-precondition",
        "cluster/gate.py",
        '{"uid": workload.uid, "resourceVersion": workload.',
        '{"resourceVersion": workload.',
        _GATE,
        "another_uid",
    ),
    Guard(
        "version-precondition",
        "cluster/gate.py",
        ', "resourceVersion": workload.resource_version',
        "",
        _RACES,
        "once and spares_a_workload",
    ),
    Guard(
        "patch-precondition",
        "cluster/gate.py",
        '"resourceVersion": held.resource_version, ',
        "",
        _RACES,
        "once and leaves_a_workload_terminating",
    ),
    Guard(
        "finalizer-filter",
        "cluster/gate.py",
        "[name for name in held.finalizers or () if name != KUEUE_FINALIZER]",
        "[]",
        _RACES,
        "once and leaves_a_workload_terminating",
    ),
    Guard("dry-run-gate", "cluster/gate.py", "if self.dry_run:", "if False:", _GATE, "shut_gate and dry_run"),
    Guard(
        "dry-run-collector",
        "sweep/collector.py",
        "if self.settings.dry_run:\n            return Swept",
        "if False:\n            return Swept",
        _GATE,
        "by_default",
    ),
    Guard("leader-gate", "cluster/gate.py", "if not self.is_leader():", "if False:", _GATE, "shut_gate and standby"),
    Guard(
        "login-gate",
        "cluster/gate.py",
        "waited > LONGEST_LOGIN_WAIT",
        "False",
        "tests/sweep/test_faults_of_login.py",
        "once and runs_again",
    ),
    Guard(
        "connection-gate",
        "cluster/gate.py",
        "time.monotonic() - asked_at > LONGEST_CONNECTION_WAIT",
        "False",
        "tests/api/test_transport.py",
        "slow_connection",
    ),
    Guard(
        "no-unasked-answer",
        "web/dial.py",
        "raw.pending() > 0",
        "False",
        "tests/api/test_transport.py",
        "nobody_asked",
    ),
    Guard(
        "brakes-in-the-gate",
        "cluster/gate.py",
        "        self.brakes(workload)\n",
        "",
        _BRAKED_SWEEP,
        "closes-during-a-recheck",
    ),
    Guard(
        "window",
        "sweep/brakes/assembly.py",
        "[*brakes, WindowBrake(settings, self._clock.now)]",
        "brakes",
        _BRAKED_SWEEP,
        "a-shut-window",
    ),
    Guard("breaker", "sweep/brakes/assembly.py", "if not flags.approve:", "if False:", _BRAKED_SWEEP, "its-own-trip"),
    Guard(
        "breaker-needs-evidence",
        "sweep/brakes/breaker.py",
        "if lost else None",
        "if False else None",
        _BREAKER,
        "lost_no_evidence",
    ),
    Guard(
        "breaker-needs-whole-scope",
        "sweep/brakes/breaker.py",
        "if plan.policy.scope.only not in (earlier.only, ()):",
        "if False:",
        _BREAKER,
        "lost_no_evidence",
    ),
    Guard(
        "approval-shrinks",
        "sweep/brakes/breaker.py",
        "state = leave_at_most(state, approved)",
        "pass",
        _BREAKER,
        "only_shrinks",
    ),
    Guard(
        "approval-is-spent",
        "sweep/brakes/breaker_brake.py",
        "allowance.left - 1",
        "allowance.left",
        _OWN_LEASE,
        "taken_off_the_approval",
    ),
    Guard(
        "approval-of-one-policy",
        "sweep/brakes/breaker.py",
        "state.allowance.trip.policy != policy",
        "False",
        _BREAKER,
        "voids_an_approval",
    ),
    Guard(
        "approval-of-one-plan",
        "sweep/brakes/breaker_brake.py",
        "return self._judgement",
        "return None",
        _OWN_LEASE,
        "not_weighed_against",
    ),
    Guard(
        "pause",
        "sweep/brakes/own_lease.py",
        "return self._lease.paused()",
        "return None",
        _OWN_LEASE,
        "pause_shuts_the_gate",
    ),
    Guard(
        "pause-awaits-writes",
        "sweep/brakes/own_lease.py",
        "if pause and not self._writing:",
        "if pause:",
        _OWN_LEASE,
        "confirmed_only_once",
    ),
    Guard(
        "pause-is-put-back",
        "sweep/brakes/own_lease.py",
        "PAUSE.written(annotations, self._paused_on[1])",
        "annotations",
        _OWN_LEASE,
        "put_back",
    ),
    Guard(
        "unread-lease",
        "sweep/brakes/own_lease.py",
        "first_of([stale, orders.unreadable])",
        "orders.unreadable",
        _OWN_LEASE,
        "unread_for_five",
    ),
    Guard(
        "unreadable-annotation",
        "sweep/brakes/own_lease.py",
        "first_of([stale, orders.unreadable])",
        "stale",
        _OWN_LEASE,
        "cannot_be_read",
    ),
    Guard(
        "approval-stays-where-shown",
        "sweep/brakes/breaker.py",
        "named + min(others, unnamed)",
        "counts.total()",
        _BREAKER,
        "no_more_of_a_namespace",
    ),
    Guard("laptop-looks-again", "sweep/brakes/other_lease.py", "self._look_for_it()", "pass", _BRAKED_SWEEP, "is-made"),
    Guard("laptop-obeys-lease", "sweep/brakes/assembly.py", "brakes.append(lease)", "pass", _BRAKED_SWEEP, "a-pause"),
    Guard(
        "laptop-needs-history",
        "sweep/brakes/assembly.py",
        "brakes.append(HistoryMarkBrake(lambda: lease.orders))",
        "pass",
        _BRAKED_SWEEP,
        "the-daemons-history",
    ),
    Guard(
        "servers-clock",
        "sweep/collector.py",
        "Clock(now=cluster.client.clock.now)",
        "Clock()",
        "tests/api/test_clock.py",
        "asks_the_servers_clock",
    ),
    Guard(
        "check-before-sending",
        "web/transport.py",
        "            last_check()\n",
        "",
        "tests/api/test_transport.py",
        "last_check",
    ),
    Guard(
        "only-its-own-answer",
        "web/transport.py",
        "if response and response.frees_connection:",
        "if response:",
        "tests/api/test_transport.py",
        "what_is_left",
    ),
    Guard(
        "404-of-that-object",
        "api/errors.py",
        "self.status == 404 and self.about == name",
        "self.status == 404",
        "tests/sweep/test_faults.py",
        "once and lasting_fault and 404",
    ),
    Guard(
        "no-record-no-delete",
        "sweep/brakes/history.py",
        " and version == workload.resource_version",
        "",
        "tests/history/test_recorder.py",
        "the_gate_refuses",
    ),
    Guard(
        "history-stale-writer",
        "history/recording/scribe.py",
        "self._ledger.save(lives, loaded)",
        "self._ledger.save(lives)",
        "tests/history/test_recorder.py",
        "a_writer_that_was_held_up",
    ),
    Guard(
        "history-brake-in-once",
        "app/once.py",
        "[recording.brake, *brakes]",
        "brakes",
        "tests/history/test_recording_commands.py",
        "once_deletes_nothing_without_its_store",
    ),
    Guard(
        "history-brake-in-daemon",
        "daemon/recording.py",
        "return [HistoryBrake(self._recorder)]",
        "return []",
        "tests/history/test_recording_commands.py",
        "daemon_deletes_nothing_without_its_store",
    ),
)
