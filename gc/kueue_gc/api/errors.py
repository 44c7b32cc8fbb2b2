"""These errors say what went wrong with a cluster, and answer every question that a caller may have about it.

Callers ask by name, and never by class or status code. Each message gives the cause and, where there is one, the fix.
"""

from dataclasses import dataclass

from kueue_gc.core.errors import OperationError

# Each phrase has a space, so no object's name that a message quotes can match it.
_WEBHOOK_PHRASES = ("failed calling webhook", "admission webhook", "conversion webhook", "AdmissionPolicy '")


class ClusterError(OperationError):
    """This base class is raised for a failure on our side of the connection, such as a login that does not work."""

    status: int = 0  # The status is 0 if there was no complete and sensible answer.
    message: str = ""  # These are the API server's own words. They are empty if something else answered.
    about: str | None = None  # This names the object that the API server's answer is about.
    retry_after: float | None = None

    def says_gone(self, name: str) -> bool:
        """A 404 alone proves nothing: a gateway sends one too, and so does a version that is not served."""
        return self.status == 404 and self.about == name

    @property
    def was_answered(self) -> bool:
        return self.status != 0

    @property
    def is_unauthorized(self) -> bool:
        return self.status == 401

    @property
    def is_forbidden(self) -> bool:
        return self.status == 403

    @property
    def is_not_found(self) -> bool:
        return self.status == 404

    @property
    def is_conflict(self) -> bool:
        return self.status == 409

    @property
    def is_expired(self) -> bool:
        """The resource version that was asked for is too old."""
        return self.status == 410

    @property
    def is_throttled(self) -> bool:
        """The server is up, but busy. One that has just started, or lost etcd, also answers 429 to a watch."""
        return self.status == 429 and "storage is (re)initializing" not in self.message

    @property
    def is_cache_behind(self) -> bool:
        """The API server's cache did not reach the resource version that was asked for in time."""
        return self.status == 504 and "Too large resource version" in self.message

    @property
    def from_webhook(self) -> bool:
        return any(phrase in self.message for phrase in _WEBHOOK_PHRASES)

    @property
    def is_refusal(self) -> bool:
        """The cluster is working, and simply does not offer this."""
        return self.is_forbidden

    @property
    def is_transient(self) -> bool:
        """The server itself is in trouble, as opposed to objecting to this request. A retry may work."""
        return False

    @property
    def is_unreachable(self) -> bool:
        return False

    @property
    def may_have_applied(self) -> bool:
        return self.is_transient and self.status != 429 and not self.is_unreachable

    @property
    def blocks_every_request(self) -> bool:
        return not self.was_answered or self.is_transient or self.is_unauthorized

    @property
    def blocks_similar_requests(self) -> bool:
        """A permission or endpoint is missing, or a webhook is down. A webhook that answers judges only one object."""
        return self.status >= 500 if self.from_webhook else self.is_forbidden or self.is_not_found


@dataclass(eq=False)
class ApiError(ClusterError):
    """A request failed."""

    text: str
    status: int = 0
    message: str = ""
    about: str | None = None
    retry_after: float | None = None

    def __str__(self) -> str:
        return self.text

    @property
    def is_transient(self) -> bool:
        return (self.status in (0, 408, 429) or self.status >= 500) and not self.from_webhook


class UnreachableError(ApiError):
    """No connection could be made, so the request was never sent."""

    @property
    def is_unreachable(self) -> bool:
        return True


class NotServedError(ClusterError):
    """The API server does not serve a kind."""

    @property
    def is_refusal(self) -> bool:
        return True


class WriteRefusedError(ClusterError):
    """The gate refused a write, and nothing was sent."""


class StoppedError(ClusterError):
    """The process is shutting down."""


class TooLargeError(ClusterError):
    """An answer is larger than the caller is willing to hold."""
