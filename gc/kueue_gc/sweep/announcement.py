"""This module tells Slack once that the breaker has tripped, and once that it has cleared."""

import threading
from collections.abc import Callable

import structlog
from msgspec.structs import replace

from kueue_gc.config.settings import Settings
from kueue_gc.slack.webhook import Slack, SlackError, as_code
from kueue_gc.sweep.assembly import Assembly
from kueue_gc.sweep.brakes.breaker import Moment

log = structlog.get_logger()


def announce_breaker(
    assembly: Assembly,
    settings: Settings,
    cluster: str | None,
    stop: threading.Event,
    on_attempt: Callable[[bool], None] = lambda succeeded: None,
) -> None:
    """Posts what is new. What was posted is part of the breaker's state, so a new leader does not repeat it."""
    if not (webhook := settings.slack.webhook_for(None)):
        return
    slack, memory = Slack(webhook, on_attempt), assembly.breaker
    subject = f"kueue-gc on {as_code(cluster)}" if cluster else "kueue-gc"
    approve = "kueue-gc approve" if settings.leader_election.enabled else "kueue-gc run --once --approve"

    def post(text: str, posted: Moment | None) -> None:
        slack.post(text, stop)
        memory.change(lambda state: replace(state, posted=posted))
        if assembly.elector:
            assembly.elector.read_soon()
        log.info("notification_sent", about={"breaker": ["tripped" if posted else "cleared"]})

    trip, posted = memory.state.trip, memory.state.posted
    try:
        if posted and (trip is None or trip.since != posted):
            post(f":white_check_mark: *The breaker of {subject} has cleared.*", None)
        if trip and trip.since != posted:
            lines = (
                f":octagonal_sign: *The breaker of {subject} has tripped*, and nothing is being deleted.",
                as_code(trip.summary),
                f"See them with `kueue-gc report`. Take the change back, or let them go with `{approve}`.",
            )
            post("\n".join(lines), trip.since)
    except SlackError as error:
        if not stop.is_set():
            log.error("notification_failed", error=str(error), note="it is tried again after the next sweep")
