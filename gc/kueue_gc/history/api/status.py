"""Every refusal is a Kubernetes Status object, whose message says what to do."""

from http import HTTPStatus
from typing import Any

_REASONS = {HTTPStatus.INTERNAL_SERVER_ERROR: "InternalError", HTTPStatus.GATEWAY_TIMEOUT: "Timeout"}


class StatusError(Exception):
    """The asker is shown the message, so it must hold nothing of the config, the store or other tenants."""

    def __init__(self, code: HTTPStatus, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code, self.details = code, details

    def document(self) -> dict[str, Any]:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": str(self),
            "reason": _REASONS.get(self.code) or self.code.phrase.replace(" ", ""),
            "code": self.code.value,
        } | ({"details": self.details} if self.details else {})


def unavailable(what: str) -> StatusError:
    message = f"{what}; try again later, or ask an admin to read the log of `kueue-gc serve`"
    return StatusError(HTTPStatus.SERVICE_UNAVAILABLE, message)
