"""What can go wrong with a cluster. Each message gives the cause and, where there is one, the fix."""

from dataclasses import dataclass

# Each has a space, which the names that a message quotes cannot have.
_WEBHOOK_PHRASES = ("failed calling webhook", "admission webhook", "conversion webhook", "AdmissionPolicy '")


class ClusterError(Exception):
    pass


class NotServedError(ClusterError):
    """The API server does not serve a kind."""


class StoppedError(ClusterError):
    """The process is shutting down."""


@dataclass(eq=False)
class ApiError(ClusterError):
    text: str
    status: int = 0  # 0: there was no complete and sensible answer
    message: str = ""  # the API server's own words; empty if something else answered
    about: str | None = None  # the name of the object that the API server spoke of
    retry_after: float | None = None

    def __str__(self) -> str:
        return self.text

    def says_gone(self, name: str) -> bool:
        """A 404 alone proves nothing: a gateway sends one too, and so does a version that is not served."""
        return self.status == 404 and self.about == name

    @property
    def from_webhook(self) -> bool:
        return any(phrase in self.message for phrase in _WEBHOOK_PHRASES)

    @property
    def is_transient(self) -> bool:
        """Whether the server itself is in trouble, as opposed to objecting to this request."""
        return (self.status in (0, 408, 429) or self.status >= 500) and not self.from_webhook

    @property
    def forbidden(self) -> bool:
        return self.status == 403

    @property
    def may_have_applied(self) -> bool:
        return self.is_transient and self.status != 429


class UnreachableError(ApiError):
    """No connection could be made, so the request was never sent."""

    @property
    def may_have_applied(self) -> bool:
        return False


class TooLargeError(ClusterError):
    """An answer is larger than the caller is willing to hold."""


def is_refusal(error: ClusterError) -> bool:
    """Whether the cluster is working, and simply does not offer this."""
    return isinstance(error, NotServedError) or (isinstance(error, ApiError) and error.forbidden)
