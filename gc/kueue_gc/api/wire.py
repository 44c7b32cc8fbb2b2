"""Every decoded Kubernetes object is built from these types."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

Time = Annotated[datetime, Meta(tz=True)]
Required = Annotated[str, Meta(min_length=1)]


class Wire(Struct, rename="camel", gc=False):
    """Fields that a subclass does not name are skipped by the decoder, and cost no memory."""
