"""Scrapes Kueue's own metrics, which say how many Workloads each queue admitted, and after what wait."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from kueue_gc.api.http import WebError, request
from kueue_gc.config.audit import AuditSettings
from kueue_gc.config.secret_file import read_secret
from kueue_gc.core.errors import ConfigError
from kueue_gc.diagnosis.rules.snapshot import Admissions

FOLLOWER_ANSWERED = "a replica of Kueue that is not admitting answered the scrape, so it gave no admission figures"
_ADMITTED = "kueue_admitted_workloads_total"
# The histogram's buckets and count are numbers of Workloads. Only its sum is in seconds.
_WAIT_SUM = "kueue_admission_wait_time_seconds_sum"
_WAIT_COUNT = "kueue_admission_wait_time_seconds_count"
_WANTED = tuple(f"{name}{{".encode() for name in (_ADMITTED, _WAIT_SUM, _WAIT_COUNT))
# Only the replica that admits has these. Kueue's older versions do not label a replica's role.
_SCHEDULED = (*_WANTED, b"kueue_admission_attempts_total{")
_FOLLOWER = b'replica_role="follower"'
_ADMITS = re.compile(rb'[{,]replica_role="(leader|standalone)"')
_LONGEST_LINE = 1 << 20
_HINTS = {
    401: "set audit.metricsTokenFile to a file with a valid token",
    403: "bind the token's account to the ClusterRole kueue-metrics-reader",
}

Series = tuple[str, frozenset[tuple[str, str]]]  # A series is a name and its labels.
Scrape = Mapping[str, Mapping[Series, float]]  # The outer key is a ClusterQueue's name.


def scrape(settings: AuditSettings, timeout: float) -> Scrape | None:
    """Returns None if a follower answered, since a follower counts no admissions. A failure raises WebError."""
    assert settings.metrics_url
    parts = urlsplit(settings.metrics_url)
    path = parts.path.rstrip("/")
    url = parts._replace(path=path if path.endswith("/metrics") else f"{path}/metrics").geturl()
    headers = {"Accept": "text/plain", "Accept-Encoding": "gzip"}
    ca_file = Path(settings.metrics_ca_file).expanduser() if settings.metrics_ca_file else None
    try:
        if settings.metrics_token_file and parts.scheme == "https":
            headers["Authorization"] = f"Bearer {read_secret(settings.metrics_token_file, 'audit.metricsTokenFile')}"
        if ca_file and not ca_file.is_file():
            raise WebError(f"audit.metricsCaFile {ca_file} is not a file")
        trusted, verify = str(ca_file) if ca_file else None, not settings.metrics_insecure_skip_verify
        # Kueue is inside the cluster, where a proxy that was set for Slack does not lead.
        with request(url, timeout, headers, ca_file=trusted, verify=verify, use_proxy=False) as response:
            if response.status != 200:
                hint = "redirects are not followed" if 300 <= response.status < 400 else _HINTS.get(response.status)
                raise WebError(f"it answered {response.status}" + (f"; {hint}" if hint else ""))
            return parse_scrape(_lines(response))
    except (WebError, ConfigError) as error:
        raise WebError(f"cannot scrape {parts._replace(query='').geturl()}: {error}") from None


def parse_scrape(lines: Iterable[bytes]) -> Scrape | None:
    """Returns None for a follower's answer, which would look like a restart if it were taken for the leader's."""
    wanted, from_kueue, from_leader = [], False, False
    for line in lines:
        from_kueue |= line.startswith(b"kueue_") and not line.startswith(b"kueue_gc_")
        if not from_leader and _FOLLOWER not in line:
            from_leader = line.startswith(_SCHEDULED) or bool(_ADMITS.search(line))
        if line.startswith(_WANTED):  # The parser is slow, and a large cluster has megabytes of other lines.
            wanted.append(line.decode(errors="replace"))
    if not from_kueue:
        raise WebError("the answer holds none of Kueue's metrics")
    if not from_leader:
        return None
    try:
        samples = [each for family in text_string_to_metric_families("\n".join(wanted)) for each in family.samples]
    except (ValueError, IndexError):
        raise WebError("the answer is not in Prometheus' text format") from None
    queues: defaultdict[str, dict[Series, float]] = defaultdict(dict)
    for sample in samples:
        if "cluster_queue" in sample.labels and 0 <= sample.value < math.inf:
            # A series that a follower repeats is the same series, and must not be added to itself.
            key = sample.name, frozenset(label for label in sample.labels.items() if label[0] != "replica_role")
            series = queues[sample.labels["cluster_queue"]]
            series[key] = max(series.get(key, 0), sample.value)
    return dict(queues)


def admissions(current: Scrape, previous: Scrape | None) -> dict[str, Admissions]:
    """The mean wait is since the previous scrape, or without one since Kueue started."""
    result = {}
    for queue, now in current.items():
        before = (previous or {}).get(queue, {})
        if any(now.get(key, 0) < value for key, value in before.items()):
            before = {}  # Kueue restarted, so all that it has counted is new.
        seconds, count = ((_sum(now, name) or 0) - (_sum(before, name) or 0) for name in (_WAIT_SUM, _WAIT_COUNT))
        total = _sum(now, _ADMITTED)
        mean = seconds / count if count > 0 and _sum(now, _WAIT_SUM) is not None else None
        result[queue] = Admissions(None if total is None else int(total), mean, recent=previous is not None)
    return result


def _sum(series: Mapping[Series, float], name: str) -> float | None:
    values = [value for key, value in series.items() if key[0] == name]
    return sum(values) if values else None


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise WebError("the answer is not in Prometheus' text format")
        yield from lines
    yield rest
