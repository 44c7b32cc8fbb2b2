"""Joins a piece of advice to its command, unless whoever reads it may not run that command."""

from collections.abc import Callable
from typing import NamedTuple

from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.rules.findings import kueue_gc


class Right(NamedTuple):
    verb: str
    resource: str  # This is the plural, as RBAC spells it: `pods` or `pods/log`.
    group: str = ""
    namespace: str = ""
    name: str = ""


class Command(NamedTuple):
    text: str
    needs: tuple[Right, ...] = ()


HasRight = Callable[[Right], bool]


def has_every_right(right: Right) -> bool:
    return True


def with_command(words: str, command: Command, workload: Workload, has_right: HasRight) -> str:
    return f"{words}: {command.text}" if all(map(has_right, command.needs)) else ask_an_admin(words, workload)


def ask_an_admin(words: str, workload: Workload) -> str:
    return f"{words}. To learn more, ask an admin to run: {kueue_gc('explain', workload.key)}"
