"""Audits plain objects with no cluster, through the product's own decoders."""

import math
import time

import msgspec

from kueue_gc.cluster.decode.metadata import kind_of
from kueue_gc.cluster.decode.owner import OwnerDecoder
from kueue_gc.cluster.decode.workload import WorkloadDecoder
from kueue_gc.config.audit import AuditSettings
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.records import JOB, POD
from kueue_gc.diagnosis.audit.summary import make_audit
from kueue_gc.diagnosis.reading.decode_queues import (
    decode_admission_check,
    decode_cluster_queue,
    decode_cohort,
    decode_local_queue,
)
from kueue_gc.diagnosis.rules.snapshot import Snapshot

NAMESPACE = "team"
_POLICY = to_policy(Settings())


def audit_of(*objects, settings=None, at=None, **snapshot):
    """`settings` is the config's audit section. More keywords replace parts of the snapshot."""

    def decoded(kind, decode):
        return [decode(msgspec.Raw(msgspec.json.encode(each))) for each in objects if each["kind"] == kind]

    every = decoded("Workload", WorkloadDecoder.under(_POLICY))
    workloads = [each for each in every if each.finished_at is None]
    kinds = {JOB, POD} | {
        kind_of(each["apiVersion"], each["kind"]) for each in objects if "kueue" not in each["apiVersion"]
    }
    owners = {
        (kind, NAMESPACE): Listing(
            {each.uid: each for each in decoded(kind.name, OwnerDecoder.under(_POLICY, kind))}, True
        )
        for kind in kinds
    }
    parts = {
        "cluster_queues": {each.name: each for each in decoded("ClusterQueue", decode_cluster_queue)},
        "cohorts": {each.name: each for each in decoded("Cohort", decode_cohort)},
        "local_queues": {(each.namespace, each.name): each for each in decoded("LocalQueue", decode_local_queue)},
        "unfinished": workloads,
        "finished": [each for each in every if each.finished_at is not None],
        "owners": Inventory(workloads, owners),
        "checks": decoded("AdmissionCheck", decode_admission_check),
        "kueue_leads_until": math.inf,
    }
    policy = AuditSettings.model_validate(settings or {})
    return make_audit(Snapshot(**parts | snapshot), policy, time.time() if at is None else at)
