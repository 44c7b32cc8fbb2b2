"""An answer arrives whole or raises, where the library by itself would let a part pass."""

import gzip
import io
import socket
import ssl
from contextlib import closing
from http.client import HTTPException, HTTPResponse
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_gc.web.addresses import Address
from kueue_gc.web.transport import Endpoint
from tests.api.stand_ins import StandIn, read_request

PIECE = 1 << 18


class Replaying(StandIn):
    """Answers with `sent`, in writes of `step` bytes, and hangs up."""

    def serve(self, client):
        read_request(client)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sent, step = self.sent, self.step
        for start in range(0, len(sent), step):
            client.sendall(sent[start : start + step])


@pytest.fixture(scope="module")
def read():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def read(sent, step=1 << 20):
        server.sent, server.step = sent, step
        with (
            closing(Endpoint(Address.parse(server.url), tls)) as endpoint,
            endpoint.request("GET", "/", (), None, 60) as response,
        ):
            return response, list(response.chunks())

    with Replaying() as server:
        yield read


@st.composite
def answers(draw):
    """Draws whole answers that say where they end."""
    parts = draw(st.lists(st.binary(min_size=1) | st.sampled_from([b"\r\n", b"0\r\n\r\n", b"x" * 300]), max_size=4))
    case = draw(st.sampled_from([bytes, bytes.lower, bytes.upper]))
    head = draw(st.sampled_from([b"HTTP/1.1 200 OK", b"HTTP/1.1 404 Not Found", b"HTTP/1.1 503"]))
    head += b"\r\nWarning: 299 - a\r\nWarning: 299 - b\r\nDate:  Sat, 26 Dec 2026 08:00:00 GMT\r\n"
    if draw(st.booleans()):
        return head + case(b"Content-Length: %d\r\n\r\n" % sum(map(len, parts))) + b"".join(parts)
    extension, trailer = draw(st.sampled_from([b"", b";a=b"])), draw(st.sampled_from([b"", b"X-Sum: 1\r\n"]))
    chunks = b"".join(case(b"%x" % len(part)) + extension + b"\r\n" + part + b"\r\n" for part in parts)
    return head + case(b"Transfer-Encoding: chunked\r\n\r\n") + chunks + b"0\r\n" + trailer + b"\r\n"


@settings(deadline=None, max_examples=40)
@given(sent=answers(), step=st.sampled_from([1, 7, 1 << 20]))
def test_it_reads_what_the_standard_library_reads_however_it_arrives(read, sent, step):
    judge = HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(sent)))
    judge.begin()
    response, pieces = read(sent, step)
    assert (response.status, response.reason, b"".join(pieces)) == (judge.status, judge.reason, judge.read())
    assert response.headers.items() == judge.headers.items()
    assert response.was_read_whole


@pytest.mark.parametrize(
    "needed",
    [
        b"Content-Length: 12\r\n\r\n{}\r\n0\r\n\r\n{} ",
        b"Transfer-Encoding: chunked\r\n\r\n5;a=b\r\n0\r\n\r\n\r\n2\r\n{}\r\n0",
    ],
    ids=["with a length", "in chunks"],
)
def test_no_beginning_of_an_answer_passes_for_the_whole(read, needed):
    """The size of the last chunk ends a body, and only trailers can follow it."""
    sent = b"HTTP/1.1 200 OK\r\nWarning: 299 - a\r\n" + needed
    assert read(sent)[1]
    for length in range(len(sent)):
        with pytest.raises(HTTPException):
            read(sent[:length])


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
        b"Content-Length: -1\r\n\r\n{}",
        b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n-1\r\n{}\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\n{}\r\n0\r\n\r\n",
        b"A: b\r\n" * PIECE + b"\r\n",
    ],
    ids=["two lengths", "a negative length", "another encoding", "a negative chunk", "a long chunk", "endless headers"],
)
def test_an_answer_whose_end_is_in_doubt_is_refused(read, rest):
    with pytest.raises(HTTPException):
        read(b"HTTP/1.1 200 OK\r\n" + rest)


@pytest.mark.parametrize("step", [1, 7, 1 << 20])
@pytest.mark.parametrize("sizes", [[], [0], [1], [PIECE], [PIECE + 1], [PIECE, 0, 3 * PIECE, 1]], ids=str)
def test_gzip_is_unpacked_whole_in_bounded_pieces(read, sizes, step):
    packed = b"".join(gzip.compress(b"x" * size) for size in sizes)
    _, pieces = read(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Encoding: gzip\r\n\r\n" + packed, step)
    assert b"".join(pieces) == b"x" * sum(sizes)
    assert all(0 < len(piece) <= PIECE for piece in pieces)
