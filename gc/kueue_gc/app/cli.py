"""This declares the `kueue-gc` command and its subcommands."""

import click

from kueue_gc import __version__
from kueue_gc.app.commands.audit import audit
from kueue_gc.app.commands.brakes import approve, pause, resume, status
from kueue_gc.app.commands.completion import completion
from kueue_gc.app.commands.config import config
from kueue_gc.app.commands.doctor import doctor
from kueue_gc.app.commands.explain import explain
from kueue_gc.app.commands.history import history
from kueue_gc.app.commands.report import report
from kueue_gc.app.commands.run import run
from kueue_gc.app.commands.serve import serve
from kueue_gc.app.commands.store import store
from kueue_gc.app.commands.usage import usage


@click.group(
    commands=[
        *(run, serve, report, explain, history, usage, store),
        *(status, pause, resume, approve, audit, doctor, config, completion),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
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
