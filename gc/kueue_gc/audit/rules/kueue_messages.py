"""Reads the message of `QuotaReserved=False`. Its wording changes between Kueue's versions, so the patterns are data.

A message is either about the whole Workload, or has a part for each pod set with a clause for each flavor.
"""

import re
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from kueue_gc.audit.rules.causes import WaitCause
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.scheduling import CUT

# The first pattern that is found in a message decides.
_WHOLE_WORKLOAD = (
    (WaitCause.INVALID, r"^resources validation failed|^resources didn't satisfy LimitRange"),
    (WaitCause.NAMESPACE_NOT_SELECTED, r"^[Ww]orkload namespace doesn't match ClusterQueue selector"),
    (WaitCause.QUEUE_MISSING, r"^(Local|Cluster)Queue \S* (doesn't exist|not found|is terminating or missing)"),
    (WaitCause.QUEUE_STOPPED, r"^(Local|Cluster)Queue \S+ is stopped|^LocalQueue \S+ is inactive"),
    (WaitCause.QUEUE_INACTIVE, r"^ClusterQueue \S+ is inactive"),
    (WaitCause.PREEMPTING, r"Pending the (preemption|migration) of \d|Preempting \d+ workload|overlapping preemption"),
    (WaitCause.ADMISSION_CHECK, r"^The workload has failed admission checks"),
    (WaitCause.QUOTA, r"^Workload no longer fits after processing another workload"),
)

_FLAVOR, _RESOURCE = r"(?P<flavor>[\w.-]+)", r"(?P<resource>[\w./-]+)"
_ASKED, _MOST, _EARLIER = r"(?P<asked>[\w.+-]+)", r"(?P<most>[\w.+-]+)", r"(?P<earlier>[\w.+-]+)"
_CLAUSES = (
    (
        WaitCause.QUOTA,
        rf"insufficient unused quota (?:in cohort )?for {_RESOURCE} in flavor {_FLAVOR}, \S+ more needed",
    ),
    (
        WaitCause.TOO_LARGE,
        rf"insufficient quota for {_RESOURCE} in flavor {_FLAVOR}, previously considered podsets requests "
        rf"\({_EARLIER}\) \+ current podset request \({_ASKED}\) > maximum capacity \({_MOST}\)",
    ),
    (
        WaitCause.TOO_LARGE,
        rf"insufficient quota for {_RESOURCE} in flavor {_FLAVOR}, request > maximum capacity \({_ASKED} > {_MOST}\)",
    ),
    (WaitCause.RESOURCE_NOT_COVERED, rf"resource {_RESOURCE} unavailable in ClusterQueue"),
    (WaitCause.NO_MATCHING_FLAVOR, rf"untolerated taint [^,]{{1,500}} in flavor {_FLAVOR}"),
    (WaitCause.NO_MATCHING_FLAVOR, rf"flavor {_FLAVOR} doesn't match node affinity"),
    (
        WaitCause.NO_MATCHING_FLAVOR,
        rf'Flavor "{_FLAVOR}" (?:(?:does not support|supports only) TopologyAwareScheduling'
        r"|does not contain the requested level)",
    ),
    (WaitCause.TOPOLOGY, r"""topology "[^"]*" (?:doesn't allow|allows) to fit.*|no topology domains at level.*"""),
)

# The feature gate UnadmittedWorkloadsObservability adds these reasons. They decide where no pattern knows the message.
REASONS = {
    "WaitingForQuota": WaitCause.QUOTA,
    "ExceedsMaxQuota": WaitCause.TOO_LARGE,
    "NoMatchingFlavor": WaitCause.NO_MATCHING_FLAVOR,
    "TopologyPlacementFailed": WaitCause.TOPOLOGY,
    "WaitingForPreemptedWorkloads": WaitCause.PREEMPTING,
}

_POD_SET = re.compile(r"(?:^|; )couldn't assign flavors to pod set [^:]*: ")


class Clause(Struct, frozen=True):
    cause: WaitCause
    text: str
    flavor: str = ""
    resource: str = ""
    asked: Decimal = Decimal(0)
    earlier: Decimal = Decimal(0)  # The Workload's other pod sets were to take this much of that flavor.
    most: Decimal = Decimal(0)


class PodSetRefusal(Struct, frozen=True):
    clauses: tuple[Clause, ...]
    understood: bool  # Nothing was cut off, and the patterns account for all of the text.


class Refusal(Struct, frozen=True):
    cause: WaitCause | None = None  # This is set if the message is about the whole Workload.
    pod_sets: tuple[PodSetRefusal, ...] = ()

    @property
    def clauses(self) -> list[Clause]:
        return [clause for each in self.pod_sets for clause in each.clauses]


@lru_cache(maxsize=1024)
def read_refusal(message: str) -> Refusal:
    cause = next((cause for cause, pattern in _WHOLE_WORKLOAD if re.search(pattern, message)), None)
    return Refusal(cause, tuple(_pod_set(part) for part in _POD_SET.split(message) if part))


def _pod_set(text: str) -> PodSetRefusal:
    clauses, rest = [], text
    for cause, pattern in _CLAUSES:
        for match in re.finditer(pattern, text):
            parts = match.groupdict()
            try:
                amounts = {key: parse_quantity(parts[key]) for key in ("asked", "earlier", "most") if key in parts}
            except ValueError:
                continue
            clauses.append(Clause(cause, match[0], parts.get("flavor", ""), parts.get("resource", ""), **amounts))
            rest = rest.replace(match[0], "")
    return PodSetRefusal(tuple(clauses), not rest.strip(", ") and not text.endswith(CUT))
