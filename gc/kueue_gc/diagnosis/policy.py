"""Translates the audit's settings into the policy that its rules read."""

from kueue_gc.config.audit import AuditOverride, AuditSettings
from kueue_gc.diagnosis.rules.queue_checks import AuditPolicy, Thresholds


def to_audit_policy(settings: AuditSettings) -> AuditPolicy:
    return AuditPolicy(
        cluster_queues=settings.cluster_queues,
        default=_thresholds(settings),
        overrides=tuple((each.cluster_queues, _thresholds(_overridden(settings, each))) for each in settings.overrides),
        stuck_after=settings.stuck_after,
        max_check_retries=settings.max_check_retries,
        kueue_namespace=settings.kueue_namespace,
    )


def _overridden(settings: AuditSettings, override: AuditOverride) -> AuditSettings:
    return settings.model_copy(update={name: value for name, value in override if value is not None})


def _thresholds(settings: AuditSettings) -> Thresholds:
    percent = settings.quota_exhaustion_percent if settings.alert_on_quota_exhaustion else None
    return Thresholds(
        settings.max_pending_workloads, settings.max_admission_wait, percent, settings.quota_needs_pending
    )
