"""The requests that the API server saw, from its own audit log. The lab's own are left out.

mark = lab.audit.mark()
...
assert not [r for r in lab.audit.requests(since=mark) if r.is_write]
"""

import json
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Seen:
    user: str
    verb: str  # Kubernetes' verbs: get, list, watch, create, update, patch, delete, deletecollection
    resource: str | None  # "workloads"; None for discovery and the like
    subresource: str | None
    namespace: str | None
    name: str | None
    uri: str
    code: int | None
    received: float  # as time.time()
    answered: float

    @property
    def is_write(self):
        return self.verb not in ("get", "list", "watch")


def policy(ignored_users):
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "users": ["system:apiserver", *ignored_users]}, {"level": "Metadata"}],
    }


class AuditLog:
    def __init__(self, path):
        self.path = path

    def mark(self):
        """The log's present end, for `since`."""
        return self.path.read_bytes().rfind(b"\n") + 1

    def requests(self, since=0, **fields):
        """In order of arrival; only those with these values, as in verb="delete", namespace="a"."""
        with self.path.open("rb") as log:
            log.seek(since)
            events = [json.loads(line) for line in log if line.endswith(b"\n")]
        # A watch is logged when it opens and again when it ends. It counts once, at its opening.
        seen = [_seen(e) for e in events if e["verb"] != "watch" or e["stage"] == "ResponseStarted"]
        chosen = [r for r in seen if all(getattr(r, name) == value for name, value in fields.items())]
        return sorted(chosen, key=lambda r: r.received)


def _seen(event):
    target = event.get("objectRef", {})
    return Seen(
        user=event["user"].get("username", ""),
        verb=event["verb"],
        resource=target.get("resource"),
        subresource=target.get("subresource"),
        namespace=target.get("namespace"),
        name=target.get("name"),
        uri=event["requestURI"],
        code=event.get("responseStatus", {}).get("code"),
        received=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        answered=datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
    )
