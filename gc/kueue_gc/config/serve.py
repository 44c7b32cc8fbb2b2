"""These are the settings of `kueue-gc serve`."""

from typing import Self

from pydantic import model_validator

from kueue_gc.config import values
from kueue_gc.config.values import Section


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
