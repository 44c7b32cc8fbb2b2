"""Reads the message of `QuotaReserved=False`. Its wording changes between Kueue's versions, so the patterns are data.

A message is either about the whole Workload, or has a part for each pod set with a clause for each flavor.
"""

import re
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.records import CUT
from kueue_gc.diagnosis.rules.waits import causes
from kueue_gc.diagnosis.rules.waits.causes import Advice, CauseKind

_NOT_ASSIGNED = r"^failed to assign flavors to pod set [^:]*: "

# The first pattern that is found in a message decides.
_WHOLE_WORKLOAD = (
    # Kueue wrote these when it put the Workload in the queue, so they say nothing of why it stays there.
    (
        causes.NOT_TRIED,
        r"^Workload is pending evaluation|waiting for quota reservation$|^Preempted to accommodate|^Evicted (due )?to "
        r"|^Exceeded the PodsReady timeout|^Workload eviction triggered|^At least one admission check is false"
        r"|^The (Local|Cluster)Queue is stopped|^The workload is deactivated",
    ),
    (causes.DEVICE_CLASS_NOT_MAPPED, r"is not mapped in DRA configuration"),
    (causes.DEVICES_SWITCHED_OFF, r"^Workload uses DRA resources but the \S+ feature gate is not enabled"),
    (causes.INVALID, r"feature does not support use of resource claims|spec\.podSets\[\d+\]\S*: Invalid value"),
    (causes.CLAIM_TEMPLATE_MISSING, r"failed to get claim spec for ResourceClaimTemplate .*not found"),
    (causes.DEVICES_MISSING, r"insufficient matching devices|matched devices have no|failed to get DeviceClass"),
    (
        causes.KUEUE_RETRIES,
        r"Internal error|failed to get claim spec|^Failed to admit workload|^Could not obtain workload namespace"
        r"|^workload namespace \S+ does not exist",
    ),
    (causes.INVALID, r"^resources validation failed|^resources didn't satisfy LimitRange"),
    (causes.INVALID, rf"{_NOT_ASSIGNED}\w+ topology is not supported with ElasticJobs"),
    (causes.TOPOLOGY_WITHOUT_NODES, rf"{_NOT_ASSIGNED}.*there is no TAS cache information"),
    (causes.TOPOLOGY_FAILED, rf"{_NOT_ASSIGNED}(no|more than one) (TAS )?flavor assigned"),
    (causes.INVALID, rf"{_NOT_ASSIGNED}.*nodeSelectorTerms"),
    (causes.NAMESPACE_NOT_SELECTED, r"^[Ww]orkload namespace doesn't match ClusterQueue selector"),
    (causes.SELECTOR_INVALID, r"^invalid namespace selector"),
    (causes.LOCAL_QUEUE_MISSING, r"^LocalQueue \S* (doesn't exist|is terminating or missing)"),
    (causes.CLUSTER_QUEUE_MISSING, r"^ClusterQueue \S* (doesn't exist|not found|is terminating or missing)"),
    (causes.LOCAL_QUEUE_STOPPED, r"^LocalQueue \S+ is (stopped|inactive)"),
    (causes.CLUSTER_QUEUE_STOPPED, r"^ClusterQueue \S+ is stopped"),
    (causes.QUEUE_INACTIVE, r"^ClusterQueue \S+ is inactive"),
    (causes.PREEMPTION_FAILED, r"Preempting \d+ workload\(s\) failed"),
    (causes.PREEMPTION_GATED, r"^Workload requires preemption, but it's gated"),
    (causes.PREEMPTING, r"Pending the (preemption|migration) of \d|overlapping preemption"),
    (causes.CHECK_FAILED, r"^The workload has failed admission checks"),
    (causes.BLOCKED, r"^waiting for all admitted workloads to be in PodsReady condition"),
    (causes.QUOTA, r"^Workload no longer fits after processing another workload"),
)

