"""`pause`, `resume`, `approve` and `status` work through the daemon's Lease."""

import json
from dataclasses import replace
from typing import Any

import click

from kueue_gc.app.options import Command, Options, ask
from kueue_gc.cluster.lease import LeaseClient
from kueue_gc.console.text import complain, printable
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.remote import RemoteBrakes, find_lease


def _on_the_lease(command: Command) -> Command:
    """Gives the command a `RemoteBrakes` as its first argument."""

    def with_brakes(options: Options, lease: tuple[str, str] | None, **rest: Any) -> None:
        # A config that was just broken must not stand between somebody and the brake.
        settings = (replace(options, config=None) if lease else options).settings()
        client = options.connect(settings).client
        command(RemoteBrakes(LeaseClient(client, *lease) if lease else find_lease(client, settings)), **rest)

    return with_brakes


def _say(line: str) -> None:
    click.echo(printable(line))


def _say_where(brakes: RemoteBrakes) -> None:
    """Whoever pauses or approves in the wrong context must not be left to believe that it was the right one."""
    credentials = brakes.lease.client.credentials
    where = f"the context {credentials.context}" if credentials.context else credentials.server
    complain(f"using the Lease {brakes.lease} in {where}")


def _say_what_still_holds(brakes: RemoteBrakes) -> None:
    for each in brakes.status().holding:
        _say(f"Still held back: {each.detail}.")


@_on_the_lease
def pause(brakes: RemoteBrakes, seconds: float | None, reason: str | None) -> None:
    _say_where(brakes)
    asked, replaced = brakes.pause(seconds, reason)
    if replaced:
        _say(f"This replaces: {replaced.summary}.")
    leader, confirmed = brakes.wait_until_confirmed(asked)
    if confirmed.id != asked.id:
        _say(f"A later pause has replaced this one: {confirmed.summary}.")
    _say(f"Paused until {confirmed.end}. The leader, {leader}, has confirmed that it deletes nothing more.")


@_on_the_lease
def resume(brakes: RemoteBrakes, reason: str | None) -> None:
    _say_where(brakes)
    _say("Resumed." if brakes.resume(reason) else "It was not paused.")
    _say_what_still_holds(brakes)


@_on_the_lease
def approve(brakes: RemoteBrakes, yes: bool) -> None:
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


@_on_the_lease
def status(brakes: RemoteBrakes, output: str) -> None:
    from kueue_gc.console.terminal import open_console, show_table

    found = brakes.status()
    if output == "json":
        click.echo(json.dumps(found.document(), indent=2))
    else:
        show_table(open_console(), ("", ""), found.rows())
