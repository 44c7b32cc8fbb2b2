"""Writes the text of `explain`. It opens with the answer, and goes into retention only where that is the question.

With no config, the verdict rests on the defaults and on the caller's own rights. The daemon has other ones, so the text
then gives no time to live, and no verdict that a missing right decided.
"""

from collections.abc import Iterable
from typing import Any

from rich.console import Console

from kueue_gc.console.terminal import open_console, say, show_table, show_warnings
from kueue_gc.console.text import printable
from kueue_gc.core.decision import Action, Reason, Verdict
from kueue_gc.core.durations import format_age, format_duration
from kueue_gc.core.explanation import MEANINGS, state_in_words
from kueue_gc.diagnosis.explain.document import explanation_document
from kueue_gc.diagnosis.explain.explain import Explanation, RetentionVerdict
from kueue_gc.diagnosis.rules.findings import FindingKind

_Row = tuple[str, str | None]
_Document = dict[str, Any]

_POLICY_IS_UNKNOWN = "When its Workload goes is up to the cluster's policy, which is not known without --config."
_FOR_LACK_OF_EVIDENCE = (Reason.UNREADABLE, Reason.OWNER_UNKNOWN)


def write_explanation(explanation: Explanation) -> None:
    console, document, retention = open_console(), explanation_document(explanation), explanation.retention
    if explanation.has_diagnosis:
        _write_diagnosis(console, explanation, document)
    elif retention and retention.has_config:
        _write_retention(console, retention, document)
        return
    elif explanation.workload:
        say(console, f"{explanation.key} {state_in_words(explanation.workload)}.", "bold")
    if retention:
        say(console)
        _write_briefly(console, retention, document)


def _write_diagnosis(console: Console, explanation: Explanation, document: _Document) -> None:
    key, evidence, findings = explanation.key, document["evidence"], document["findings"]
    if part := evidence["waiting"]:
        _write_waiting(console, key, part)
    elif part := evidence["pods"]:
        _write_pods(console, key, part)
    elif part := evidence["no_workload"]:
        say(console, f"In {explanation.job.namespace}, {part['message']}.", "bold")
    elif explanation.workload:
        say(console, f"{key} {state_in_words(explanation.workload)}, but something is wrong.", "bold")
    for finding in findings:
        where = (
            ""
            if finding["object"] == key or finding["kind"] == FindingKind.NO_WORKLOAD
            else f" for {finding['object']}"
        )
        is_said = part and part["message"].rstrip(".") in finding["detail"] and not where
        say(
            console,
            f"The audit finds {finding['kind']}{where}{'' if is_said else ': ' + finding['detail']}.",
            "bold red",
        )
    for advice in dict.fromkeys(each["advice"] for each in (part, *findings) if each):
        # The terminal does the wrapping, so that the command can be copied in one piece.
        console.print(printable(f"Next step: {advice}"), style="cyan", soft_wrap=True)
    for gap in (part or {}).get("not_seen", ()):
        say(console, f"Could not see: {gap}", "yellow")


def _write_waiting(console: Console, key: str, waiting: _Document) -> None:
    age = "waits" if waiting["seconds"] is None else f"has waited {format_age(waiting['seconds'])}"
    say(console, f"{key} {age} ({waiting['cause']}): {waiting['message'].rstrip('.')}.", "bold")
    if waiting["permanent"]:
        say(console, "It can never be admitted as things are configured.", "bold red")
    if waiting["position"] is not None:
        say(console, f"Workloads ahead of it in its ClusterQueue: {waiting['position']:,}.")
    if waiting["kueue_message"] and waiting["kueue_message"] not in waiting["message"]:
        say(console, f"Kueue last said: {waiting['kueue_message']}")


