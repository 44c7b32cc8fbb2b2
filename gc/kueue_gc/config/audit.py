"""These are the settings of the audit and its Slack messages."""

from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from kueue_gc.config import values
from kueue_gc.config.values import Section
from kueue_gc.core.selectors import matches_any

_Percent = Annotated[float, Field(gt=0)]


class AuditOverride(Section):
    cluster_queues: Annotated[values.Queues, Field(min_length=1)]
    """Names or globs."""
    max_pending_workloads: values.Count | None = None
    """Replaces audit.maxPendingWorkloads for these queues."""
    max_admission_wait: values.Duration | None = None
    """Replaces audit.maxAdmissionWait."""
    alert_on_quota_exhaustion: bool | None = None
    """Replaces audit.alertOnQuotaExhaustion."""
    quota_exhaustion_percent: _Percent | None = None
    """Replaces audit.quotaExhaustionPercent."""
    quota_needs_pending: bool | None = None
    """Replaces audit.quotaNeedsPending."""


class AuditSettings(Section):
    enabled: bool = True
    """Whether the daemon audits."""
    schedule: values.Schedule = "*/15 * * * *"
    """A duration or a cron line."""
    cluster_queues: values.Queues = ()
    """Names or globs. Empty means all."""
    max_pending_workloads: values.Count = 50
    """More pending Workloads than this is a breach."""
    max_admission_wait: values.Duration = values.written("600s")
    """A longer wait than this is a breach."""
    alert_on_quota_exhaustion: bool = True
    """Whether full quota is a breach."""
    quota_exhaustion_percent: _Percent = 98
    """From this share of its quota reserved, a queue is full."""
    quota_needs_pending: bool = False
    """Whether full quota is a breach only while a Workload waits for quota."""
    overrides: tuple[AuditOverride, ...] = ()
    """Other thresholds for some queues. The first match wins."""
    for_: values.Duration = Field(default=values.written("0s"), alias="for")
    """How long a breach must last before the daemon posts it."""
    clear_after: values.Duration = values.written("0s")
    """How long a problem that was posted must stay away before it counts as gone."""
    stuck_after: values.Duration = values.written("15m")
    """How long a Workload must stand still to be a finding."""
    max_check_retries: values.Count = 10
    """More retries of an admission check than this is flapping."""
    max_preemptions: values.Count = 20
    """More preemptions of one Workload than this is a loop."""
    kueue_namespace: values.ObjectName = "kueue-system"
    """Where Kueue's leader Lease is."""
    metrics_url: values.Url | None = None
    """Kueue's metrics endpoint, as an extra source."""
    metrics_token_file: values.Text | None = None
    """A file with the bearer token for it. Needs https."""
    metrics_ca_file: values.Text | None = None
    """The certificate authority to trust for it."""
    metrics_insecure_skip_verify: bool = False
    """Trust any certificate there. Kueue's default one names only localhost, so no CA file can verify it."""

    @model_validator(mode="after")
    def _keeps_the_token_private(self) -> Self:
        if self.metrics_token_file and self.metrics_url and not self.metrics_url.lower().startswith("https:"):
            raise ValueError("metricsTokenFile is never sent over plain HTTP; use an https:// metricsUrl, or drop it")
        return self

    @model_validator(mode="after")
    def _verifies_or_not(self) -> Self:
        if self.metrics_ca_file and self.metrics_insecure_skip_verify:
            raise ValueError("metricsCaFile and metricsInsecureSkipVerify are both set; drop one")
        return self


@dataclass(frozen=True)
class Webhook:
    """A webhook is where a message goes. Two routes to the same place are equal."""

    url: SecretStr | None
    url_file: str | None
    channel: str | None
    setting: str = field(compare=False)  # Errors quote this key, which names the webhook's file.


class SlackRoute(Section):
    cluster_queues: Annotated[values.Queues, Field(min_length=1)]
    """Names or globs."""
    webhook_url_file: values.Text
    """A file that holds the incoming webhook for these queues, read afresh for each post."""
    channel: values.Text | None = None
    """Only legacy webhooks honour it."""


class SlackSettings(Section):
    webhook_url: values.SecretUrl | None = None
    """An incoming webhook. It is a secret, and is never shown or logged."""
    webhook_url_file: values.Text | None = None
    """A file that holds it instead, read afresh for each post."""
    channel: values.Text | None = "#batch-job-alerts"
    """Only legacy webhooks honour it."""
    repeat_after: values.TimeToLive = values.written("4h")
    """When to post again about a queue that is still in breach, or never."""
    routes: tuple[SlackRoute, ...] = ()
    """Other webhooks for some ClusterQueues. The first match wins; the rest goes to the webhook above."""

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if self.webhook_url and self.webhook_url_file:
            raise ValueError("webhookUrl and webhookUrlFile are both set; drop one")
        return self

    @property
    def configured(self) -> bool:
        return bool(self.webhooks)

    @property
    def webhooks(self) -> list[Webhook]:
        """Gives each webhook once, the default first."""
        default = self.webhook_for(None)
        return list(dict.fromkeys([*([default] if default else []), *map(self._routed, range(len(self.routes)))]))

    def webhook_for(self, cluster_queue: str | None) -> Webhook | None:
        """Gives the queue's webhook. What concerns no queue goes to the default one, which may be unset."""
        for index, route in enumerate(self.routes):
            if cluster_queue and matches_any(cluster_queue, route.cluster_queues):
                return self._routed(index)
        if self.webhook_url or self.webhook_url_file:
            return Webhook(self.webhook_url, self.webhook_url_file, self.channel, "slack.webhookUrlFile")
        return None

    def _routed(self, index: int) -> Webhook:
        route = self.routes[index]
        return Webhook(None, route.webhook_url_file, route.channel, f"slack.routes[{index}].webhookUrlFile")
