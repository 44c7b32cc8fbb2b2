"""This declares every setting, with its default. Docstrings become the descriptions in `config schema`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from kueue_gc.config import values
from kueue_gc.config.audit import AuditSettings, SlackSettings
from kueue_gc.config.history import NEEDS_CLUSTER_NAME, HistorySettings, is_postgresql
from kueue_gc.config.retention import OrphanSettings, OwnerKindSettings, RetentionSettings, ScopeSettings
from kueue_gc.config.schedule import Cron, parse_schedule
from kueue_gc.config.values import Section
from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.core.records import Kind


class ServeSettings(Section):
    address: values.Address = "127.0.0.1:8443"
    """Where `kueue-gc serve` answers the API server, over HTTPS. A change here needs a restart."""
    cert_file: values.Text | None = None
    """Its certificate, which is read again when it changes. Without one, it makes its own at start."""
    key_file: values.Text | None = None
    """That certificate's key."""

    @model_validator(mode="after")
    def _has_both_files(self) -> Self:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("certFile and keyFile go together; set both, or neither")
        return self


_LONGEST_WINDOW = 366 * 86400


def parse_opening(text: str) -> Cron:
    cron = parse_schedule(text)
    if not isinstance(cron, Cron):
        raise ValueError(f'{text[:80]!r} names no time of day; write a cron line, such as "0 1 * * *"')
    return cron


def _opening(text: str) -> str:
    parse_opening(text)
    return text


class WindowSettings(Section):
    schedule: Annotated[str, AfterValidator(_opening)]
    """When it opens: a cron line, in timeZone."""
    duration: values.Duration
    """How long it stays open, in elapsed time."""

    @model_validator(mode="after")
    def _lasts(self) -> Self:
        if not 1 <= self.duration <= _LONGEST_WINDOW:
            raise ValueError("duration must be from 1s to 366d")
        return self


class BrakeSettings(Section):
    windows: tuple[WindowSettings, ...] = ()
    """Nothing is deleted outside these. Empty means always."""
    max_due: values.Count | None = None
    """The breaker trips when more than this many unapproved Workloads are due at once. Null is off."""
    max_due_percent: float | None = Field(default=None, ge=0, lt=100)
    """If set, they must also be more than this share of the Workloads in scope."""

    @model_validator(mode="after")
    def _has_a_count(self) -> Self:
        if self.max_due_percent is not None and self.max_due is None:
            raise ValueError("maxDuePercent alone would trip on a nearly empty cluster; set maxDue too")
        return self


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
