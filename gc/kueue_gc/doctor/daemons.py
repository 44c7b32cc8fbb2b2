"""Names the other daemons in the cluster. One cluster has one policy, and a second daemon ignores the first's holds."""

from collections.abc import Iterator

from kueue_gc.api.client import Client
from kueue_gc.cluster.lease import configured_lease, labelled_leases
from kueue_gc.config.settings import Settings
from kueue_gc.doctor.permissions import RunMode
from kueue_gc.doctor.result import CheckResult, Grade
from kueue_gc.sweep.brakes.breaker import policy_hash
from kueue_gc.sweep.brakes.lease_state import CHARTS_CONFIG, LeaseState

DAEMONS = "daemons"


def check_daemons(client: Client, settings: Settings, mode: RunMode) -> Iterator[CheckResult]:
    found = [LeaseState.of(each) for each in labelled_leases(client)]
    if mode.is_daemon and settings.leader_election.enabled:
        found = [each for each in found if str(each) != str(configured_lease(client, settings))]
    if not found:
        yield CheckResult(DAEMONS, Grade.OK, "no other daemon has a Lease")
    for lease in found:
        yield _judge(lease, settings, mode)


def _judge(lease: LeaseState, settings: Settings, mode: RunMode) -> CheckResult:
    differs = lease.has_other_policy(policy_hash(settings))
    daemon = f"the daemon on the Lease {lease} has {'another' if differs else 'the same'} policy"
    if not mode.obeys_other_daemons(settings):
        detail = f"{daemon}, and this config would ignore its holds and its pause"
        return CheckResult(DAEMONS, Grade.WARNING, detail, f"Run only one of the two. {lease.when_to_delete}")
    if differs:
        fix = f"Use the daemon's config: with the chart, {CHARTS_CONFIG}. {lease.when_to_delete}"
        grade = Grade.WARNING if settings.dry_run else Grade.PROBLEM
        return CheckResult(DAEMONS, grade, f"{daemon}, so a sweep with this config deletes nothing", fix)
    return CheckResult(DAEMONS, Grade.OK, f"{daemon}, and a sweep with this config obeys it")
