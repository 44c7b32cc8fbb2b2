"""Declares every command with its flags and its help. What each one does is in `commands`, which is loaded only then.

Nothing here may import a large library, so that `--help` and completion are instant and the daemon stays small.
"""

import importlib
from types import ModuleType
from typing import Any

import click
from click.shell_completion import get_completion_class

from kueue_gc import __version__
from kueue_gc.app.exits import ending_at_once, exit_on_signals
from kueue_gc.app.options import (
    FileName,
    Options,
    at_option,
    common_options,
    complete_verdict,
    daemon_options,
    daemons_lease_option,
    dump_option,
    filter_options,
    lease_option,
    output_option,
    parse_length,
    reason_option,
    yes_option,
)

PROGRAM = "kueue-gc"
COMPLETE_VARIABLE = "_KUEUE_GC_COMPLETE"


def _load(module: str) -> ModuleType:
    return importlib.import_module(f"kueue_gc.app.commands.{module}")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kueue-gc")
def cli() -> None:
    """Deletes the Kueue Workloads that nothing needs any more, and keeps their Jobs.

    \b
    Examples:
      kueue-gc doctor                          whether it can work on this cluster
      kueue-gc report                          what would go, and why the rest stay
      kueue-gc explain team-a/job-train-1f3c2  the evidence for one Workload
      kueue-gc run --once --no-dry-run         delete what is due, once
      kueue-gc history team-a/train            what happened to a job
      kueue-gc usage --since 7d                last week's GPU-hours
      kueue-gc pause                           stop the daemon's deleting, now
      kueue-gc audit                           which queues are in trouble, and why
    """


@cli.command()
@common_options
@click.option("--once", is_flag=True, help="Sweep once, print the report and exit.")
@click.option("--dry-run/--no-dry-run", default=None, help="Override dryRun, which is true unless you set it.")
@output_option("table", "json")
@click.option("--all", "every_row", is_flag=True, help="With --once, list every Workload in the table.")
@click.option("--approve", is_flag=True, help="With --once, let this sweep past the breaker.")
@click.option("--without-history", is_flag=True, help="Delete although the daemon's history will not record it.")
@lease_option("Obey only the daemon with this Lease. By default, every daemon that is found.")
@click.option("--standalone", is_flag=True, help="Obey no other daemon. This ignores their holds and pauses.")
def run(options: Options, **flags: Any) -> None:
    """Sweep and audit on schedule, and serve /metrics.

    \b
    Examples:
      kueue-gc run --config config.yaml
      kueue-gc run --once --no-dry-run -n team-a
      kueue-gc run --once --no-dry-run -o json > swept.json 2> deleted.log
    """
    exit_on_signals()  # This comes before the slow imports, as process 1 ignores a signal that has no handler.
    _load("run").run(options, **flags)


@cli.command(short_help="Offer history through the Kubernetes API, for kubectl.")
@common_options
def serve(options: Options) -> None:
    """Offer history as workloadrecords and workloadusages, behind the Kubernetes API server. Never writes.

    The chart runs this when historyApi.enabled is set.

    \b
    Examples:
      kueue-gc serve --config config.yaml
    """
    exit_on_signals()
    _load("serve").serve(options)


