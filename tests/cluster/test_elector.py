"""The elector's logic, on a Lease in memory and a clock that is moved by hand."""

import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_gc.api.errors import ApiError
from kueue_gc.cluster.elector import Elector, LeaseHandler
from tests.cluster.leases import MemoryLease
from tests.lab.waiting import wait_for


def scene(duration=15, replicas=2):
    made = SimpleNamespace(now=0.0, lease=MemoryLease())
    made.replicas = [Elector(made.lease, duration, LeaseHandler(), lambda: made.now) for _ in range(replicas)]
    return made


@pytest.fixture
def pair():
    made = scene()
    made.leader, made.standby = made.replicas
    assert (made.leader.campaign(), made.standby.campaign()) == (True, False)
    return made


@pytest.mark.parametrize(
    ("silence", "leaders"), [(9.9, (True, False)), (10, (False, False)), (14.9, (False, False)), (15, (False, True))]
)
def test_a_silent_leader_stops_a_third_of_the_duration_before_the_standby_starts(pair, silence, leaders):
    pair.now += silence
    pair.standby.campaign()
    assert (pair.leader.is_leader(), pair.standby.is_leader()) == leaders


def test_a_slow_renewal_counts_from_before_it_was_sent(pair):
    pair.now += 2
    pair.lease.before_save = lambda: setattr(pair, "now", pair.now + 10)
    assert not pair.leader.campaign()


def test_a_renewal_starts_the_standbys_wait_anew_and_an_annotation_does_not(pair):
    pair.now = 8
    pair.leader.campaign()
    pair.standby.campaign()
    pair.now = 22
    pair.lease.annotate({"note": "hello"})
    assert not pair.standby.campaign()
    pair.now = 23
    assert pair.standby.campaign()
    assert pair.lease.annotations == {"note": "hello"}


def test_a_leader_whose_renewal_an_annotation_overtook_renews_at_once_and_keeps_the_annotation(pair):
    def overtake():
        pair.lease.before_save = lambda: None
        pair.lease.annotate({"note": "hello"})

    pair.now, pair.lease.before_save = 9, overtake
    assert pair.leader.campaign()
    pair.now = 18
    assert pair.leader.is_leader()
    assert pair.lease.annotations == {"note": "hello"}


def test_a_leader_that_is_overtaken_every_time_leads_for_as_long_as_it_would_have(pair):
    pair.now, pair.lease.before_save = 9, lambda: pair.lease.annotate({})
    assert pair.leader.campaign()
    pair.now = 10
    assert not pair.leader.campaign()


def test_a_leader_that_sees_another_holder_stops_at_once(pair):
    pair.lease.stored["spec"]["holderIdentity"] = "rival"
    assert not pair.leader.campaign()


def test_a_lease_that_is_handed_back_is_taken_without_a_wait(pair):
    pair.leader.resign()
    assert (pair.leader.campaign(), pair.standby.campaign()) == (False, True)


def test_a_long_lease_is_read_more_often_than_it_is_renewed():
    made = scene(3600, replicas=1)
    for made.now in range(0, 21, 2):
        assert made.replicas[0].campaign()
    assert made.lease.saves == 3


@pytest.mark.parametrize("trouble", ["waits", "raises"])
def test_the_lease_is_renewed_and_later_changes_are_passed_on_whatever_on_change_does(trouble):
    made, changes, go_on = scene(1.5, replicas=1), [], threading.Event()
    (elector,) = made.replicas

    def on_change(leading):
        changes.append(leading)
        if trouble == "raises" and len(changes) == 1:
            raise RuntimeError("the recorder cannot start")
        go_on.wait()

    def after_a_look(condition):
        elector.read_soon()
        return condition

    try:
        elector.start(on_change)
        wait_for(lambda: changes, "the first change", timeout=20)
        made.now = 0.9
        wait_for(lambda: after_a_look(made.lease.saves > 1), "a renewal", timeout=20)
        go_on.set()
        calls = [True, True] if trouble == "raises" else [True]
        wait_for(lambda: changes == calls, "a call that failed to be made again", timeout=20)
        made.lease.stored["spec"]["holderIdentity"] = "rival"
        wait_for(lambda: after_a_look(changes == [*calls, False]), "the second change", timeout=20)
    finally:
        go_on.set()
        elector.resign()
        for thread in elector.threads:
            thread.join()


@given(st.lists(st.tuples(st.floats(0, 16), st.integers(0, 2), st.sampled_from([*["look"] * 4, "fail", "annotate"]))))
def test_there_are_never_two_leaders(steps):
    made = scene(replicas=3)
    for seconds, index, event in steps:
        made.now += seconds
        made.lease.failure = ApiError("away") if event == "fail" else None
        made.lease.before_save = lambda event=event: (
            event == "annotate" and made.lease.stored and made.lease.annotate({})
        )
        try:
            made.replicas[index].campaign()
        except ApiError:
            assert event == "fail"
        assert sum(each.is_leader() for each in made.replicas) <= 1
