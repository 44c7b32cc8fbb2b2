"""A response gives an answer's body as it arrives, and raises rather than let a part of it pass for the whole."""

import time
import zlib
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse, IncompleteRead

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from kueue_gc.web.deadline import current_deadline

_PIECE_BYTES = 1 << 18
_SHORT_BODY_BYTES = 1 << 20


class Response:
    def __init__(self, answer: HTTPResponse, deadline: float) -> None:
        self._answer, self._deadline = answer, deadline
        self.status, self.reason, self.headers = answer.status, answer.reason, answer.headers
        self.was_read_whole = False

    @property
    def retry_after(self) -> float | None:
        try:
            return Retry().parse_retry_after(self.headers.get("retry-after", ""))
        except (InvalidHeader, ValueError, OverflowError):
            return None

    def restart_deadline(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def chunks(self) -> Iterator[bytes]:
        """Yields the body as it arrives, and raises if it was cut short."""
        zipped = self.headers.get("content-encoding", "").lower() == "gzip"
        return _unzipped(self._as_sent()) if zipped else self._as_sent()

    def short_body(self) -> bytes:
        """Reads a body that should be small, such as a refusal. Of a huge one, it reads only the beginning."""
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) > _SHORT_BODY_BYTES:
                break
        return bytes(body)

    def _as_sent(self) -> Iterator[bytes]:
        """Adds the checks that the library leaves out, as it takes the connection's end for the body's."""
        answer, headers = self._answer, self.headers
        states_its_end = answer.chunked or answer.length is not None
        lengths = set(headers.get_all("content-length", ()))
        if len(lengths) > 1 or (not states_its_end and (lengths or "transfer-encoding" in headers)):
            raise HTTPException("the answer's length or encoding cannot be read")
        is_empty = True
        while answer.length != 0 and (piece := self._read()):
            is_empty = False
            yield piece
        ended_in_its_headers = is_empty and not states_its_end and answer.version > 10 and "connection" not in headers
        if answer.length or ended_in_its_headers:
            raise IncompleteRead(b"")
        self.was_read_whole = True

    def _read(self) -> bytes:
        current_deadline.set(self._deadline)  # This thread may have made another request since the last read.
        return self._answer.read1(_PIECE_BYTES)


def _unzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpacks gzip in pieces of a bounded size.

    urllib3 would take a stream that was cut short for a whole one. The gzip module would wait for a full buffer, and
    so hold back a watch's events.
    """
    member = None
    for chunk in chunks:
        pending: bytes | None = chunk
        while pending is not None:
            if member is None or member.eof:
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            piece = member.decompress(pending, _PIECE_BYTES)
            rest = member.unused_data if member.eof else member.unconsumed_tail
            may_hold_more = len(piece) == _PIECE_BYTES and not member.eof
            pending = rest if rest or may_hold_more else None
            if piece:
                yield piece
    if member and not member.eof:
        raise IncompleteRead(b"")
