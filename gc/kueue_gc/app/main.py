"""The entry point runs a command, and turns expected failures into plain lines and exit statuses."""

import errno
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import click

from kueue_gc.app.cli import COMPLETE_VARIABLE, PROGRAM, cli
from kueue_gc.app.exits import ExitStatus
from kueue_gc.console.text import complain
from kueue_gc.core.errors import ConfigError, OperationError

_PIPE_CLOSED = 128 + signal.SIGPIPE  # A shell shows this status for any other program in front of `| head`.


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            status = _run()
        finally:
            sys.stdout.flush()  # Flushing here lets a failure to write be caught below.
    except (OSError, SystemExit) as error:
        # rich answers a closed pipe with an exit of its own.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            status = _PIPE_CLOSED
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            status = _fail(ExitStatus.FAILED, f"cannot write the output: {error.strerror}")
        else:
            raise
        _abandon(sys.stdout)
    try:
        sys.stderr.flush()
    except OSError:
        _abandon(sys.stderr)
    sys.exit(status)


def _abandon(stream: TextIO) -> None:
    """Discards what the stream holds, or Python would try to write it at exit and end with a status of its own."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run() -> int:
    name = f"kubectl {PROGRAM}" if Path(sys.argv[0]).name.startswith("kubectl-") else PROGRAM
    try:
        if os.environ.get(COMPLETE_VARIABLE):
            cli.main(prog_name=name, complete_var=COMPLETE_VARIABLE)
        # This avoids cli.main, which gives Ctrl-C and a closed pipe the status of a failure.
        with cli.make_context(name, sys.argv[1:]) as context:
            cli.invoke(context)
        return ExitStatus.FINE
    except click.exceptions.Exit as error:
        return error.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except KeyboardInterrupt:
        return ExitStatus.INTERRUPTED
    except ConfigError as error:
        return _fail(ExitStatus.BAD_INPUT, *str(error).splitlines())
    except OperationError as error:
        return _fail(ExitStatus.FAILED, str(error))


def _fail(status: ExitStatus, *lines: str) -> ExitStatus:
    with suppress(OSError):  # It may be stderr itself that failed.
        for line in lines:
            complain(line)
    return status
