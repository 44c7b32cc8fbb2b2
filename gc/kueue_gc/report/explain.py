"""This shows one Workload's entry, with the evidence behind it."""

from typing import Any

from rich.console import Console

from kueue_gc.audit.rules.queues import not_started
from kueue_gc.console.terminal import open_console, say, show_table, show_warnings
from kueue_gc.core.decision import Reason, Verdict
from kueue_gc.core.durations import format_age, format_duration, format_time
from kueue_gc.core.evidence import OwnerStatus
from kueue_gc.core.explanation import MEANINGS, deciding_setting
from kueue_gc.report.explain_pods import write_next_step, write_pods
from kueue_gc.report.report import Report


def explanation(
    report: Report, verdict: Verdict, waiting: dict[str, Any] | None, pods: dict[str, Any] | None = None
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


def _write_waiting(console: Console, key: str, waiting: dict[str, Any]) -> None:
    age = "waits" if waiting["seconds"] is None else f"has waited {format_age(waiting['seconds'])}"
    say(console, f"{key} {age} ({waiting['cause']}): {waiting['message'].rstrip('.')}.", "bold")
    if waiting["permanent"]:
        say(console, "It can never be admitted as things are configured.", "bold red")
    if finding := waiting["finding"]:
        say(console, f"The audit finds {finding['kind']}: {finding['detail']}.", "bold red")
    if waiting["position"] is not None:
        say(console, f"Workloads ahead of it in its ClusterQueue: {waiting['position']:,}.")
    if waiting["kueue_message"] and waiting["kueue_message"] not in waiting["message"]:
        say(console, f"Kueue last said: {waiting['kueue_message']}")
    write_next_step(console, waiting)


def write_explanation(entry: dict[str, Any]) -> None:
    console, evidence = open_console(), entry["evidence"]
    fate = "would be deleted" if entry["action"] == "delete" else "stays"
    reason = Reason(entry["reason"])
    key = f"{entry['namespace']}/{entry['name']}"
    if evidence["waiting"]:
        _write_waiting(console, key, evidence["waiting"])
    if evidence["pods"]:
        write_pods(console, key, evidence["pods"])
    say(console, f"{key} {fate} ({reason}): {MEANINGS[reason]}.", "bold")
    show_warnings(console, entry["warnings"])
    say(console)

    def sourced(setting: dict[str, str] | None) -> str | None:
        return f"{setting['value']}, from {setting['source']}" if setting else None

    owners = [
        f"{owner['kind']} {owner['name']}: {owner['not_started'] or owner['state']}"
        + (f" ({owner['note']})" if owner["note"] else "")
        for owner in evidence["owners"]
    ]
    group, finished = evidence["group"], evidence["finished_at"]
    rows = (
        ("Why", entry["detail"]),
        ("Decided by", sourced(entry["setting"]) or "the evidence; no time to live or count can override it"),
        ("Due", entry["due_at"] or "not as things stand"),
        *(("Owner", owner) for owner in owners or ["none"]),
        ("Created", evidence["created_at"]),
        ("Admitted", evidence["admitted_at"]),
        ("Finished", f"{finished} ({evidence['finish_reason']})" if finished else "no"),
        ("LocalQueue", evidence["local_queue"]),
        ("ClusterQueue", (evidence["waiting"] or evidence)["cluster_queue"]),
        ("Rule", entry["rule"]),
        ("Time to live", sourced(evidence["ttl"]) if evidence["ttl"] != entry["setting"] else None),
        ("Group", group and f"{group['by']} {group['key']}, with {group['newer']} newer"),
    )
    show_table(console, ("", ""), (row for row in rows if row[1]))
