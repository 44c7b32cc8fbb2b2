"""This declares every setting, with its default. Docstrings become the descriptions in `config schema`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kueue_gc.config import values
from kueue_gc.config.audit import AuditSettings, SlackSettings
from kueue_gc.config.brakes import BrakeSettings
from kueue_gc.config.history import NEEDS_CLUSTER_NAME, HistorySettings, is_postgresql
from kueue_gc.config.retention import OrphanSettings, OwnerKindSettings, RetentionSettings, ScopeSettings
from kueue_gc.config.serve import ServeSettings
from kueue_gc.config.values import Section
from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.core.records import Kind


class PacingSettings(Section):
    batch_size: int = Field(default=500, ge=1)
    """Deletes between two pauses."""
    cooldown: values.Duration = values.written("1s")
    """The pause between batches."""
    max_per_second: float = Field(default=100, ge=0.01)
    """The ceiling on deletes, all workers together, with no opening burst."""
    max_per_sweep: int = Field(default=10000, ge=1)
    """The rest waits for the next sweep."""
    concurrency: int = Field(default=4, ge=1, le=64)
    """Deletes in flight at once."""
    adaptive: bool = True
    """Start gently, and slow down while the API server is strained."""


class ApiSettings(Section):
    timeout: values.PositiveDuration = values.written("30s")
    """For each request. A watch that stays silent for a little longer than this is replaced."""


class MetricsSettings(Section):
    address: values.Address = "127.0.0.1:8080"
    """Serves /metrics, /healthz and /readyz. A change needs a restart."""


class LeaderElectionSettings(Section):
    enabled: bool = False
    """Whether only the holder of a Lease may sweep and audit. A change here needs a restart."""
    namespace: values.ObjectName | None = None
    """The Lease's namespace. Null means the pod's own, or the kubeconfig context's."""
    name: values.ObjectName = "kueue-gc"
    """The Lease's name."""
    lease_duration: values.Duration = values.written("15s")
    """How long a standby waits for a leader that has gone quiet."""

    @model_validator(mode="after")
    def _can_be_renewed(self) -> Self:
        if not 1 <= self.lease_duration <= 3600:
            raise ValueError("leaseDuration must be from 1s to 1h")
        return self


class LogSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], values.AnyCase] = "info"
    """debug, info, warning or error. The workload_deleted record is written at every level."""
    format: Annotated[Literal["auto", "json", "console"], values.AnyCase] = "auto"
    """json or console. auto is console on a terminal."""


class Settings(Section):
    """The configuration of kueue-gc."""

    dry_run: bool = True
    """Nothing is deleted until this is false."""
    cluster_name: str | None = None
    """Shown in reports and alerts, and recorded in history."""
    schedule: values.Schedule = "5m"
    """When to sweep: a duration, or a cron line as in a CronJob."""
    time_zone: values.TimeZone = "UTC"
    """For cron lines, and for the days and months of usage."""
    scope: ScopeSettings = ScopeSettings()
    retention: RetentionSettings = RetentionSettings()
    orphans: OrphanSettings = OrphanSettings()
    owner_kinds: tuple[OwnerKindSettings, ...] = ()
    """More kinds of owner, and when each is done. An entry for a built-in kind replaces its rule."""
    history: HistorySettings = HistorySettings()
    brakes: BrakeSettings = BrakeSettings()
    pacing: PacingSettings = PacingSettings()
    api: ApiSettings = ApiSettings()
    audit: AuditSettings = AuditSettings()
    slack: SlackSettings = SlackSettings()
    metrics: MetricsSettings = MetricsSettings()
    serve: ServeSettings = ServeSettings()
    leader_election: LeaderElectionSettings = LeaderElectionSettings()
    log: LogSettings = LogSettings()

    @model_validator(mode="after")
    def _names_its_cluster_in_a_shared_store(self) -> Self:
        if self.history.url and is_postgresql(self.history.read_url()) and not self.cluster_name:
            raise ValueError(NEEDS_CLUSTER_NAME)
        return self

    @model_validator(mode="after")
    def _agrees_on_kinds(self) -> Self:
        taught = [Kind(each.group, each.kind) for each in self.owner_kinds]
        for kind in taught:
            if taught.count(kind) > 1:
                raise ValueError(f"ownerKinds has {kind} twice; drop one")
        # A rule that can match nothing protects nothing.
        names = list(dict.fromkeys(kind.name for kind in (*BUILT_IN, *taught)))
        known = {*names, *map(str, (*BUILT_IN, *taught))}
        for index, rule in enumerate(self.retention.rules):
            for name in set(rule.match.owner_kinds) - known:
                advice = "a CronJob's Workloads are its Jobs'" if name == "CronJob" else "add it to ownerKinds"
                raise ValueError(
                    f"retention.rules[{index}].match.ownerKinds: {name} is not one of {', '.join(names)}; {advice}"
                )
        return self