@cli.command(short_help="Show what would be deleted, and why the rest stay.")
@common_options
@output_option("table", "json", "csv", "html")
@at_option
@dump_option
@click.option(
    "--compare", type=FileName(), metavar="CONFIG", help="Show what this other config would newly delete or spare."
)
@click.option(
    "--fail-if-newly-deleted",
    "most",
    type=click.IntRange(min=0),
    metavar="N",
    help="With --compare, exit 3 if that is more than N.",
)
@click.option(
    "--action", "actions", multiple=True, shell_complete=complete_verdict, help="Show only delete, or only keep."
)
@click.option(
    "--reason", "reasons", multiple=True, shell_complete=complete_verdict, help="Show only these, such as orphaned."
)
@click.option("--rule", "rules", multiple=True, help="Show only what these rules match; `none` is the rest.")
@click.option("--all", "every_row", is_flag=True, help="List every Workload in the table.")
def report(options: Options, **flags: Any) -> None:
    """Show what would be deleted, and why the rest stay. Never writes.

    \b
    Examples:
      kueue-gc report
      kueue-gc report -o html > report.html
      kueue-gc report --at +7d --action delete -o csv > next-week.csv
      kueue-gc report --reason orphaned,owner-unknown --all
      kueue-gc report --config config.yaml --compare stricter.yaml
      kueue-gc report --config configmap:kueue-gc/kueue-gc \\
        --compare helm:values.yaml --fail-if-newly-deleted 100
      kubectl get workloads,jobs,pods,namespaces -A -o json > dump.json
      kueue-gc report --from-file dump.json
    """
    _load("report").report(options, **flags)


@cli.command()
@click.argument("name", metavar="[NAMESPACE/|KIND/]NAME")
@common_options
@output_option("table", "json")
@at_option
@dump_option
def explain(options: Options, **flags: Any) -> None:
    """Show why a job waits or does not run, and why its Workload goes or stays. Never writes.

    NAME is the job's, or its Workload's. A Workload that is gone is looked up in history.

    \b
    Examples:
      kueue-gc explain team-a/train
      kueue-gc explain job/train -n team-a --at +7d
      kueue-gc explain team-a/job-train-1f3c2 --from-file dump.json
    """
    _load("explain").explain(options, **flags)


@cli.command(short_help="Show what happened to a job, also once its Workload is gone.")
@click.argument("job", metavar="[NAMESPACE/NAME]", required=False)
@common_options
@output_option("table", "json", "csv")
@filter_options
@click.option("--uid", metavar="UID", help="The one record of the Workload with this UID.")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="The newest N. A table has 50 without it.")
def history(options: Options, **flags: Any) -> None:
    """Show one job's timeline, or list the newest records.

    NAME is the Workload's or its owner's. It reads the store in history.url, or else the cluster's history API with
    your own rights.

    \b
    Examples:
      kueue-gc history vision/train
      kueue-gc history -n vision --outcome failed --since 7d
      kueue-gc history -l team=vision --since 2026-01-01 --until 2026-02-01 -o csv
    """
    _load("history").history(options, **flags)


@cli.command(short_help="Show who used how many GPU-hours, and how long they waited.")
@common_options
@output_option("table", "json", "csv", "html")
@click.option(
    "--by",
    multiple=True,
    metavar="KEY,...",
    help="cluster, namespace (the default), localQueue, clusterQueue, flavor, day, month or label:<key>.",
)
@click.option("--month", metavar="YYYY-MM", help="That month, in place of --since and --until.")
@filter_options
@click.option(
    "--breakdown",
    is_flag=True,
    help="Split one resource's hours into evicted, unready, borrowed and unused. By ClusterQueue unless told.",
)
@click.option(
    "--resource",
    metavar="NAME",
    help="Show only this one's hours, except in JSON. Without it, --breakdown and the page take the lead accelerator.",
)
def usage(options: Options, **flags: Any) -> None:
    """Show resource-hours of admitted quota, for the last 30 days unless told.

    -o html charts what each ClusterQueue held against its quota, and what evictions and unready pods took.

    It reads the store in history.url, or else the cluster's history API with your own rights.

    \b
    Examples:
      kueue-gc usage --since 7d --by label:team
      kueue-gc usage --month 2026-12 --by label:team --resource nvidia.com/gpu -o csv
      kueue-gc usage --since 2026-01-01 --until 2026-04-01 --by month,namespace,flavor -o csv
      kueue-gc usage --breakdown
      kueue-gc usage --by label:team -o html > usage.html
    """
    _load("usage").usage(options, **flags)


