"""`store` copies and changes the history store. Each subcommand counts, asks, and only then opens anything to write."""

import time
from zoneinfo import ZoneInfo

import click

from kueue_gc.app.exits import ending_at_once
from kueue_gc.app.history_source import file_in_the_pod, parse_period, reader_settings
from kueue_gc.app.options import Options, ask
from kueue_gc.cluster.connection import read_cluster_uid
from kueue_gc.config.history import NEEDS_CLUSTER_NAME, check_store_url, format_keep, is_postgresql
from kueue_gc.config.settings import Settings
from kueue_gc.console.progress import ProgressLine
from kueue_gc.console.text import printable
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.core.selectors import is_glob, is_label_key, is_label_value
from kueue_gc.core.words import counted
from kueue_gc.history.records.store import NO_NAME
from kueue_gc.history.store.clusters import in_words
from kueue_gc.history.store.copying import Copy
from kueue_gc.history.store.edits import Adoption, Forgetting, NewLabel, Pruning, Relabelling
from kueue_gc.history.store.renaming import Renaming
from kueue_gc.history.store.tables import FORMAT


def copy(options: Options, targets: tuple[str, ...], cluster_name: str | None, yes: bool) -> None:
    if len(targets) != 1:
        raise click.UsageError("give one TARGET; the source is the config's history.url")
    try:
        check_store_url(target := targets[0].strip())
    except ValueError as error:
        raise ConfigError(f"TARGET: {error}") from None
    if cluster_name is not None and not _cluster("--cluster-name", cluster_name):
        raise ConfigError("--cluster-name: - is no name; leave the flag out")
    change = Copy(_whole_store(options), target, cluster_name)
    total = sum(change.clusters.values())
    _say(f"This copies {_records(total)} from {change.source} to {change.target}.")
    for cluster, count in sorted(change.clusters.items()):
        renamed = f", which becomes {cluster_name}" if cluster_name and not cluster else ""
        _say(f"  {count:,} of {in_words(cluster)}{renamed}")
    if change.keeps_older_format:
        _say(f"The copy keeps format {change.source_format}, so the release that wrote the store can open it too.")
    _confirm("Copy them?", change.target, change.target_format, yes)
    progress = ProgressLine()

    def clean_up() -> None:
        change.remove_drafts()
        progress.close()

    with progress, ending_at_once(clean_up):
        copied = change.apply(lambda count: progress.show("Copying records", count, max(count, total)))
    _say(f"Copied {_records(copied)}.")


def rename_cluster(options: Options, old: str, new: str, rebuilt: bool, yes: bool) -> None:
    old, new = _cluster("OLD", old), _cluster("NEW", new)
    change = Renaming(_whole_store(options), old, new, rebuilt)
    if old not in change.clusters:
        names = ", ".join(name or NO_NAME for name in sorted(change.clusters)) or "none"
        _say(f"There are 0 records of {in_words(old)} in {change.store}, so nothing changes. Its clusters: {names}.")
        return
    _say(f"This moves {_records(change.clusters[old])} in {change.store} from {in_words(old)} to {in_words(new)}.")
    if new in change.clusters:
        _say(f"They join the {change.clusters[new]:,} that are there, and cannot be told apart afterwards.")
    _confirm("Move them?", change.store, change.stored_format, yes)
    _say(f"Moved {_records(change.apply())}.")


def relabel(options: Options, label: str, since: str | None, until: str | None, overwrite: bool, yes: bool) -> None:
    key, equals, value = label.partition("=")
    if not (equals and is_label_key(key) and is_label_value(value)):
        raise ConfigError(f"{label[:80]!r} is not a label; write it like team=vision")
    namespace, settings = _one_namespace(options), options.load()
    start, end = parse_period(since, until, time.time(), ZoneInfo(settings.time_zone))
    url, cluster = _own_cluster(options, settings)
    change = Relabelling(url, cluster, namespace, NewLabel(key, value, start, end), overwrite)
    _say(f"This gives {label} to {_records(change.records)} of {_place(cluster, namespace, change.store)}.")
    if limits := [f"{word} {format_time(at)}" for word, at in (("from", start), ("until", end)) if at is not None]:
        _say(f"It applies only to their time {' '.join(limits)}.")
    if change.with_another_value:
        fate = "It replaces another value in" if overwrite else "Without --overwrite, another value stays in"
        _say(f"{fate} {_records(change.with_another_value)}.")
    _say_what_is_left_alone(change.in_other_clusters)
    if change.records:
        _confirm("Relabel them?", change.store, change.stored_format, yes)
        _say(f"Relabelled {_records(change.apply())}.")


