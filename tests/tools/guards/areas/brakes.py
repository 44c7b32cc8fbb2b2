"""These guards make the brakes hold."""

from tests.tools.guards.guard import Guard

_BRAKED_SWEEP = "tests/sweep/brakes/test_in_a_sweep.py"
_BREAKER = "tests/sweep/brakes/test_breaker.py"
_OWN_LEASE = "tests/sweep/brakes/test_own_lease.py"

GUARDS = (
    Guard(
        "window",
        "sweep/brakes/catalog.py",
        "WindowBrake(settings, now),",
        "",
        _BRAKED_SWEEP,
        "a-shut-window",
    ),
    Guard(
        "breaker", "sweep/assembly.py", "if self._flags.approve else self.breaker", "", _BRAKED_SWEEP, "its-own-trip"
    ),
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
        "sweep/brakes/breaker.py",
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
        "sweep/brakes/breaker.py",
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
    Guard("laptop-obeys-lease", "sweep/assembly.py", "brakes = [lease]", "brakes = []", _BRAKED_SWEEP, "a-pause"),
    Guard(
        "laptop-needs-history",
        "sweep/assembly.py",
        "brakes.append(DaemonsHistoryBrake(lambda: lease.orders))",
        "pass",
        _BRAKED_SWEEP,
        "the-daemons-history",
    ),
)
