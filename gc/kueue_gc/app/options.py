"""Declares the flags that commands share, and asks the question that --yes skips."""

import functools
import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from kueue_gc.console.text import printable
from kueue_gc.core.durations import parse_duration, parse_time
from kueue_gc.core.errors import ConfigError, OperationError

if TYPE_CHECKING:
    from kueue_gc.api.lists import OnPage
    from kueue_gc.cluster.connection import Cluster
    from kueue_gc.config.settings import Settings
    from kueue_gc.config.source import ConfigSource

Command = Callable[..., None]

OUTCOMES = "waiting, running, stopped, succeeded, failed, cancelled, replaced or unknown"
_LONGEST_REASON = 500


class _Named(click.ParamType):  # type: ignore[type-arg]  # click 8.2 takes no type argument
    """An unset shell variable gives an empty flag, which must not fall back to "all" or "the default"."""

    name = "text"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not value.strip():
            self.fail("is empty", param, ctx)
        return value


class FileName(_Named):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


@dataclass(frozen=True)
class Options:
    config: "ConfigSource | None" = None
    kubeconfig: Path | None = None
    context: str | None = None
    namespaces: tuple[str, ...] = ()

    def settings(self, flags: Mapping[str, Any] | None = None) -> "Settings":
        from kueue_gc.console.logs import configure_logs

        settings = self.load(flags)
        configure_logs(settings.log)
        return settings

    def load(self, flags: Mapping[str, Any] | None = None) -> "Settings":
        """Loads the settings for a command that logs nothing, and so need not wait for the logging library."""
        from kueue_gc.config.load import load_settings

        return load_settings(self.config, os.environ, flags)

    def connect(self, settings: "Settings", on_page: "OnPage | None" = None) -> "Cluster":
        from kueue_gc.cluster.connection import connect

        return connect(self.kubeconfig, self.context, settings.api.timeout, on_page)


def common_options(command: Command) -> Command:
    """Gives the command an `Options` as its first argument."""
    return _with_options(command, offers_namespace=True)


def daemon_options(command: Command) -> Command:
    """The same for a command that acts on a whole daemon. It refuses -n, which a kubectl user may well try."""
    return _with_options(command, offers_namespace=False)


def _refuse_namespace(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    if names and not context.resilient_parsing:
        raise ConfigError("--namespace: this acts on a whole daemon; name its Lease with --lease NAMESPACE/NAME")
    return names


def _with_options(command: Command, offers_namespace: bool) -> Command:
    @click.option(
        "--config",
        type=FileName(),
        envvar="KUEUE_GC_CONFIG",
        metavar="CONFIG",
        help="The config: FILE, helm:FILE or configmap:NAMESPACE/NAME.",
    )
    @click.option("--kubeconfig", type=FileName(), metavar="FILE", help="As for kubectl.")
    @click.option("--context", type=_Named(), metavar="NAME", help="As for kubectl.")
    @click.option(
        "-n",
        "--namespace",
        multiple=True,
        metavar="NAME",
        help="Narrow the scope to this. Can be repeated.",
        hidden=not offers_namespace,
        callback=None if offers_namespace else _refuse_namespace,
    )
    @functools.wraps(command)
    def with_options(
        config: str | None,
        kubeconfig: str | None,
        context: str | None,
        namespace: tuple[str, ...],
        **rest: Any,
    ) -> None:
        from kueue_gc.app.config_names import config_source
        from kueue_gc.config.values import check_namespace_pattern

        # click takes an empty variable for an unset one.
        if config is None and os.environ.get("KUEUE_GC_CONFIG") == "":
            raise ConfigError("KUEUE_GC_CONFIG: is empty; unset it, or name the config file")
        for name in namespace:
            try:
                check_namespace_pattern(name)
            except ValueError as error:
                raise ConfigError(f"--namespace: {error}") from None
        path = Path(kubeconfig).expanduser() if kubeconfig else None
        command(Options(config_source(config, path, context) if config else None, path, context, namespace), **rest)

    return with_options


def output_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "-o",
        "--output",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="The format.",
    )


def _parse_lease(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, str] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-a-z0-9.]*)", text)):
        raise click.BadParameter(f"{text!r}; write it like kueue-gc/kueue-gc")
    return match[1], match[2]


def _parse_at(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return time.time() + parse_duration(text[1:]) if text.startswith("+") else parse_time(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r}; write it like 2026-01-05T10:00:00Z, or +7d") from None


at_option = click.option(
    "--at", callback=_parse_at, metavar="TIME", help="Plan as of an RFC 3339 time, or of +7d from now."
)
dump_option = click.option(
    "--from-file",
    "dumps",
    type=FileName(),
    multiple=True,
    metavar="FILE",
    help="Plan from saved `kubectl get -o json` or `-o yaml` output, with no cluster. Can be repeated; - is stdin.",
)


def lease_option(help: str) -> Callable[[Command], Command]:
    return click.option("--lease", callback=_parse_lease, metavar="NAMESPACE/NAME", help=help)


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


daemons_lease_option = lease_option(
    "The daemon's Lease. By default the config's, or kueue-gc/kueue-gc, or the only daemon's."
)


def parse_length(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        seconds = None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds is not None and seconds < 1:
        raise click.BadParameter("must be 1s or more; leave it out to pause until `kueue-gc resume`")
    return seconds


def _check_reason(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text and len(text) > _LONGEST_REASON:
        raise click.BadParameter(f"is over {_LONGEST_REASON} characters")
    return printable(text) if text else None


reason_option = click.option("--reason", callback=_check_reason, help="Why, for `status` and the daemon's log.")


def complete_verdict(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from kueue_gc.core.decision import Action, Reason

    return [each.value for each in (Action if parameter.name == "actions" else Reason) if each.startswith(typed)]


def filter_options(command: Command) -> Command:
    """Gives the command keyword arguments for `parse_query`."""
    options = (
        click.option(
            "--since",
            metavar="TIME",
            help="From 2026-03, 2026-03-10, '2026-03-10 14:00', an RFC 3339 time, or an age such as 7d.",
        ),
        click.option("--until", metavar="TIME", help="Up to this one. A month or a date means its start."),
        click.option("--queue", multiple=True, metavar="NAME", help="Only this LocalQueue or ClusterQueue."),
        click.option("--outcome", multiple=True, metavar="WORD", help=f"Only {OUTCOMES}."),
        click.option("-l", "--selector", multiple=True, metavar="SELECTOR", help="On the labels that history records."),
        click.option("--cluster", multiple=True, metavar="NAME", help="Only these clusterNames, in a shared store."),
    )
    for option in reversed(options):
        command = option(command)
    return command
