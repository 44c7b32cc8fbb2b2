"""What replicas find on their own Lease, and what they write there."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from structlog.testing import capture_logs

from kueue_gc.api.errors import ApiError
from kueue_gc.cluster.elector import Elector
from kueue_gc.cluster.lease import DAEMON_LABEL
from kueue_gc.sweep import assembly as assemblies
from kueue_gc.sweep.brakes.brake import Brakes, HeldBackError
from kueue_gc.sweep.brakes.breaker import policy_hash
from kueue_gc.sweep.brakes.lease_state import (
    APPROVAL,
    BREAKER,
    HISTORY_STORE,
    PAUSE,
    POLICY,
    RESUME,
    STATUS,
    HistoryStore,
    Pause,
    Resume,
)
from tests.core.planning import settings_of
from tests.sweep.brakes.plans import NOW, approval_of, plan
from tests.sweep.brakes.replicas import ARMED, Replica, Scene, moment
from tests.sweep.simulation import DELETED

MOMENT = datetime.fromtimestamp(NOW, UTC)
A_PAUSE = Pause("p1", "someone", MOMENT, "checking")
WORKLOAD = plan(1).verdicts[0].workload


@pytest.fixture
def scene():
    return Scene()


def test_a_pause_is_confirmed_only_once_the_write_in_flight_is_over(scene):
    scene.leader.brakes.before_write(WORKLOAD)
    scene.write(PAUSE, A_PAUSE)
    scene.look()
    assert STATUS.read(scene.lease.annotations).confirmed_pause is None

    scene.leader.brakes.after_write(WORKLOAD)
    scene.look()
    assert STATUS.read(scene.lease.annotations).confirmed_pause == "p1"


def test_a_pause_shuts_the_gate_until_its_time_runs_out_and_both_are_logged_once(scene):
    scene.write(PAUSE, Pause("p1", "someone", MOMENT, "checking", datetime.fromtimestamp(NOW + 3, UTC)))
    with capture_logs() as logs:
        scene.leader.look()
        scene.leader.look()
        with pytest.raises(HeldBackError, match="paused"):
            scene.leader.brakes.before_write(WORKLOAD)
        scene.time.now += 3
        scene.leader.brakes.before_write(WORKLOAD)
        scene.leader.look()
    assert [(each["event"], each["by"], each["reason"]) for each in logs] == [
        ("paused", "someone", "checking"),
        ("resumed", None, "its time ran out"),
    ]


@pytest.mark.parametrize("first", ["leader", "standby", "newcomer"])
def test_the_leader_puts_its_pause_back_on_a_lease_that_was_deleted_whoever_looks_first(scene, first):
    scene.write(PAUSE, A_PAUSE)
    scene.look()
    scene.lease.stored = None
    if first == "newcomer":
        Replica(scene)
        assert PAUSE.key not in scene.lease.annotations
    elif first == "standby":
        scene.standby.look()
        assert scene.lease.stored is None
    scene.leader.look()
    assert PAUSE.read(scene.lease.annotations) == A_PAUSE


def test_a_standby_that_takes_over_a_deleted_lease_keeps_the_pause_that_it_saw(scene):
    scene.write(PAUSE, A_PAUSE)
    scene.look()
    scene.lease.stored = None
    scene.fail_over()
    assert scene.standby.causes == ["paused"]


def test_no_replica_that_missed_a_new_lease_undoes_a_resume(scene):
    scene.write(PAUSE, A_PAUSE)
    scene.look()
    scene.lease.stored = None
    scene.leader.look()
    scene.write(PAUSE, None)
    scene.write(RESUME, Resume("someone", MOMENT))
    scene.look()
    assert PAUSE.key not in scene.lease.annotations
    assert scene.leader.causes == scene.standby.causes == []


def test_a_pause_that_is_made_on_the_new_lease_outranks_what_the_leader_remembers(scene):
    scene.write(PAUSE, A_PAUSE)
    scene.look()
    scene.lease.stored = None
    scene.leader.look()
    newest = Pause("p2", "another", moment(2))
    scene.write(PAUSE, newest)
    scene.look()
    assert PAUSE.read(scene.lease.annotations) == newest


def test_a_lease_that_is_unread_for_five_seconds_holds_although_the_lead_has_not_run_out(scene):
    scene.lease.failure = ApiError("it answered 500", 500)
    scene.time.now += 5.1
    with pytest.raises(ApiError):
        scene.leader.look()
    assert scene.leader.elector.is_leader()
    with pytest.raises(HeldBackError, match="lease-unreadable") as refusal:
        scene.leader.brakes.before_write(WORKLOAD)
    assert "it answered 500" in refusal.value.held_back.detail


@pytest.mark.parametrize("annotation", [PAUSE, APPROVAL, BREAKER], ids=lambda annotation: annotation.key)
@pytest.mark.parametrize("text", ["", "true", '{"trip": 1}', "[" * 5000], ids=["empty", "true", "odd", "deep"])
def test_an_annotation_that_cannot_be_read_holds_until_it_is_removed(scene, annotation, text):
    scene.lease.annotate({annotation.key: text})
    scene.look()
    assert scene.lease.annotations[annotation.key] == text
    assert scene.leader.judge(1) == "lease-unreadable"
    assert annotation.key in scene.leader.brakes.holding()[0].detail

    scene.write(annotation, None)
    scene.look()
    assert scene.leader.judge(1) is None


def test_a_trip_outlasts_its_removal_by_hand_and_a_failover(scene):
    scene.leader.judge(50)
    scene.look()
    scene.write(BREAKER, None)
    scene.look()
    scene.fail_over()
    assert scene.standby.causes == ["tripped"]


def test_what_was_deleted_is_taken_off_the_approval_and_stays_so_after_a_failover(scene):
    scene.trip_and_approve(50)
    assert scene.leader.judge(50) is None
    for verdict in plan(20).verdicts:
        scene.leader.brakes.after_removal(verdict, DELETED)
    scene.look()
    scene.fail_over()
    assert scene.standby.judge(50) == "tripped", "twenty others were unpinned"


def test_what_was_deleted_is_not_counted_while_a_watch_still_shows_it(scene):
    scene.trip_and_approve(50)
    for verdict in plan(20).verdicts:
        scene.leader.brakes.after_removal(verdict, DELETED)
    assert scene.leader.judge(50) is None


def test_an_approval_does_not_open_the_gate_for_a_plan_that_it_was_not_weighed_against(scene):
    scene.leader.judge(50)
    scene.look()
    shown = BREAKER.read(scene.lease.annotations).trip
    scene.leader.judge(500)
    scene.write(APPROVAL, approval_of(shown))
    scene.look()
    with pytest.raises(HeldBackError, match="tripped"):
        scene.leader.brakes.before_write(WORKLOAD)
    assert scene.leader.judge(500) == "tripped"


def test_a_leader_with_another_policy_voids_an_approval_without_a_sweep(scene):
    scene.trip_and_approve(50)
    scene.leader.elector.resign()
    Replica(scene, orphans={"after": "1m"}).elector.resign()
    assert scene.standby.look()
    assert scene.standby.judge(50) == "tripped"


def test_a_dry_run_says_that_it_would_trip_and_publishes_no_trip(scene):
    scene.leader.elector.resign()
    dry = Replica(scene, dryRun=True)
    assert dry.judge(50) == "tripped"
    dry.look()
    assert BREAKER.key not in scene.lease.annotations
    assert "would trip" in STATUS.read(scene.lease.annotations).holding[0].detail


def successor(scene, is_daemon, **config):
    """Takes the Lease that the leader hands back, and returns the cause that holds a plan of fifty."""
    scene.leader.elector.resign()
    settings = settings_of(ARMED | config)
    client = SimpleNamespace(clock=scene.time.clock, credentials=SimpleNamespace(namespace="kueue-gc", context=None))
    with patch.object(assemblies, "elector_for", lambda _, __, handler: Elector(scene.lease, 15, handler)):
        assembly = assemblies.Assembly(client, settings, assemblies.RunFlags(standalone=True), None, is_daemon)
    brakes = Brakes(assembly.brakes(client, settings))
    assembly.own_lease.configure(settings, brakes.holding)
    assert assembly.elector.campaign()
    held_back = brakes.before_sweep(plan(50), threading.Event())
    assembly.elector.resign()
    return held_back and held_back.cause


@pytest.mark.parametrize(
    ("is_daemon", "brakes", "clears"), [(True, {}, True), (False, {"maxDue": 99}, True), (False, {}, False)]
)
def test_a_single_sweep_without_a_breaker_does_not_clear_the_trip_of_a_daemon_that_is_down(
    scene, is_daemon, brakes, clears
):
    scene.leader.judge(50)
    assert (successor(scene, is_daemon, brakes=brakes) is None) is clears


def test_a_single_sweep_with_another_policy_is_held_by_the_lease_that_it_takes_and_voids_no_approval(scene):
    scene.trip_and_approve(50)
    before = scene.lease.annotations
    assert successor(scene, is_daemon=False, orphans={"after": "1m"}) == "other-policy"
    assert scene.lease.annotations == before


def test_a_single_sweep_neither_labels_a_lease_nor_publishes_its_policy(scene):
    scene.leader.elector.resign()
    scene.lease.stored = None
    assert successor(scene, is_daemon=False, brakes={}) is None
    assert (scene.lease.stored["metadata"]["labels"], POLICY in scene.lease.annotations) == ({}, False)


def test_the_daemon_that_leads_publishes_its_policy_even_in_a_dry_run_and_no_standby_does(scene):
    stricter = {"orphans": {"after": "1m"}}
    scene.leader.elector.resign()
    Replica(scene, dryRun=True, **stricter)
    scene.standby.look()
    assert scene.lease.annotations[POLICY] == policy_hash(settings_of(stricter))
    assert DAEMON_LABEL in scene.lease.stored["metadata"]["labels"]


def test_the_lease_names_the_store_of_the_daemon_that_leads_and_of_no_standby(scene):
    scene.leader.elector.resign()
    recording = Replica(scene, HistoryStore("ours", "eu"), history={"url": "history.db"})
    Replica(scene, HistoryStore(None, "us"), history={"url": "history.db"})
    assert scene.lease.annotations[HISTORY_STORE.key] == '{"identity":"ours","cluster_name":"eu"}'
    recording.elector.resign()
    assert scene.standby.look()
    assert HISTORY_STORE.key not in scene.lease.annotations
