"""Hours belong to the label that a Namespace had when they were held, however late they are written."""

import pytest

from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.core.records import POD
from kueue_gc.history.records.labels import split_by_labels
from tests.history.recording.process import job_of
from tests.history.simulated import KUEUE, Simulated, raw
from tests.history.stores import START
from tests.lab import objects

BY_TEAM = {"history": {"namespaceLabels": ["team"]}}


def of_team(team):
    return objects.namespace("ml", labels={"team": team})


def teams(process, workload):
    """Gives each team that the Workload had, with the second from which it applies."""
    parts = split_by_labels(process.record(workload), START, None)
    return [(since - START, labels.get("team")) for since, _, labels in parts]


@pytest.mark.parametrize("store_is_away", [False, True])
def test_a_new_label_applies_from_when_it_was_seen_with_no_list_and_no_gap(start, store_is_away):
    running, done, process = Simulated("running").admit(), Simulated("done").admit().finish(5), start(**BY_TEAM)
    process.lists(of_team("vision"), query=NAMESPACE_QUERY)
    process.lists(running, done)
    if store_is_away:
        process.break_store()
    process.until(100)
    process.handler.saw(NAMESPACE_QUERY, raw(of_team("speech")))
    process.watches(running.finish(200))
    assert not process.handler.needs_list.is_set()
    if store_is_away:
        process.fix_store()
    process.until(300)

    assert (teams(process, running), teams(process, done)) == ([(0, "vision"), (100, "speech")], [(0, "vision")])
    assert process.periods() == [(0, 300)]


def test_a_job_that_is_first_written_after_a_change_of_label_keeps_the_one_that_it_began_under(start):
    workload, process = Simulated().admit(), start(**BY_TEAM)
    process.lists(of_team("vision"), query=NAMESPACE_QUERY)
    process.lists_without_commit(workload)
    process.now += 10
    process.handler.saw(NAMESPACE_QUERY, raw(of_team("speech")))
    process.until(20)

    assert teams(process, workload) == [(0, "vision"), (10, "speech")]


@pytest.mark.parametrize("namespace_comes_first", [True, False])
@pytest.mark.parametrize("next_holder", [None, "speech"])
def test_a_job_keeps_the_team_of_a_namespace_that_goes_while_the_store_is_away(
    start, namespace_comes_first, next_holder
):
    workload, process = Simulated().admit(), start(**BY_TEAM)
    process.lists(query=NAMESPACE_QUERY)
    process.lists()
    arrivals = [(NAMESPACE_QUERY, of_team("vision")), (process.workloads, workload.object)]
    for query, each in arrivals if namespace_comes_first else reversed(arrivals):
        process.handler.saw(query, raw(each))
    process.now += 10
    process.handler.deleted(process.workloads, raw(workload.touch().object))
    process.handler.deleted(NAMESPACE_QUERY, raw(of_team("vision")))
    if next_holder:
        process.handler.saw(NAMESPACE_QUERY, raw(of_team(next_holder)))
    process.until(20)

    assert teams(process, workload) == [(0, "vision")]


@pytest.mark.parametrize("had_a_watch", [False, True])
def test_without_a_watch_a_new_label_is_found_although_no_workload_changes(start, had_a_watch):
    workload, process = Simulated().admit(), start(**BY_TEAM)
    process.namespaces["ml"] = {"team": "vision"}
    if had_a_watch:
        process.lists(of_team("vision"), query=NAMESPACE_QUERY)
        process.handler.watch_broke(NAMESPACE_QUERY)
    process.lists(workload)
    process.namespaces["ml"] = {"team": "speech"}
    process.now += 10
    process.handler.namespaces.read_unwatched()
    process.until(20)

    assert teams(process, workload) == [(0, "vision"), (10, "speech")]


def test_a_label_that_changed_while_nobody_recorded_applies_from_the_next_list(start):
    workload, first = Simulated().admit(), start(**BY_TEAM)
    first.namespaces["ml"] = {"team": "vision"}
    first.lists(workload)
    second = start(now=START + 900, **BY_TEAM)
    second.namespaces["ml"] = {"team": "speech"}
    second.lists(workload)

    assert teams(second, workload) == [(0, "vision"), (900, "speech")]


def test_an_owners_new_label_applies_from_when_it_was_first_seen(start):
    workload, process = Simulated().admit(), start(labels=["team"])
    process.lists(workload)
    process.lists(job_of(workload, "running", labels={"team": "vision"}), query=process.jobs)
    for process.now in (START + 10, START + 15):
        process.handler.saw(process.jobs, raw(job_of(workload, "running", labels={"team": "speech"})))
    process.until(20)

    assert teams(process, workload) == [(0, "vision"), (10, "speech")]


@pytest.mark.parametrize("how", ["a list lacks it", "the Workload drops it"])
def test_a_pod_group_keeps_its_past_when_the_pod_that_gave_its_label_goes(start, how):
    pods = [objects.pod("ml", team, labels={"team": team}) for team in ("vision", "speech")]
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": team, "uid": team} for team in ("vision", "speech")]
    for pod, owner in zip(pods, owners, strict=True):
        pod["metadata"]["uid"] = owner["uid"]
    group = Simulated(ownerReferences=owners, annotations={f"{KUEUE}/is-group-workload": "true"}).admit()
    process = start(labels=["team"])
    query = process.queries.owners(POD, "")
    process.lists(group)
    process.lists(*pods, query=query)
    process.until(900)
    if how == "a list lacks it":
        process.lists(pods[0], query=query)
    else:
        group.object["metadata"]["ownerReferences"] = owners[:1]
    process.watches(group.touch())

    assert teams(process, group) == [(0, "speech"), (900, "vision")]


def test_a_workload_that_passes_to_another_owner_keeps_its_past(start):
    workload, other, process = Simulated().admit(), Simulated("other"), start(labels=["team"])
    process.lists(workload)
    jobs = [job_of(each, "running", labels={"team": team}) for each, team in ((workload, "vision"), (other, "speech"))]
    process.lists(*jobs, query=process.jobs)
    process.until(900)
    workload.object["metadata"]["ownerReferences"] = other.object["metadata"]["ownerReferences"]
    process.watches(workload.touch())

    assert teams(process, workload) == [(0, "vision"), (900, "speech")]
