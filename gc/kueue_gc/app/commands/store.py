"""`store` copies and mends the history store. Each subcommand counts, asks, and only then opens anything to write."""

from typing import TYPE_CHECKING

import click

from kueue_gc.app.history_options import reader_settings
from kueue_gc.app.options import FileName, Options, common_options
from kueue_gc.app.questions import ask, yes_option
from kueue_gc.core.errors import ConfigError

if TYPE_CHECKING:
    from kueue_gc.config.settings import Settings


@click.group(short_help="Back up, move or mend the history store.")
def store() -> None:
    """Back up, move or mend the history store. Each command asks first, and can be run again after a kill.

    \b
    Examples:
      kueue-gc store copy backup.db
      kueue-gc store rename-cluster - prod
      kueue-gc store relabel -n vision team=vision
      kueue-gc store forget -n vision
    """


@store.command(short_help="Copy everything into a file or a PostgreSQL database.")
@common_options
# click's own complaint about a second argument would quote it, and it may hold a password.
@click.argument("targets", metavar="TARGET", nargs=-1, type=FileName())
@click.option("--cluster-name", metavar="NAME", help="Give this name to the copies of records that have none.")
@yes_option
def copy(options: Options, targets: tuple[str, ...], cluster_name: str | None, yes: bool) -> None:
    """Copy the whole store into a SQLite file or a postgresql:// URL, all or nothing. The daemon can run meanwhile.

    \b
    Examples:
      kueue-gc store copy /var/lib/kueue-gc/backup.db --yes
      kueue-gc store copy postgresql://kueue-gc@db.example.com/history --cluster-name prod
    """
    from kueue_gc.config.history import check_store_url
    from kueue_gc.console.progress import ProgressLine
    from kueue_gc.history.store.clusters import in_words
    from kueue_gc.history.store.copying import Copy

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
    _confirm("Copy them?", change.target, change.target_format, yes)
    with ProgressLine() as progress:
        copied = change.apply(lambda count: progress.show("Copying records", count, max(count, total)))
    _say(f"Copied {_records(copied)}.")


@store.command("rename-cluster", short_help="Move a cluster's records to another name.")
@common_options
@click.argument("old")
@click.argument("new")
@yes_option
def rename_cluster(options: Options, old: str, new: str, yes: bool) -> None:
    """Move the records and recorded periods of OLD to NEW, which may be in use. - stands for no name.

    \b
    Examples:
      kueue-gc store rename-cluster - prod
      kueue-gc store rename-cluster prod prod-east
    """
    from kueue_gc.history.lives.store import NO_NAME
    from kueue_gc.history.store.clusters import in_words
    from kueue_gc.history.store.renaming import Renaming

    old, new = _cluster("OLD", old), _cluster("NEW", new)
    change = Renaming(_whole_store(options), old, new)
    if old not in change.clusters:
        names = ", ".join(name or NO_NAME for name in sorted(change.clusters)) or "none"
        _say(f"There are 0 records of {in_words(old)} in {change.store}, so nothing changes. Its clusters: {names}.")
        return
    _say(f"This moves {_records(change.clusters[old])} in {change.store} from {in_words(old)} to {in_words(new)}.")
    if new in change.clusters:
        _say(f"They join the {change.clusters[new]:,} that are there, and cannot be told apart afterwards.")
    _confirm("Move them?", change.store, change.format, yes)
    _say(f"Moved {_records(change.apply())}.")


