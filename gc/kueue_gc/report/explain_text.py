"""Writes the text of `explain`. It opens with the answer, and goes into retention only where that is the question.

With no config, the verdict rests on the defaults and on the caller's own rights. The daemon has other ones, so the text
then gives no time to live, and no verdict that a missing right decided.
"""

from collections.abc import Iterable
from typing import Any

from rich.console import Console

from kueue_gc.console.terminal import open_console, say, show_table, show_warnings
from kueue_gc.core.decision import Action, Reason
from kueue_gc.core.durations import format_age, format_duration
from kueue_gc.core.explanation import MEANINGS, state_in_words
from kueue_gc.report.explain import Explanation
from kueue_gc.report.explain_pods import write_next_step, write_pods

_Row = tuple[str, str | None]

_POLICY_IS_UNKNOWN = "When its Workload goes is up to the cluster's policy, which is not known without --config."
_FOR_LACK_OF_EVIDENCE = (Reason.UNREADABLE, Reason.OWNER_UNKNOWN)


def write_explanation(explanation: Explanation) -> None:
    console, workload = open_console(), explanation.verdict.workload
    if explanation.waiting:
        _write_waiting(console, workload.key, explanation.waiting)
    elif explanation.pods:
        write_pods(console, workload.key, explanation.pods)
    elif explanation.has_config:
        _write_retention(console, explanation)
        return
    else:
        say(console, f"{workload.key} {state_in_words(workload)}.", "bold")
        say(console)
    _write_briefly(console, explanation)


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


def _write_briefly(console: Console, explanation: Explanation) -> None:
    report, verdict = explanation.report, explanation.verdict
    asked = report.plan.facts(verdict).override.ttl
    _show_rows(
        console,
        *(("Owner", f"{owner['kind']} {owner['name']}") for owner in explanation.entry["evidence"]["owners"]),
        *_times_and_queues(explanation),
        ("Asks to stay", f"{format_duration(asked.value)}, by {asked.source}" if asked else None),
    )
    if fate := _fate_in_one_line(explanation):
        say(console)
        say(console, fate)
    show_warnings(console, report.warnings if report.plan.inventory.degraded else report.notes)


def _fate_in_one_line(explanation: Explanation) -> str | None:
    verdict, entry = explanation.verdict, explanation.entry
    if explanation.has_config:
        return f"Its Workload {_fate(explanation)}: {MEANINGS[verdict.reason]}."
    if verdict.reason in _FOR_LACK_OF_EVIDENCE and explanation.report.plan.inventory.forbidden:
        return None if verdict.workload.finished_at is None else _POLICY_IS_UNKNOWN
    if entry["setting"]:
        return f"{_POLICY_IS_UNKNOWN} Under kueue-gc's defaults it {_fate(explanation)}."
    repeats_the_answer = verdict.reason in (Reason.ACTIVE, Reason.DEACTIVATED)
    return f"Its Workload {_fate(explanation)}: {MEANINGS[verdict.reason] if repeats_the_answer else entry['detail']}."


def _write_retention(console: Console, explanation: Explanation) -> None:
    entry, verdict = explanation.entry, explanation.verdict
    evidence, why = entry["evidence"], entry["detail"]
    # One failed read can be in the detail, in an owner's note and in a warning, and is given only the first time.
    notes = [owner["note"] for owner in evidence["owners"]]
    namespace = explanation.report.plan.inventory.namespace(verdict.workload.namespace)
    given = [each for each in (*notes, namespace.unreadable) if each and (each in why or each in notes)]
    say(console, f"{verdict.workload.key} {_fate(explanation)}: {MEANINGS[verdict.reason]}.", "bold")
    show_warnings(console, (warning for warning in entry["warnings"] if not any(each in warning for each in given)))
    say(console)

    owners = [
        f"{owner['kind']} {owner['name']}: {owner['not_started'] or owner['state']}"
        + (f" ({owner['note']})" if owner["note"] and owner["note"] not in why else "")
        for owner in evidence["owners"]
    ]
    group, finished = evidence["group"], evidence["finished_at"]
    _show_rows(
        console,
        ("Why", why),
        ("Decided by", _sourced(entry["setting"]) or "the evidence; no time to live or count can override it"),
        ("Due", entry["due_at"] or "not as things stand"),
        *(("Owner", owner) for owner in owners or ["none"]),
        *_times_and_queues(explanation),
        ("Finished", f"{finished} ({evidence['finish_reason']})" if finished else "no"),
        ("Rule", entry["rule"]),
        ("Time to live", _sourced(evidence["ttl"]) if evidence["ttl"] != entry["setting"] else None),
        ("Group", group and f"{group['by']} {group['key']}, with {group['newer']} newer"),
    )


def _fate(explanation: Explanation) -> str:
    verdict = explanation.verdict
    return f"{'would be deleted' if verdict.action is Action.DELETE else 'stays'} ({verdict.reason})"


def _times_and_queues(explanation: Explanation) -> Iterable[_Row]:
    evidence = explanation.entry["evidence"]
    return (
        ("LocalQueue", evidence["local_queue"]),
        ("ClusterQueue", (explanation.waiting or evidence)["cluster_queue"]),
        ("Created", evidence["created_at"]),
        ("Admitted", evidence["admitted_at"]),
    )


def _sourced(setting: dict[str, str] | None) -> str | None:
    return f"{setting['value']}, from {setting['source']}" if setting else None


def _show_rows(console: Console, *rows: _Row) -> None:
    show_table(console, ("", ""), (row for row in rows if row[1]))
