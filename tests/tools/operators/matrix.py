"""The safety matrix against real operators. Each has a control plane of its own, and one scene serves its tests."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.kueue.effects import PATIENCE, POD_REPLACED, WORKLOAD_RECREATED, Tenants, harm
from tests.kueue.feeds import DELETES, sweep_once
from tests.kueue.states import mark_finished, name
from tests.lab.api import ref
from tests.lab.control_plane import Lab
from tests.lab.kueue import FRAMEWORKS, Kueue
from tests.lab.operators import operator
from tests.lab.product import Daemon, run
from tests.lab.waiting import wait_for
from tests.tools.operators.rows import OPERATORS

RESTARTED = {POD_REPLACED, WORKLOAD_RECREATED}
each_operator = pytest.mark.parametrize("kind", OPERATORS)
each_row = pytest.mark.parametrize(("kind", "row"), [(kind, row) for kind in OPERATORS for row in OPERATORS[kind].rows])


def recording(lab):
    """This config is for a daemon that records history and deletes nothing."""
    return {
        "dryRun": False,
        "retention": {"afterFinished": "never"},
        "orphans": {"after": "never"},
        "history": {"url": str(lab.folder / "history.db")},
        "audit": {"enabled": False},
    }


def stage(tenants, rows):
    kueue, seen = tenants.kueue, SimpleNamespace()
    seen.namespaces = {row: tenants.add(f"once-{row}") for row in rows}
    seen.control = tenants.add("hand")

    def harm_by_hand():
        return harm(seen.before[seen.control], tenants.pictures()[seen.control])

    with Daemon(recording(kueue.lab), kueue.lab.kubeconfig) as recorder, ThreadPoolExecutor(len(rows)) as pool:
        control = rows["running"].make(kueue, seen.control)
        recorder.wait_for(lambda: recorder.metric("history_records_total"), "it to record", PATIENCE)
        made = pool.map(lambda row: name(rows[row].make(kueue, seen.namespaces[row])), rows)
        seen.workloads = dict(zip(rows, made, strict=True))
        seen.before = tenants.settled()
        seen.verdicts = sweep_once(tenants)
        # The canaries do not pass through the operator. It has caught up once it has acted on this later delete.
        kueue.api.delete(*ref(control))
        with suppress(TimeoutError):
            wait_for(lambda: harm_by_hand() >= RESTARTED, "the control to restart", PATIENCE)
        seen.after = tenants.settled()
        assert recorder.terminate(PATIENCE) == 0
    seen.records = run("history", "--limit", "1000", "-o", "json", config=recording(kueue.lab)).json["workloads"]
    kueue.kill()
    kueue.start()
    seen.restarted = tenants.settled()

    # This comes last, since it may never settle: Kueue keeps suspending a child job, and the operator resumes it.
    needed = rows["running"].make(kueue, tenants.add("late-finished"))
    mark_finished(kueue, needed)
    seen.of_needed = sweep_once(tenants, "late")[needed["metadata"]["namespace"]][name(needed)]
    return seen


@pytest.fixture(scope="module")
def scene_of():
    """Stages an operator's scene when a test first asks for it. One that broke is not staged again."""
    scenes = {}

    def scene(kind):
        if kind not in scenes:
            scenes[kind] = None
            config = {"integrations": {"frameworks": [*FRAMEWORKS, *OPERATORS[kind].frameworks]}}
            with Lab(kueue_versions=()) as lab, operator(lab, kind), Kueue(lab, config) as kueue:
                lab.start_controllers()
                with Tenants(kueue, OPERATORS[kind].kinds) as tenants:
                    scenes[kind] = stage(tenants, OPERATORS[kind].rows)
        return scenes[kind] or pytest.fail("its scene could not be staged", pytrace=False)

    return scene


@pytest.fixture
def seen(scene_of, kind):
    """The scene is staged in a fixture, since the time limit of a test would be too short for it."""
    return scene_of(kind)


@each_row
def test_only_what_is_due_goes_and_neither_kueue_nor_the_operator_does_anything_about_it(seen, kind, row):
    reason = OPERATORS[kind].rows[row].reason
    namespace, workload, is_due = seen.namespaces[row], seen.workloads[row], reason in DELETES
    assert seen.verdicts[namespace] == {workload: (reason, "deleted" if is_due else None)}
    for pictures in (seen.after, seen.restarted):
        assert pictures[namespace].workload_names == (set() if is_due else {workload})
        assert harm(seen.before[namespace], pictures[namespace]) == set()


@each_row
def test_history_has_the_owner_and_its_outcome(seen, kind, row):
    expected = OPERATORS[kind]
    records = [(each["owner"], each["outcome"]) for each in seen.records if each["namespace"] == seen.namespaces[row]]
    assert records == [(f"{expected.kinds[0]}/train", expected.rows[row].outcome)]


@each_operator
def test_a_finished_workload_whose_owner_still_runs_is_kept(seen):
    assert seen.of_needed == ("owner-running", None)


@each_operator
def test_the_same_checks_see_the_harm_of_a_delete_by_hand(seen):
    assert harm(seen.before[seen.control], seen.after[seen.control]) >= RESTARTED
