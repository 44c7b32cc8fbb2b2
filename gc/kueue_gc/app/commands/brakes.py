"""`pause`, `resume`, `approve` and `status` work through the daemon's Lease."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from kueue_gc.app.options import Command, Options, ask, daemon_options, lease_option, output_option, yes_option
from kueue_gc.core.errors import OperationError

if TYPE_CHECKING:
    from kueue_gc.sweep.brakes.remote import RemoteBrakes

_LONGEST_REASON = 500


def _on_the_lease(command: Command) -> Command:
    """Gives the command a `RemoteBrakes` as its first argument."""

    @daemon_options
    @lease_option("The daemon's Lease. By default the config's, or kueue-gc/kueue-gc, or the only daemon's.")
    @functools.wraps(command)
    def with_brakes(options: Options, lease: tuple[str, str] | None, **rest: Any) -> None:
        from kueue_gc.cluster.lease import LeaseClient
        from kueue_gc.sweep.brakes.remote import RemoteBrakes, find_lease

        # A config that was just broken must not stand between somebody and the brake.
        settings = (replace(options, config=None) if lease else options).settings()
        client = options.connect(settings).client
        command(RemoteBrakes(LeaseClient(client, *lease) if lease else find_lease(client, settings)), **rest)

    return with_brakes


def _parse_length(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    from kueue_gc.core.durations import parse_duration

    try:
        seconds = None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds is not None and seconds < 1:
        raise click.BadParameter("must be 1s or more; leave it out to pause until `kueue-gc resume`")
    return seconds


def _check_reason(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    from kueue_gc.console.text import printable

    if text and len(text) > _LONGEST_REASON:
        raise click.BadParameter(f"is over {_LONGEST_REASON} characters")
    return printable(text) if text else None


_reason_option = click.option("--reason", callback=_check_reason, help="Why, for `status` and the daemon's log.")


def _say(line: str) -> None:
    from kueue_gc.console.text import printable

    click.echo(printable(line))


def _say_where(brakes: "RemoteBrakes") -> None:
    """Whoever pauses or approves in the wrong context must not be left to believe that it was the right one."""
    from kueue_gc.console.text import complain

    credentials = brakes.lease.client.credentials
    where = f"the context {credentials.context}" if credentials.context else credentials.server
    complain(f"using the Lease {brakes.lease} in {where}")


def _say_what_still_holds(brakes: "RemoteBrakes") -> None:
    for each in brakes.status().holding:
        _say(f"Still held back: {each.detail}.")


@click.command(short_help="Stop the daemon's deleting.")
@_on_the_lease
@click.option("--for", "seconds", callback=_parse_length, metavar="DURATION", help="Resume by itself after this long.")
@_reason_option
def pause(brakes: "RemoteBrakes", seconds: float | None, reason: str | None) -> None:
    """Stop the daemon's deleting, and return once its leader has confirmed. It outlasts restarts and upgrades.

    \b
    Examples:
      kueue-gc pause --reason "checking the new retention"
      kueue-gc pause --for 2h --lease platform/kueue-gc
    """
    _say_where(brakes)
    asked, replaced = brakes.pause(seconds, reason)
    if replaced:
        _say(f"This replaces: {replaced.summary}.")
    leader, confirmed = brakes.wait_until_confirmed(asked)
    if confirmed.id != asked.id:
        _say(f"A later pause has replaced this one: {confirmed.summary}.")
    _say(f"Paused until {confirmed.end}. The leader, {leader}, has confirmed that it deletes nothing more.")


@click.command(short_help="End a pause.")
@_on_the_lease
@_reason_option
def resume(brakes: "RemoteBrakes", reason: str | None) -> None:
    """End a pause. The leader starts a sweep within seconds.

    \b
    Examples:
      kueue-gc resume --reason "the retention is right"
    """
    _say_where(brakes)
    _say("Resumed." if brakes.resume(reason) else "It was not paused.")
    _say_what_still_holds(brakes)


@click.command(short_help="Let the Workloads go that tripped the breaker.")
@_on_the_lease
@yes_option
def approve(brakes: "RemoteBrakes", yes: bool) -> None:
    """Show what tripped the breaker, and let exactly that go.

    \b
    Examples:
      kueue-gc approve
      kueue-gc approve --yes
    """
    from kueue_gc.core.durations import format_time

    _say_where(brakes)
    found = brakes.status()
    if found.lease.unreadable:
        raise OperationError(found.lease.unreadable.detail)
    if not (trip := found.trip):
        _say("The breaker has not tripped, so there is nothing to approve.")
        if found.lease.status and found.lease.status.dry_run:
            _say("A dry run only says that it would trip. Arm it first, and approve once it has.")
        return
    _say(f"The breaker of {found.lease} has tripped, under the policy {trip.policy}.")
    _say(f"As of {format_time(trip.at.timestamp())}, {trip.summary}.")
    if not yes:
        ask(f"Delete these {trip.count:,} Workloads?", otherwise="nothing was approved")
    if brakes.approve(trip):
        _say(f"Approved: up to {trip.count:,} Workloads that were due by then may go.")
    else:
        _say("That trip has been approved meanwhile, and a second approval adds nothing.")
    _say_what_still_holds(brakes)


@click.command(short_help="Show who leads, and what holds deletes back.")
@_on_the_lease
@output_option("table", "json")
def status(brakes: "RemoteBrakes", output: str) -> None:
    """Show who leads, what holds deletes back, and how the last sweep went. Never writes.

    \b
    Examples:
      kueue-gc status
      kueue-gc status -o json --lease platform/kueue-gc
    """
    import json

    from kueue_gc.console.terminal import open_console, show_table

    found = brakes.status()
    if output == "json":
        click.echo(json.dumps(found.document(), indent=2))
    else:
        show_table(open_console(), ("", ""), found.rows())
