"""What every HTTP request shares, to the API server or to anything else."""

import time
from collections.abc import Iterator

import urllib3

from kueue_gc import __version__

USER_AGENT = f"kueue-gc/{__version__}"
_CHUNK = 1 << 18


def chunks_until(deadline: float, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    """A socket's timeout starts afresh with each byte, so a trickle needs a deadline of its own."""
    while chunk := response.read1(_CHUNK, decode_content=True):
        if time.monotonic() > deadline:
            raise TimeoutError
        yield chunk
