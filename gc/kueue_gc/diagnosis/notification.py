"""Carries out `audit --notify`, which sends each webhook its share of one audit, whatever the status."""

import threading
from dataclasses import replace

from kueue_gc.config.audit import SlackSettings, Webhook
from kueue_gc.diagnosis.rules.audit import Audit
from kueue_gc.diagnosis.slack_messages import audit_messages
from kueue_gc.slack.webhook import Slack, SlackError


def post_audit(audit: Audit, cluster: str | None, settings: SlackSettings) -> list[str]:
    """Returns an error for each webhook that failed. A webhook with no queue gets a message too, to show it works."""
    errors = []
    for webhook in settings.webhooks:
        slack = Slack(webhook)
        try:
            for text in audit_messages(_share_of(webhook, audit, settings), cluster):
                slack.post(text, threading.Event())
        except SlackError as error:
            errors.append(str(error))
    return errors


def _share_of(webhook: Webhook, audit: Audit, settings: SlackSettings) -> Audit:
    routed = {queue.name: settings.webhook_for(queue.name) for queue in audit.queues}
    default = settings.webhook_for(None)
    return replace(
        audit,
        queues=tuple(queue for queue in audit.queues if routed[queue.name] == webhook),
        findings=tuple(each for each in audit.findings if routed.get(each.cluster_queue or "", default) == webhook),
    )
