"""The series of kueue_gc_workloads_deleted_total do not outlive their namespaces for long."""

from dataclasses import replace

from kueue_gc.core.records import Namespace
from kueue_gc.daemon.metrics import FORGET_AFTER, Metrics
from kueue_gc.sweep.outcome import Outcome, RemovalResult
from tests.core.planning import ago, plan_of
from tests.lab.objects import finished_job


def plan_in(*namespaces):
    return plan_of([finished_job(name, "old", ago("2d")) for name in namespaces])


def test_a_namespace_loses_its_series_once_nothing_has_shown_it_for_a_day():
    now = 0
    metrics = Metrics(clock=lambda: now)

    def counts():
        (family,) = (each for each in metrics.registry.collect() if each.name == "kueue_gc_workloads_deleted")
        return {sample.labels["namespace"]: sample.value for sample in family.samples}

    def delete_in(*namespaces):
        for verdict in plan_in(*namespaces).due():
            metrics.count_result(verdict, RemovalResult(Outcome.DELETED))

    delete_in("busy", "empty", "gone", "lately")
    later = plan_in("busy")
    later = replace(later, inventory=replace(later.inventory, namespaces={"empty": Namespace("empty")}))

    now = FORGET_AFTER - 1
    delete_in("lately")
    metrics.show_plan(later)
    assert counts() == {"busy": 1, "empty": 1, "gone": 1, "lately": 2}

    now = FORGET_AFTER
    metrics.show_plan(None)
    assert "gone" in counts(), "a sweep that failed shows nothing"
    metrics.show_plan(later)
    assert counts() == {"busy": 1, "empty": 1, "lately": 2}

    delete_in("gone")
    assert counts()["gone"] == 1
