"""A command that changes something asks first, unless it is given --yes."""

import sys

import click

from kueue_gc.core.errors import OperationError

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


def ask(question: str, otherwise: str) -> None:
    """Raises OperationError with `otherwise` unless the answer is yes. The end of the input counts as no."""
    if not _agrees(question):
        is_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        raise OperationError(otherwise + ("" if is_a_terminal else "; --yes skips the question"))


def _agrees(question: str) -> bool:
    try:
        return sys.stdin is not None and click.confirm(question)
    except click.Abort as error:
        click.echo()
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        return False