_FLAVOR, _RESOURCE = r"(?P<flavor>[\w.-]+)", r"(?P<resource>[\w./-]+)"
_ASKED, _MOST, _EARLIER = r"(?P<asked>[\w.+-]+)", r"(?P<most>[\w.+-]+)", r"(?P<earlier>[\w.+-]+)"
_CLAUSES = (
    (
        causes.QUOTA,
        rf"insufficient unused quota (?:in cohort )?for {_RESOURCE} in flavor {_FLAVOR}, \S+ more needed",
    ),
    (
        causes.TOO_LARGE,
        rf"insufficient quota for {_RESOURCE} in flavor {_FLAVOR}, previously considered podsets requests "
        rf"\({_EARLIER}\) \+ current podset request \({_ASKED}\) > maximum capacity \({_MOST}\)",
    ),
    (
        causes.TOO_LARGE,
        rf"insufficient quota for {_RESOURCE} in flavor {_FLAVOR}, request > maximum capacity \({_ASKED} > {_MOST}\)",
    ),
    (causes.RESOURCE_NOT_COVERED, rf"resource {_RESOURCE} unavailable in ClusterQueue"),
    (causes.NO_MATCHING_FLAVOR, rf"untolerated taint [^,]{{1,500}} in flavor {_FLAVOR}"),
    (causes.NO_MATCHING_FLAVOR, rf"flavor {_FLAVOR} doesn't match node affinity"),
    (
        causes.NO_MATCHING_FLAVOR,
        rf'Flavor "{_FLAVOR}" (?:(?:does not support|supports only) TopologyAwareScheduling'
        r"|does not contain the requested level)",
    ),
    (
        causes.NO_MATCHING_FLAVOR,
        rf"could not assign {_FLAVOR} flavor since the original workload is assigned: [\w.-]*",
    ),
    (causes.KUEUE_RETRIES, rf"(?<!\w)flavor {_FLAVOR} not found"),
    (causes.KUEUE_RETRIES, rf"skipping flavor {_FLAVOR} as it is not found in the nomination mapping[^,]*"),
    (causes.TOPOLOGY_FULL, r"""topology "[^"]*" (?:doesn't allow|allows) to fit.*|TAS Balanced Placement: .*"""),
    (causes.TOPOLOGY_WITHOUT_NODES, r"no topology domains at level.*"),
    (causes.TOPOLOGY_WITHOUT_NODES, rf'Flavor "{_FLAVOR}" information missing in TAS cache'),
    (
        causes.TOPOLOGY_REQUEST_INVALID,
        r"(?:topology level not specified|no requested topology level|podset slice topology \S+ is above"
        r"|additional slice layer (?:topology|size)|slice topology requested, but"
        r"|invalid (?:(?:affinity )?node selectors|preferred node affinity terms)).*",
    ),
    (causes.TOPOLOGY_FAILED, r"(?:invalid podSetUpdate|unable to calculate domain capacities) for PodSet.*"),
)

# The feature gate UnadmittedWorkloadsObservability adds these reasons. They decide where no pattern knows the message.
REASONS = {
    "WaitingForQuota": causes.QUOTA,
    "ExceedsMaxQuota": causes.TOO_LARGE,
    "NoMatchingFlavor": causes.NO_MATCHING_FLAVOR,
    "TopologyPlacementFailed": causes.TOPOLOGY_FULL,
    "WaitingForPreemptedWorkloads": causes.PREEMPTING,
    "WaitingForPodsReady": causes.BLOCKED,
}

_POD_SET = re.compile(r"(?:^|; )couldn't assign flavors to pod set [^:]*: ")
_TOTAL_NODES = re.compile(r"Total nodes: (\d{1,9}); excluded: ")
# Kueue also counts the nodes that lack room, but those may have room later.
_UNSUITABLE_NODES = re.compile(r'(?:nodeSelector|affinity|taint "[^"]*"): (\d{1,9})')


class Clause(Struct, frozen=True):
    advice: Advice
    text: str
    flavor: str = ""
    resource: str = ""
    asked: Decimal = Decimal(0)
    # The Workload's other pod sets were to take this much of that flavor. It is None in Kueue's older wording,
    # in which `asked` includes it.
    earlier: Decimal | None = None
    most: Decimal = Decimal(0)

    @property
    def kind(self) -> CauseKind:
        return self.advice.kind


class PodSetRefusal(Struct, frozen=True):
    clauses: tuple[Clause, ...]
    understood: bool  # Nothing was cut off, and the patterns account for all of the text.


class Refusal(Struct, frozen=True):
    advice: Advice | None = None  # This is set if the message is about the whole Workload.
    pod_sets: tuple[PodSetRefusal, ...] = ()

    @property
    def clauses(self) -> list[Clause]:
        return [clause for each in self.pod_sets for clause in each.clauses]


@lru_cache(maxsize=1024)
def read_refusal(message: str) -> Refusal:
    advice = next((advice for advice, pattern in _WHOLE_WORKLOAD if re.search(pattern, message)), None)
    return Refusal(advice, tuple(_pod_set(part) for part in _POD_SET.split(message) if part))


def _pod_set(text: str) -> PodSetRefusal:
    clauses, rest = [], text
    for advice, pattern in _CLAUSES:
        for match in re.finditer(pattern, text):
            parts = match.groupdict()
            try:
                amounts = {key: parse_quantity(parts[key]) for key in ("asked", "earlier", "most") if key in parts}
            except ValueError:
                continue
            found = causes.TOPOLOGY_EXCLUDED if _no_node_is_suitable(match[0]) else advice
            clauses.append(Clause(found, match[0], parts.get("flavor", ""), parts.get("resource", ""), **amounts))
            rest = rest.replace(match[0], "")
    return PodSetRefusal(tuple(clauses), not rest.strip(", ") and not text.endswith(CUT))


def _no_node_is_suitable(clause: str) -> bool:
    total = _TOTAL_NODES.search(clause)
    return total is not None and 0 < int(total[1]) <= sum(map(int, _UNSUITABLE_NODES.findall(clause, total.end())))
