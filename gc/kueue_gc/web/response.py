"""Reads one HTTP/1.1 answer. Whatever leaves its end in doubt is an error.

Not with http.client, which parses headers as it would an email: that was a quarter of a delete's CPU time.
"""

import re
import zlib
from collections.abc import Iterator
from http.client import BadStatusLine, HTTPException, IncompleteRead
from io import BufferedIOBase

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

_PIECE = 1 << 18  # bytes of a body at a time, at most
_LONGEST_HEAD = 1 << 18
_LONGEST_SHORT_BODY = 1 << 20
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) ([1-9]\d\d)(?: (.*))?")
_LENGTH = re.compile(r"\d{1,18}")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*(?:;.*)?\r?\n")


class Response:
    """Made once the headers have arrived. Their names are in lower case."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self.status = 100
        while self.status < 200:  # an interim answer is followed by the real one
            first, *lines = self._lines_until_blank() or [""]
            if not (match := _STATUS_LINE.fullmatch(first)):
                raise BadStatusLine("")
            self.status, self.reason = int(match[2]), match[3] or ""
            self._stays_open = match[1] == "1"
        self.headers: dict[str, str] = {}
        for line in lines:
            name, _, value = line.partition(":")
            name, value = name.lower(), value.strip()
            self.headers[name] = value if self.headers.get(name, value) == value else f"{self.headers[name]}, {value}"
        self.frees_connection = False  # true once it was read to its end, if another may follow

    @property
    def retry_after(self) -> float | None:
        try:
            return Retry().parse_retry_after(self.headers.get("retry-after", ""))
        except (InvalidHeader, ValueError, OverflowError):
            return None

    def chunks(self) -> Iterator[bytes]:
        """The body, as it arrives. One that was cut short raises."""
        zipped = self.headers.get("content-encoding", "").lower() == "gzip"
        return _unzipped(self._as_sent()) if zipped else self._as_sent()

    def short_body(self) -> bytes:
        """For one that should be small, such as a refusal. Of a huge one, only the beginning is read."""
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) > _LONGEST_SHORT_BODY:
                break
        return bytes(body)

    def _as_sent(self) -> Iterator[bytes]:
        encoding, length = self.headers.get("transfer-encoding"), self.headers.get("content-length")
        if self.status in (204, 304):
            pass
        elif encoding is not None:
            if encoding.lower() != "chunked":
                raise HTTPException("an unknown Transfer-Encoding")
            yield from self._chunked()
        elif length is not None:
            if not _LENGTH.fullmatch(length):
                raise HTTPException("an unreadable Content-Length")
            yield from self._exactly(int(length))
        else:
            yield from iter(lambda: self._stream.read1(_PIECE), b"")
            return
        self.frees_connection = self._stays_open and "close" not in self.headers.get("connection", "").lower()

    def _chunked(self) -> Iterator[bytes]:
        while match := _CHUNK_SIZE.fullmatch(self._stream.readline(_LONGEST_HEAD)):
            if not (size := int(match[1], 16)):
                self._lines_until_blank()  # the trailers
                return
            yield from self._exactly(size)
            if self._stream.readline(2) not in (b"\r\n", b"\n"):
                break
        raise IncompleteRead(b"")

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            if not (piece := self._stream.read1(min(size, _PIECE))):
                raise IncompleteRead(b"", size)
            size -= len(piece)
            yield piece

    def _lines_until_blank(self) -> list[str]:
        lines: list[str] = []
        room = _LONGEST_HEAD
        while (line := self._stream.readline(room)).endswith(b"\n"):
            if line in (b"\r\n", b"\n"):
                return lines
            room -= len(line)
            lines.append(line.rstrip(b"\r\n").decode("latin-1"))
        raise IncompleteRead(b"")


def _unzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In pieces of a bounded size. The gzip module would wait for a full buffer, and so hold back a watch's events."""
    member = None
    for chunk in chunks:
        pending: bytes | None = chunk
        while pending is not None:
            if member is None or member.eof:
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            piece = member.decompress(pending, _PIECE)
            rest = member.unused_data if member.eof else member.unconsumed_tail
            pending = rest if rest or (len(piece) == _PIECE and not member.eof) else None
            if piece:
                yield piece
    if member and not member.eof:
        raise IncompleteRead(b"")