def _write_pods(console: Console, key: str, pods: _Document) -> None:
    state = "may not be running" if pods["ready"] is None else f"has {pods['ready']:,} of {pods['wanted']:,} pods ready"
    age = "" if pods["seconds"] is None else f", for {format_age(pods['seconds'])}"
    say(console, f"{key} is admitted, and {state} ({pods['cause']}{age}): {pods['message']}.", "bold")
    if pods["timeouts"]:
        say(console, f"Kueue has evicted it {pods['timeouts']:,} time(s) because its pods were not ready in time.")


def _write_briefly(console: Console, retention: RetentionVerdict, document: _Document) -> None:
    report, verdict, _ = retention
    asked = report.plan.facts(verdict).override.ttl
    _show_rows(
        console,
        *(("Owner", f"{owner['kind']} {owner['name']}") for owner in document["evidence"]["owners"]),
        *_times_and_queues(document["evidence"]),
        ("Asks to stay", f"{format_duration(asked.value)}, by {asked.source}" if asked else None),
    )
    if fate := _fate_in_one_line(retention, document):
        say(console)
        say(console, fate)
    show_warnings(console, report.warnings if report.plan.inventory.degraded else report.notes)


def _fate_in_one_line(retention: RetentionVerdict, document: _Document) -> str | None:
    report, verdict, has_config = retention
    if has_config:
        return f"Its Workload {_fate(verdict)}: {MEANINGS[verdict.reason]}."
    if verdict.reason in _FOR_LACK_OF_EVIDENCE and report.plan.inventory.forbidden:
        return None if verdict.workload.finished_at is None else _POLICY_IS_UNKNOWN
    if document["setting"]:
        return f"{_POLICY_IS_UNKNOWN} Under kueue-gc's defaults it {_fate(verdict)}."
    repeats_the_answer = verdict.reason in (Reason.ACTIVE, Reason.DEACTIVATED)
    return f"Its Workload {_fate(verdict)}: {MEANINGS[verdict.reason] if repeats_the_answer else document['detail']}."


def _write_retention(console: Console, retention: RetentionVerdict, document: _Document) -> None:
    report, verdict, _ = retention
    workload, evidence, why = verdict.workload, document["evidence"], document["detail"]
    # One failed read can be in the detail, in an owner's note and in a warning, and is given only the first time.
    notes = [owner["note"] for owner in evidence["owners"]]
    namespace = report.plan.inventory.namespace(workload.namespace)
    given = [each for each in (*notes, namespace.unreadable) if each and (each in why or each in notes)]
    say(console, f"{workload.key} {_fate(verdict)}: {MEANINGS[verdict.reason]}.", "bold")
    show_warnings(console, (each for each in document["warnings"] if not any(note in each for note in given)))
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
        ("Decided by", _sourced(document["setting"]) or "the evidence; no time to live or count can override it"),
        ("Due", document["due_at"] or "not as things stand"),
        *(("Owner", owner) for owner in owners or ["none"]),
        *_times_and_queues(evidence),
        ("Finished", f"{finished} ({evidence['finish_reason']})" if finished else f"no; it {state_in_words(workload)}"),
        ("Rule", document["rule"]),
        ("Time to live", _sourced(evidence["ttl"]) if evidence["ttl"] != document["setting"] else None),
        ("Group", group and f"{group['by']} {group['key']}, with {group['newer']} newer"),
    )


def _fate(verdict: Verdict) -> str:
    return f"{'would be deleted' if verdict.action is Action.DELETE else 'stays'} ({verdict.reason})"


def _times_and_queues(evidence: _Document) -> Iterable[_Row]:
    return (
        ("LocalQueue", evidence["local_queue"]),
        ("ClusterQueue", (evidence["waiting"] or evidence)["cluster_queue"]),
        ("Created", evidence["created_at"]),
        ("Admitted", evidence["admitted_at"]),
    )


def _sourced(setting: dict[str, str] | None) -> str | None:
    return f"{setting['value']}, from {setting['source']}" if setting else None


def _show_rows(console: Console, *rows: _Row) -> None:
    show_table(console, ("", ""), (row for row in rows if row[1]))