@cli.group(short_help="Back up, move or correct the history store.")
@click.pass_context
def store(context: click.Context) -> None:
    """Back up, move or correct the history store. Each command asks first, and can be run again after a kill.

    \b
    Examples:
      kueue-gc store copy backup.db
      kueue-gc store rename-cluster - prod
      kueue-gc store relabel -n vision team=vision
      kueue-gc store forget -n vision
      kueue-gc store prune --config config.yaml
    """
    context.with_resource(ending_at_once())


@store.command(short_help="Copy everything into a file or a PostgreSQL database.")
@common_options
# click's own complaint about a second argument would quote it, and it may hold a password.
@click.argument("targets", metavar="TARGET", nargs=-1, type=FileName())
@click.option("--cluster-name", metavar="NAME", help="Give this name to the copies of records that have none.")
@yes_option
def copy(options: Options, **flags: Any) -> None:
    """Copy the whole store into a SQLite file or a postgresql:// URL, all or nothing. The daemon can run meanwhile.

    \b
    Examples:
      kueue-gc store copy /var/lib/kueue-gc/backup.db --yes
      kueue-gc store copy postgresql://kueue-gc@db.example.com/history --cluster-name prod
    """
    _load("store").copy(options, **flags)


@store.command("rename-cluster", short_help="Move a cluster's records to another name.")
@common_options
@click.argument("old")
@click.argument("new")
@click.option("--rebuilt", is_flag=True, help="Join them although they are two clusters, as NEW is OLD rebuilt.")
@yes_option
def rename_cluster(options: Options, **flags: Any) -> None:
    """Move the records and recorded periods of OLD to NEW, which may be in use. - stands for no name.

    \b
    Examples:
      kueue-gc store rename-cluster - prod
      kueue-gc store rename-cluster prod prod-east
    """
    _load("store").rename_cluster(options, **flags)


@store.command(short_help="Give a label to a namespace's records.")
@common_options
@click.argument("label", metavar="KEY=VALUE")
@click.option("--since", metavar="TIME", help="Only the hours from 2026-03, 2026-03-10, an RFC 3339 time, or 7d ago.")
@click.option("--until", metavar="TIME", help="Only the hours up to this one. A month or a date means its start.")
@click.option("--overwrite", is_flag=True, help="Also change the records that have another value.")
@yes_option
def relabel(options: Options, **flags: Any) -> None:
    """Give a label to those records of one namespace, live or past, that lack it.

    The label stays even if the Namespace's changes. Label the Namespace too, or new jobs will lack it.

    \b
    Examples:
      kueue-gc store relabel -n vision team=vision
      kueue-gc store relabel -n vision team=speech --since 2026-03 --until 2026-04 --overwrite
    """
    _load("store").relabel(options, **flags)


@store.command(short_help="Erase the records of a namespace's past Workloads.")
@common_options
@yes_option
def forget(options: Options, **flags: Any) -> None:
    """Erase the records of one namespace's Workloads that are gone, and their names in other records.

    \b
    Examples:
      kueue-gc store forget -n vision
    """
    _load("store").forget(options, **flags)


@store.command(short_help="Apply a shorter history.keep.")
@common_options
@yes_option
def prune(options: Options, **flags: Any) -> None:
    """Store this cluster's history.keep if it is shorter than the stored one, and erase the records that are past it.

    Until then a shorter history.keep erases nothing.

    \b
    Examples:
      kueue-gc store prune --config config.yaml
    """
    _load("store").prune(options, **flags)


@store.command(short_help="Give this clusterName's history to a rebuilt cluster.")
@common_options
@yes_option
def adopt(options: Options, **flags: Any) -> None:
    """Bind the configured clusterName to the cluster that you are connected to. The records stay.

    A name belongs to the cluster that first recorded under it, and no other may use it.

    \b
    Examples:
      kueue-gc store adopt --config config.yaml --context prod
    """
    _load("store").adopt(options, **flags)