@store.command(short_help="Give a label to a namespace's records.")
@common_options
@click.argument("label", metavar="KEY=VALUE")
@click.option("--overwrite", is_flag=True, help="Also change the records that have another value.")
@yes_option
def relabel(options: Options, label: str, overwrite: bool, yes: bool) -> None:
    """Give a label to those records of one namespace, live or past, that lack it. No later label replaces it.

    \b
    Examples:
      kueue-gc store relabel -n vision team=vision
      kueue-gc store relabel -n vision team=perception --overwrite
    """
    from kueue_gc.core.selectors import is_label_key, is_label_value
    from kueue_gc.history.store.namespace_edits import Relabelling

    key, equals, value = label.partition("=")
    if not (equals and is_label_key(key) and is_label_value(value)):
        raise ConfigError(f"{label[:80]!r} is not a label; write it like team=vision")
    url, cluster, namespace = _one_namespace(options)
    change = Relabelling(url, cluster, namespace, (key, value), overwrite)
    _say(f"This gives {label} to {_records(change.records)} of {_place(cluster, namespace, change.store)}.")
    if change.with_another_value:
        fate = "It replaces another value in" if overwrite else "Without --overwrite, another value stays in"
        _say(f"{fate} {_records(change.with_another_value)}.")
    _say_what_is_left_alone(change.in_other_clusters)
    if change.records:
        _confirm("Relabel them?", change.store, change.format, yes)
        _say(f"Relabelled {_records(change.apply())}.")


@store.command(short_help="Erase the records of a namespace's past Workloads.")
@common_options
@yes_option
def forget(options: Options, yes: bool) -> None:
    """Erase the records of one namespace's Workloads that are gone, and their names in other records.

    \b
    Examples:
      kueue-gc store forget -n vision
    """
    from kueue_gc.history.store.namespace_edits import Forgetting

    url, cluster, namespace = _one_namespace(options)
    change = Forgetting(url, cluster, namespace)
    _say(f"This erases {_records(change.records)} of {_place(cluster, namespace, change.store)}.")
    if change.naming_them:
        _say(f"It erases the names of that namespace's past Workloads from {_records(change.naming_them)} more.")
    _say_what_is_left_alone(change.in_other_clusters)
    if change.records or change.naming_them:
        _confirm("Erase them for good?", change.store, change.format, yes)
        _say(f"Erased {_records(change.apply())}.")
    _say(f"{change.live:,} live {'record remains' if change.live == 1 else 'records remain'} in that namespace.")


def _url(options: Options, settings: "Settings") -> str:
    from kueue_gc.app.history_source import file_in_the_pod

    if (file := file_in_the_pod(options, settings)) and not file.exists():
        raise ConfigError(f"{file} is in the daemon's pod; run this there with kubectl exec")
    return settings.history.read_url()


def _whole_store(options: Options) -> str:
    """Gives the store's URL to a command that has no use for the configured cluster."""
    if options.namespaces:
        raise ConfigError("--namespace: this acts on every namespace; leave the flag out")
    return _url(options, reader_settings(options))


def _one_namespace(options: Options) -> tuple[str, str, str]:
    """Gives the store's URL, the configured cluster and the namespace."""
    from kueue_gc.config.history import NEEDS_CLUSTER_NAME, is_postgresql
    from kueue_gc.core.selectors import is_glob

    if len(options.namespaces) != 1 or is_glob(options.namespaces[0]):
        raise ConfigError("--namespace: name exactly one namespace, without a glob")
    settings = options.load()
    url = _url(options, settings)
    if is_postgresql(url) and not settings.cluster_name:
        raise ConfigError(NEEDS_CLUSTER_NAME)
    return url, settings.cluster_name or "", options.namespaces[0]


def _cluster(argument: str, name: str) -> str:
    from kueue_gc.history.lives.store import NO_NAME

    if not name.strip() or not name.isprintable():
        raise ConfigError(f"{argument}: is empty, or not plain text")
    return "" if name == NO_NAME else name


def _confirm(question: str, store_name: str, stored_format: int, yes: bool) -> None:
    from kueue_gc.history.store.tables import FORMAT

    if stored_format != FORMAT:
        _say(f"It first migrates {store_name} to format {FORMAT}, which earlier releases cannot open.")
    if not yes:
        ask(question, otherwise="nothing was changed")


def _say_what_is_left_alone(in_other_clusters: int) -> None:
    if in_other_clusters:
        _say(f"It leaves alone {_records(in_other_clusters)} of that namespace under other cluster names.")


def _place(cluster: str, namespace: str, store_name: str) -> str:
    return f"namespace {namespace}{f' of cluster {cluster}' if cluster else ''} in {store_name}"


def _records(count: int) -> str:
    return f"{count:,} record{'s' * (count != 1)}"


def _say(line: str) -> None:
    from kueue_gc.console.text import printable

    click.echo(printable(line))
