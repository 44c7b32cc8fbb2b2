"""The entry point: runs a command, and turns expected failures into plain lines and exit statuses."""

import sys

import click

from kueue_gc.app.cli import cli
from kueue_gc.app.status import Status
from kueue_gc.cluster.errors import ClusterError
from kueue_gc.config.errors import ConfigError
from kueue_gc.observe.text import printable


def main() -> None:
    try:
        cli()
    except (ConfigError, ClusterError) as error:
        lines = str(error).splitlines() if isinstance(error, ConfigError) else [str(error)]
        for line in lines:
            click.echo(f"kueue-gc: {printable(line)}", err=True)
        sys.exit(Status.BAD_INPUT if isinstance(error, ConfigError) else Status.FAILED)
