"""These guards stand between a plan and a delete."""

from tests.tools.guards.guard import Guard

_GATE = "tests/cluster/test_gate.py"
_SWEEP = "tests/sweep/test_sweep.py"
_BRAKED_SWEEP = "tests/sweep/brakes/test_in_a_sweep.py"
_RACES = "tests/sweep/test_races.py"
_REMOVAL = "tests/sweep/test_removal.py"

GUARDS = (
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
        "shared-list-goes-stale",
        "cluster/fresh.py",
        " or self._monotonic() - answered_at > SHARED_FOR",
        "",
        "tests/sweep/test_pod_groups.py",
        "once_it_is_stale",
    ),
    Guard(
        "retry-lists-anew",
        "sweep/removal.py",
        "turn, taken_ahead = taken_ahead, None",
        "turn = taken_ahead",
        _REMOVAL,
        "anew",
    ),
    Guard(
        "shared-list-after-login",
        "sweep/removal.py",
        "shared or (None, self.gate",
        "(shared and shared.pods, self.gate",
        _REMOVAL,
        "login_held_up",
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
        "self._check(workload), CONNECT_TIMEOUT)",
        "self._check(workload))",
        "tests/api/test_transport.py",
        "slow_connection",
    ),
    Guard(
        "brakes-in-the-gate",
        "cluster/gate.py",
        "        self.before_write(workload)\n",
        "",
        _BRAKED_SWEEP,
        "closes-during-a-recheck",
    ),
    Guard(
        "servers-clock",
        "sweep/collector.py",
        "Clock(now=cluster.client.clock.now)",
        "Clock()",
        "tests/api/test_clock.py",
        "asks_the_servers_clock",
    ),
)
