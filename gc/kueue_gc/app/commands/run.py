import click

from kueue_gc.app.options import Options, common_options, lease_option, output_option


@click.command()
@common_options
@click.option("--once", is_flag=True, help="Sweep once, print the report and exit.")
@click.option("--dry-run/--no-dry-run", default=None, help="Override dryRun, which is true unless you set it.")
@output_option("table", "json")
@click.option("--all", "every_row", is_flag=True, help="With --once, list every Workload in the table.")
@click.option("--approve", is_flag=True, help="With --once, let this sweep past the breaker.")
@click.option("--without-history", is_flag=True, help="Delete although the daemon's history will not record it.")
@lease_option("Obey only the daemon with this Lease. By default, every daemon that is found.")
@click.option("--standalone", is_flag=True, help="Obey no other daemon. This ignores their holds and pauses.")
def run(
    options: Options,
    once: bool,
    dry_run: bool | None,
    output: str,
    every_row: bool,
    approve: bool,
    without_history: bool,
    lease: tuple[str, str] | None,
    standalone: bool,
) -> None:
    """Sweep and audit on schedule, and serve /metrics.

    \b
    Examples:
      kueue-gc run --config config.yaml
      kueue-gc run --once --no-dry-run -n team-a
      kueue-gc run --once --no-dry-run -o json > swept.json 2> deleted.log
    """
    from kueue_gc.app.exits import exit_on_signals, on_signals

    # This comes before the slow imports, because process 1 ignores a signal that it has no handler for.
    exit_on_signals()
    if approve and not once:
        raise click.UsageError("--approve needs --once; for a daemon, run `kueue-gc approve`")
    if standalone and lease:
        raise click.UsageError("--standalone obeys no daemon, and --lease names one to obey; drop one")
    from kueue_gc.sweep.assembly import RunFlags

    run_flags = RunFlags(options.namespaces, lease, approve, without_history, standalone)
    flags = {} if dry_run is None else {"dryRun": dry_run}
    if once:
        from kueue_gc.app.once import run_once

        run_once(options, options.settings(flags), output, every_row, run_flags)
    else:
        from kueue_gc.daemon.daemon import Daemon

        daemon = Daemon(options.config, flags, run_flags)
        daemon.connect(options.kubeconfig, options.context)
        received: list[int] = []
        # The handler does no more than this, because it can interrupt the holder of any lock.
        on_signals(received.append)
        daemon.run(until=lambda: bool(received))