@cli.command(short_help="Stop the daemon's deleting.")
@daemon_options
@daemons_lease_option
@click.option("--for", "seconds", callback=parse_length, metavar="DURATION", help="Resume by itself after this long.")
@reason_option
def pause(options: Options, **flags: Any) -> None:
    """Stop the daemon's deleting, and return once its leader has confirmed. It outlasts restarts and upgrades.

    \b
    Examples:
      kueue-gc pause --reason "checking the new retention"
      kueue-gc pause --for 2h --lease platform/kueue-gc
    """
    _load("brakes").pause(options, **flags)


@cli.command(short_help="End a pause.")
@daemon_options
@daemons_lease_option
@reason_option
def resume(options: Options, **flags: Any) -> None:
    """End a pause. The leader starts a sweep within seconds.

    \b
    Examples:
      kueue-gc resume --reason "the retention is right"
    """
    _load("brakes").resume(options, **flags)


@cli.command(short_help="Let the Workloads go that tripped the breaker.")
@daemon_options
@daemons_lease_option
@yes_option
def approve(options: Options, **flags: Any) -> None:
    """Show what tripped the breaker, and let exactly that go.

    \b
    Examples:
      kueue-gc approve
      kueue-gc approve --yes
    """
    _load("brakes").approve(options, **flags)


@cli.command(short_help="Show who leads, and what holds deletes back.")
@daemon_options
@daemons_lease_option
@output_option("table", "json")
def status(options: Options, **flags: Any) -> None:
    """Show who leads, what holds deletes back, and how the last sweep went. Never writes.

    \b
    Examples:
      kueue-gc status
      kueue-gc status -o json --lease platform/kueue-gc
    """
    _load("brakes").status(options, **flags)


@cli.command()
@common_options
@output_option("table", "json")
@click.option("--notify", is_flag=True, help="Also send the result to Slack, whatever it is.")
@click.option(
    "--all", "every_finding", is_flag=True, help="List every finding and every waiting Workload in the table."
)
@at_option
@dump_option
def audit(options: Options, **flags: Any) -> None:
    """Show which queues are in trouble, and why. Never writes.

    The exit status is 0 for NOMINAL, 3 for ALERT, and 1 for UNKNOWN or a failed post.

    \b
    Examples:
      kueue-gc audit
      kueue-gc audit -o json | jq .degraded_cluster_queues
      kueue-gc audit --config config.yaml --notify
      kueue-gc audit --from-file dump.json --at 2026-01-05T10:00:00Z
    """
    _load("audit").audit(options, **flags)


@cli.command()
@common_options
@output_option("table", "json")
@click.option("--once", is_flag=True, help="Ask only for the permissions that `run --once` needs.")
@click.option("--dry-run/--no-dry-run", default=None, help="Check as if dryRun were so. Nothing is deleted either way.")
@click.option("--standalone", is_flag=True, help="Check for `run --standalone`, which obeys no other daemon.")
def doctor(options: Options, **flags: Any) -> None:
    """Check the connection, the permissions and the config, and print each fix. Changes nothing.

    The exit status is 0 without a problem, 3 with one, and 1 without a connection.

    \b
    Examples:
      kueue-gc doctor --config config.yaml
      kueue-gc doctor --no-dry-run --once -n team-a
    """
    _load("doctor").doctor(options, **flags)


@cli.group()
def config() -> None:
    """Check or show the settings. Needs no cluster."""


@config.command()
@common_options
@output_option("table", "json")
def check(options: Options, **flags: Any) -> None:
    """Validate the file and the environment together."""
    _load("config").check(options, **flags)


@config.command()
@common_options
@output_option("yaml", "json", "table")
def show(options: Options, **flags: Any) -> None:
    """Print the settings in force, with secrets masked."""
    _load("config").show(options, **flags)


@config.command()
def schema() -> None:
    """Print the JSON Schema of the config file."""
    _load("config").schema()


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and flags.

    \b
    Examples:
      eval "$(kueue-gc completion bash)"    in ~/.bashrc
      eval "$(kueue-gc completion zsh)"     in ~/.zshrc, after compinit
      kueue-gc completion fish > ~/.config/fish/completions/kueue-gc.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, PROGRAM, COMPLETE_VARIABLE).source())
