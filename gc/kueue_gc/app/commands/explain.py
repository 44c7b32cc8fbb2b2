"""`explain` shows one job from a cluster or a dump. For a job that has left the cluster, it shows its history."""

import json
import time
from contextlib import suppress
from functools import cache

import click

from kueue_gc.app.dump_source import read_dumps
from kueue_gc.app.exits import telling_how_far
from kueue_gc.app.options import Options
from kueue_gc.app.plans import connect_with_progress
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.console.progress import ProgressLine
from kueue_gc.console.terminal import open_console, say
from kueue_gc.console.text import complain
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.diagnosis.explain.document import explanation_document
from kueue_gc.diagnosis.explain.explain import Explanation, JobName, kind_called, policy_for, uses_kueue
from kueue_gc.diagnosis.explain.explain import explain as explain_job
from kueue_gc.diagnosis.explain.gone import record_in_history, why_not_in_the_dump
from kueue_gc.diagnosis.explain.text import write_explanation
from kueue_gc.diagnosis.reading.source import SnapshotSource
from kueue_gc.history.query import RecordQuery, StoredRecord


def explain(options: Options, name: str, output: str, at: float | None, dumps: tuple[str, ...]) -> None:
    settings = options.settings()
    source, explanation = (_from_dumps if dumps else _from_cluster)(options, settings, name, at, dumps)
    if explanation.retention or explanation.has_diagnosis:
        if output == "json":
            click.echo(json.dumps(explanation_document(explanation), indent=2))
        else:
            write_explanation(explanation)
    if explanation.retention:
        return
    if explanation.out_of_scope or explanation.has_diagnosis:
        raise OperationError(explanation.out_of_scope or f"{explanation.key} has no Workload")
    if dumps:
        raise OperationError(why_not_in_the_dump(source, explanation))
    _show_record(options, settings, source, explanation, output)


def _from_dumps(
    options: Options, settings: Settings, text: str, at: float | None, dumps: tuple[str, ...]
) -> tuple[SnapshotSource, Explanation]:
    job = _job_name(text, options, settings)
    policy = policy_for(job, settings, options.namespaces)
    source = read_dumps(options, settings, dumps, at, policy, job.name)
    return source, explain_job(source, job, settings, policy, _has_config(options, settings))


def _from_cluster(
    options: Options, settings: Settings, text: str, at: float | None, dumps: tuple[str, ...]
) -> tuple[SnapshotSource, Explanation]:
    from kueue_gc.diagnosis.reading.cluster import ClusterSource

    if "/" not in text and not options.namespaces:
        text = f"{_namespace_of_the_context(options, settings)}/{text}".lstrip("/")
    job, progress = _job_name(text, options, settings), ProgressLine()
    with telling_how_far(lambda: progress.so_far), progress:
        cluster = connect_with_progress(options, settings, progress)
        source = ClusterSource(cluster, to_policy(settings), cluster.name(settings.cluster_name), at)
        kind = None if options.namespaces else kind_called(job.namespace, source.policy)
        if kind and not uses_kueue(source, job.namespace):
            job = JobName(cluster.client.credentials.namespace or "default", job.name, kind)
        policy = policy_for(job, settings, options.namespaces)
        explanation = explain_job(source, job, settings, policy, _has_config(options, settings))
    if warning := cluster.client.clock.warning:
        complain(warning)
    return source, explanation


def _job_name(text: str, options: Options, settings: Settings) -> JobName:
    """With `-n`, a kind can come before the slash, as for kubectl."""
    prefix, _, name = text.rpartition("/")
    chosen = options.namespaces[0] if len(options.namespaces) == 1 else ""
    kind = kind_called(prefix, to_policy(settings)) if chosen and prefix != chosen else None
    namespace = chosen if kind or not prefix else prefix
    if not (namespace and name) or "/" in namespace:
        raise ConfigError(f"{text!r} does not name a Workload; write NAMESPACE/NAME")
    return JobName(namespace, name, kind)


def _namespace_of_the_context(options: Options, settings: Settings) -> str:
    """A context that names no namespace gives `default`, which is more likely an oversight than where the job is."""
    with suppress(ConfigError, OperationError):
        namespace = options.connect(settings).client.credentials.namespace
        return namespace if namespace and namespace != "default" else ""
    return ""


def _has_config(options: Options, settings: Settings) -> bool:
    return options.config is not None or not settings.model_fields_set.isdisjoint(("retention", "orphans"))


def _show_record(
    options: Options, settings: Settings, source: SnapshotSource, explanation: Explanation, output: str
) -> None:
    from kueue_gc.app.history_source import HistorySource
    from kueue_gc.history.entries import SCHEMA, entry
    from kueue_gc.history.output import show_timelines

    history, job = cache(lambda: HistorySource(options, settings)), explanation.job

    def newest() -> StoredRecord | None:
        own_cluster = (settings.cluster_name or "",) if settings.history.enabled else ()
        query = RecordQuery(name=job.name, namespaces=(job.namespace,), clusters=own_cluster)
        return next(history().newest(query, time.time(), 1), None)

    record = record_in_history(source, explanation, newest)
    if output == "json":
        click.echo(json.dumps({"schema": SCHEMA, "gone": True, **entry(*record)}, indent=2))
    else:
        say(open_console(), "This Workload is gone. This is its record in history.", "dim")
        show_timelines([record], history().zone)
