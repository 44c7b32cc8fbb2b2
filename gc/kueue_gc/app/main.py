"""The entry point: runs a command, and turns expected failures into plain lines and exit statuses."""

import errno
import io
import os
import signal
import sys
from pathlib import Path

import click

from kueue_gc.app.cli import cli
from kueue_gc.app.commands.completion import COMPLETE_VARIABLE, PROGRAM, completion
from kueue_gc.app.status import Status
from kueue_gc.cluster.errors import ClusterError
from kueue_gc.config.errors import ConfigError
from kueue_gc.observe.text import printable

_PIPE_CLOSED = 128 + signal.SIGPIPE  # what a shell shows for any other program in front of `| head`


def main() -> None:
    cli.add_command(completion)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            status = _run()
        finally:
            sys.stdout.flush()  # now, while a failure can still be caught
    except (OSError, SystemExit) as error:
        # click and rich each answer a closed pipe with an exit of their own.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            status = _PIPE_CLOSED
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            status = _fail(Status.FAILED, f"cannot write the output: {error.strerror}")
        else:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it ends
    sys.exit(status)


def _run() -> int:
    name = f"kubectl {PROGRAM}" if Path(sys.argv[0]).name.startswith("kubectl-") else PROGRAM
    try:
        return cli.main(prog_name=name, complete_var=COMPLETE_VARIABLE, standalone_mode=False) or Status.FINE
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return Status.INTERRUPTED
    except ConfigError as error:
        return _fail(Status.BAD_INPUT, *str(error).splitlines())
    except ClusterError as error:
        return _fail(Status.FAILED, str(error))


def _fail(status: Status, *lines: str) -> Status:
    for line in lines:
        click.echo(f"{PROGRAM}: {printable(line)}", err=True)
    return status