def forget(options: Options, yes: bool) -> None:
    namespace = _one_namespace(options)
    url, cluster = _own_cluster(options, options.load())
    change = Forgetting(url, cluster, namespace)
    _say(f"This erases {_records(change.records)} of {_place(cluster, namespace, change.store)}.")
    if change.naming_them:
        _say(f"It erases the names of that namespace's past Workloads from {_records(change.naming_them)} more.")
    _say_what_is_left_alone(change.in_other_clusters)
    if change.records or change.naming_them:
        _confirm("Erase them for good?", change.store, change.stored_format, yes)
        _say(f"Erased {_records(change.apply())}.")
    _say(f"{change.live:,} live {'record remains' if change.live == 1 else 'records remain'} in that namespace.")


def prune(options: Options, yes: bool) -> None:
    _refuse_namespaces(options)
    settings = options.load()
    url, cluster = _own_cluster(options, settings)
    change, keep = Pruning(url, cluster, settings.history), format_keep(settings.history.keep)
    _say(
        f"This erases {change.records:,} of the {_records(change.clusters[cluster])} of {in_words(cluster)} "
        f"in {change.store}, as history.keep is {keep}."
    )
    if change.stores_keep:
        stored = "" if change.stored_keep is None else f", in place of {format_keep(change.stored_keep)}"
        _say(f"It stores that keep{stored}, and the daemon prunes by it from then on.")
    if change.records or change.stores_keep:
        _confirm("Erase them for good?" if change.records else "Store it?", change.store, change.stored_format, yes)
        _say(f"Erased {_records(change.apply())}.")


def adopt(options: Options, yes: bool) -> None:
    _refuse_namespaces(options)
    settings = options.settings()
    url, cluster = _own_cluster(options, settings)
    client = options.connect(settings).client
    server = client.credentials.server
    if (uid := read_cluster_uid(client)) is None:
        raise OperationError(f"cannot tell which cluster {server} is; grant `get` on the Namespace kube-system")
    change = Adoption(url, cluster, uid)
    if change.stored_uid == uid:
        _say(f"In {change.store}, {in_words(cluster)} is already {server}, so nothing changes.")
        return
    _say(f"This binds {in_words(cluster)} in {change.store} to {server}, whose kube-system has the UID {uid}.")
    if change.stored_uid:
        _say(f"The cluster with the UID {change.stored_uid} can then no longer record under that name.")
    _say(f"It leaves {_records(change.clusters[cluster])}, {change.open_records:,} of them open.")
    _say("The next `kueue-gc run` closes each open record whose Workload this cluster lacks.")
    _confirm("Is this that cluster, rebuilt?", change.store, change.stored_format, yes)
    change.apply()
    _say("Adopted.")


def _url(options: Options, settings: Settings) -> str:
    if (file := file_in_the_pod(options, settings)) and not file.exists():
        raise ConfigError(f"{file} is in the daemon's pod; run this there with kubectl exec")
    return settings.history.read_url()


def _whole_store(options: Options) -> str:
    """Gives the store's URL to a command that has no use for the configured cluster."""
    _refuse_namespaces(options)
    return _url(options, reader_settings(options))


def _own_cluster(options: Options, settings: Settings) -> tuple[str, str]:
    """Gives the store's URL and the configured cluster."""
    url = _url(options, settings)
    if is_postgresql(url) and not settings.cluster_name:
        raise ConfigError(NEEDS_CLUSTER_NAME)
    return url, settings.cluster_name or ""


def _refuse_namespaces(options: Options) -> None:
    if options.namespaces:
        raise ConfigError("--namespace: this acts on every namespace; leave the flag out")


def _one_namespace(options: Options) -> str:
    if len(options.namespaces) != 1 or is_glob(options.namespaces[0]):
        raise ConfigError("--namespace: name exactly one namespace, without a glob")
    return options.namespaces[0]


def _cluster(argument: str, name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ConfigError(f"{argument}: is empty, or not plain text")
    return "" if name == NO_NAME else name


def _confirm(question: str, store_name: str, stored_format: int, yes: bool) -> None:
    if stored_format != FORMAT:
        _say(f"It first migrates {store_name} to format {FORMAT}, which earlier releases cannot open.")
    if not yes:
        ask(question, otherwise="nothing was changed")


def _say_what_is_left_alone(in_other_clusters: int) -> None:
    if in_other_clusters:
        _say(f"It leaves alone {_records(in_other_clusters)} of that namespace under other cluster names.")


def _place(cluster: str, namespace: str, store_name: str) -> str:
    return f"namespace {namespace}{f' of cluster {cluster}' if cluster else ''} in {store_name}"


def _say(line: str) -> None:
    click.echo(printable(line))


def _records(count: int) -> str:
    return counted(count, "record")
