import click

from kueue_gc.app.exits import on_signals
from kueue_gc.app.options import Options
from kueue_gc.sweep.assembly import RunFlags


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
    if approve and not once:
        raise click.UsageError("--approve needs --once; for a daemon, run `kueue-gc approve`")
    if standalone and lease:
        raise click.UsageError("--standalone obeys no daemon, and --lease names one to obey; drop one")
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
