"""This checks the history API, whose failure keeps every namespace from being deleted."""

from msgspec import field

from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.resources import Resource
from kueue_gc.api.wire import Wire
from kueue_gc.doctor.result import CheckResult, Grade, skipped
from kueue_gc.history.api.protocol import GROUP, RECORDS, VERSION

HISTORY_API = "history-api"
_NAME = f"{VERSION}.{GROUP}"
_API_SERVICE = Resource("apiregistration.k8s.io", "v1", "apiservices", namespaced=False).at(name=_NAME)


class _Condition(Wire):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class _Status(Wire):
    conditions: tuple[_Condition, ...] = ()


class _ApiService(Wire):
    status: _Status = field(default_factory=_Status)


def check_history_api(client: Client) -> CheckResult:
    try:
        conditions = client.get(_API_SERVICE, _ApiService).status.conditions
    except ClusterError as error:
        if error.says_gone(_NAME):
            return CheckResult(
                HISTORY_API, Grade.SKIPPED, "it is off; the chart's historyApi.enabled lets tenants read history"
            )
        if error.is_forbidden:
            why = "this account may not read the APIService, as is usual while the chart's historyApi.enabled is off"
            return CheckResult(HISTORY_API, Grade.SKIPPED, why)
        return skipped(HISTORY_API, error)
    available = next((each for each in conditions if each.type == "Available"), _Condition("Available", "Unknown"))
    if available.status != "True":
        detail = f"{_NAME} is down, so no namespace can finish being deleted: {available.reason}: {available.message}"
        fix = f"Read the history-api container's log. To release the namespaces now: kubectl delete apiservice {_NAME}"
        return CheckResult(HISTORY_API, Grade.PROBLEM, detail, fix)
    try:
        client.send(Request("list", RECORDS.at(), {"limit": "1"}), Wire)
    except ClusterError as error:
        if not error.is_forbidden:
            return CheckResult(HISTORY_API, Grade.PROBLEM, str(error), "Read the log of the container history-api.")
        return CheckResult(HISTORY_API, Grade.OK, f"{_NAME} is available; this account may not try a query")
    return CheckResult(HISTORY_API, Grade.OK, f"{_NAME} is available, and answers queries")
