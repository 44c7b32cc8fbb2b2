"""Finds the Workload that `explain` was asked about, and reads why it waits or does not run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from kueue_gc.app.named_job import NamedJob, decode_job, likeliest, why_it_has_no_workload
from kueue_gc.app.options import Options
from kueue_gc.app.plans import read_inventories, report_of
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import OperationError
from kueue_gc.core.plan import make_plan
from kueue_gc.core.records import Kind, Workload
from kueue_gc.diagnosis.policy import to_audit_policy
from kueue_gc.diagnosis.rules.advice import HasRight, has_every_right
from kueue_gc.diagnosis.rules.pod_diagnosis import should_be_running
from kueue_gc.diagnosis.rules.waits import may_be_waiting
from kueue_gc.diagnosis.saved_snapshot import SavedQueues
from kueue_gc.report.explain import Explanation
from kueue_gc.report.explain_pods import pods_evidence
from kueue_gc.report.explain_waiting import waiting_evidence
from kueue_gc.report.report import Report

if TYPE_CHECKING:
    from kueue_gc.cluster.connection import Cluster

_WITHOUT_CONFIG = "To see why a job waits, run explain without the config"


class NoSuchWorkloadError(OperationError):
    """The message speaks of a dump. For a cluster, `past_workload.py` can find out more."""


def read_explanation(
    options: Options, settings: Settings, namespace: str, name: str, at: float | None, dumps: Sequence[str]
) -> Explanation:
    """`name` is a Workload's, or else its owner's."""
    policy = to_policy(settings, options.namespaces)
    if not policy.scope.covers(namespace):
        raise OperationError(
            f"namespace {namespace} is out of scope, so nothing in it is ever deleted. {_WITHOUT_CONFIG}"
        )
    if not policy.ranks_across_namespaces:
        policy = to_policy(settings, (namespace,))
    # A dump can be read only once, so what a wait would need is collected from the start.
    saved, policies = SavedQueues(), [policy, policy.for_audit()] if dumps else [policy]
    clusters: list[Cluster] = []
    saved_jobs: list[NamedJob] = []

    def save(kind: Kind, its_name: str, raw: msgspec.Raw) -> None:
        saved.add(kind, its_name, raw)
        if its_name == name and kind in policy.owner_rules:
            with suppress(msgspec.ValidationError):  # The inventory warns of an owner that cannot be read.
                saved_jobs.append(decode_job(policy, kind, raw))

    inventories, source, now = read_inventories(options, settings, dumps, policies, clusters.append, save)
    report = report_of(make_plan(inventories[0], policy, now if at is None else at), source)

    if not (named := _named(report, namespace, name)):
        raise NoSuchWorkloadError(_why_not_in_the_dump(namespace, name, saved_jobs))
    workload, *others = named
    verdict = next((each for each in report.verdicts if each.workload is workload), None)
    if verdict is None:
        raise OperationError(f"{workload.key} does not match scope.selector, so it is never deleted. {_WITHOUT_CONFIG}")
    if others:
        names = ", ".join(each.name for each in others[:3]) + (" and more" if len(others) > 3 else "")
        report = replace(report, notes=(*report.notes, f"an owner named {name} also has the Workload(s) {names}"))

    has_config = options.config is not None or not settings.model_fields_set.isdisjoint(("retention", "orphans"))
    explanation = Explanation(report, verdict, has_config)
    has_right: HasRight = has_every_right
    if not dumps:
        from kueue_gc.diagnosis.caller_rights import CallerRights

        has_right = CallerRights(clusters[0]).has

    if should_be_running(workload):
        if dumps:
            snapshot = saved.pods.into(saved.for_one_wait(inventories[1]), [workload])
        else:
            from kueue_gc.diagnosis.pod_reader import read_one_admitted

            snapshot = read_one_admitted(clusters[0], workload, inventories[0])
        return replace(explanation, pods=pods_evidence(workload, snapshot, report.plan.at, has_right))
    if not may_be_waiting(workload):
        return explanation
    if dumps:
        down_since = saved.kueue_down_since(inventories[1], settings.audit.kueue_namespace)
        snapshot, position = replace(saved.for_one_wait(inventories[1]), kueue_leads_until=down_since), None
    else:
        from kueue_gc.diagnosis.visibility import read_position
        from kueue_gc.diagnosis.wait_snapshot import read_one_wait

        snapshot = read_one_wait(clusters[0], settings, policy, workload, inventories[0])
        position = read_position(clusters[0].client, workload)
    waiting = waiting_evidence(workload, snapshot, to_audit_policy(settings.audit), report.plan.at, position, has_right)
    return replace(explanation, waiting=waiting)


def _named(report: Report, namespace: str, name: str) -> list[Workload]:
    """Gives the Workload of that name, or else an owner's Workloads with the newest unfinished one first."""
    inventory = report.plan.inventory
    here = [each for each in inventory.workloads if each.namespace == namespace]
    if found := [each for each in here if each.name == name]:
        return found
    if owned := [each for each in here if any(ref.name == name for ref in each.owners)]:
        return sorted(owned, key=lambda each: (each.finished_at is not None, -each.created_at, each.name))
    if report.plan.policy.scope.selects(inventory.namespace(namespace)) is False:
        raise OperationError(
            f"namespace {namespace} does not match scope.namespaceSelector, so nothing in it is deleted. "
            f"{_WITHOUT_CONFIG}"
        )
    return []


def _why_not_in_the_dump(namespace: str, name: str, jobs: Sequence[NamedJob]) -> str:
    absent = f"there is no Workload {namespace}/{name} in the dump"
    if job := likeliest(each for each in jobs if each.key == f"{namespace}/{name}"):
        return f"{absent}. {why_it_has_no_workload(job)}"
    return f"{absent}, and none has an owner of that name; `kueue-gc report --all -n {namespace}` lists them"
