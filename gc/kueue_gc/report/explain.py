"""This builds one Workload's entry, with the evidence behind it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kueue_gc.core.decision import Verdict
from kueue_gc.core.durations import format_duration, format_time
from kueue_gc.core.evidence import OwnerStatus
from kueue_gc.core.explanation import deciding_setting
from kueue_gc.diagnosis.rules.queues import not_started
from kueue_gc.report.report import Report


@dataclass(frozen=True)
class Explanation:
    report: Report
    verdict: Verdict
    has_config: bool  # Without one, the verdict follows the defaults, which need not be the cluster's policy.
    waiting: dict[str, Any] | None = None
    pods: dict[str, Any] | None = None

    @cached_property
    def entry(self) -> dict[str, Any]:
        return _entry(self.report, self.verdict, self.waiting, self.pods) | {"has_config": self.has_config}


def _entry(
    report: Report, verdict: Verdict, waiting: dict[str, Any] | None, pods: dict[str, Any] | None
) -> dict[str, Any]:
    plan, workload, rank = report.plan, verdict.workload, verdict.rank
    facts = plan.facts(verdict)
    setting = deciding_setting(verdict, facts, plan.policy)
    ttl = None if facts.hold or (facts.orphan and not facts.override.ttl) else facts.ttl
    return report.entry(verdict) | {
        "warnings": list(report.warnings),
        "setting": setting and {"value": setting.value, "source": setting.source},
        "evidence": {
            "created_at": format_time(workload.created_at or None),
            "admitted_at": format_time(workload.admitted_at),
            "finished_at": format_time(workload.finished_at),
            "finish_reason": workload.finish_reason or None,
            "failed": facts.failed,
            "holds_quota": workload.holds_quota and workload.finished_at is None,
            "local_queue": workload.local_queue,
            "cluster_queue": workload.cluster_queue,
            "owners": [
                {
                    "kind": owner.kind,
                    "name": owner.name,
                    "state": owner.state.value,
                    "note": owner.note,
                    "not_started": _not_started(owner),
                }
                for owner in facts.owners
            ],
            "ttl": ttl and {"value": format_duration(ttl.value), "source": ttl.source},
            "group": rank and {"by": facts.retention.group_by.value, "key": rank.group.key, "newer": rank.newer},
            "waiting": waiting,
            "pods": pods,
        },
    }


def _not_started(owner: OwnerStatus) -> str | None:
    reason = not_started(owner)
    return reason.name.lower() if reason else None
