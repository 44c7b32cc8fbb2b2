"""Only a complete answer is believed, and only a clean connection is used again."""

import gzip
from contextlib import ExitStack, suppress

import pytest

from kueue_gc.api.client import Request
from kueue_gc.api.errors import ApiError, TooLargeError
from kueue_gc.api.http import request
from tests.api.scripted import CHUNKED, HANG_UP, LONG, OK, THING, Scripted, client_of
from tests.lab.waiting import wait_for


@pytest.mark.parametrize(
    ("first", "seen"),
    [
        (OK, [1, 1]),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", [1, 1]),
        (b"HTTP/1.1 404 No\r\nContent-Length: 2\r\n\r\n{}", [1, 1]),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}", [1, 2]),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}", [1, 2]),
        (b"HTTP/1.1 204 No Content\r\n\r\n", [1, 1]),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n", [1, 2]),
    ],
    ids=["whole", "chunked", "a refusal", "closing", "HTTP/1.0", "no body", "only a hint so far"],
)
def test_a_connection_is_used_again_only_after_a_whole_answer(tmp_path, first, seen):
    with Scripted(first) as server:
        client = client_of(tmp_path, server.url)
        with suppress(ApiError):
            client.get(THING, dict)
        assert (client.get(THING, dict), server.seen) == ({}, seen)


def test_one_request_never_gets_what_is_left_of_anothers_answer(tmp_path):
    with Scripted(LONG + b"half") as server:
        client = client_of(tmp_path, server.url)
        with client.open(Request("get", THING), 60) as response:
            assert next(iter(response)) == b"half"
        assert (client.get(THING, dict), server.seen) == ({}, [1, 2])


@pytest.mark.parametrize("dead", [HANG_UP, b"HTTP"], ids=["reset", "silent"])
def test_once_a_kept_connection_proves_dead_the_next_request_gets_a_new_one(tmp_path, dead):
    """They die together, when a load balancer forgets them or the machine behind it goes."""
    with Scripted(OK, OK, OK, dead) as server:
        client = client_of(tmp_path, server.url)
        with ExitStack() as at_once:
            for response in [at_once.enter_context(client.open(Request("get", THING), 60)) for _ in range(3)]:
                list(response)
        with pytest.raises(ApiError), client.open(Request("get", THING), 0.1):
            pass
        wait_for(lambda: len(server.seen) == 4, "the request that failed")
        assert (client.get(THING, dict), server.seen[-1]) == ({}, 4)


def test_of_a_refusal_only_the_beginning_is_read(tmp_path):
    endless = b"HTTP/1.1 503 No\r\nContent-Encoding: gzip\r\nContent-Length: 999999\r\n\r\n"
    with (
        Scripted(endless + gzip.compress(bytes(4 << 20)), then_closes=True) as server,
        pytest.raises(ApiError, match="answered 503"),
    ):
        client_of(tmp_path, server.url).get(THING, dict)


def test_a_connection_that_the_server_closed_costs_no_request(tmp_path):
    with Scripted(then_closes=True) as server:
        client = client_of(tmp_path, server.url)
        client.get(THING, dict)
        wait_for(lambda: server.closed, "the server to close it")
        assert (client.get(THING, dict), server.seen) == ({}, [1, 2])


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 3\r\n\r\n{}",
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
        b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\n{}\r\n0\r\n\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: 22\r\n\r\n" + gzip.compress(b"{}")[:-4],
        b"Content-Encoding: gzip\r\n\r\n{}",
        b"A: b\r\n" * 100_000 + b"\r\n{}",
    ],
    ids=["short", "two lengths", "no last chunk", "long chunk", "short gzip", "no gzip", "headers"],
)
def test_an_answer_that_is_not_whole_is_an_error_even_if_it_is_json(tmp_path, rest):
    with Scripted(b"HTTP/1.1 200 OK\r\n" + rest, then_closes=True) as server, pytest.raises(ApiError, match="broke"):
        client_of(tmp_path, server.url).get(THING, dict)


@pytest.mark.parametrize(
    "answer",
    [b"SSH-2.0-OpenSSH\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"],
    ids=["no HTTP", "another encoding"],
)
def test_an_answer_that_cannot_be_read_is_an_error(tmp_path, answer):
    with Scripted(answer, then_closes=True) as server, pytest.raises(ApiError) as failure:
        client_of(tmp_path, server.url).get(THING, dict)
    assert not failure.value.was_answered


@pytest.mark.parametrize(
    "whole",
    [b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n{}\r\n", CHUNKED + b"2;a=b\r\n{}\r\n1\r\n \r\n0"],
    ids=["with a length", "in chunks"],
)
def test_no_beginning_of_an_answer_passes_for_the_whole(tmp_path, whole):
    """The size of the last chunk ends a body, and only trailers can follow it."""
    with Scripted(*(whole[:length] for length in range(len(whole) + 1)), then_closes=True) as server:
        client = client_of(tmp_path, server.url)
        for _ in whole:
            with pytest.raises(ApiError):
                client.get(THING, dict)
        assert (client.get(THING, dict), len(server.seen)) == ({}, len(whole) + 1)


PIECE = 1 << 18


@pytest.mark.parametrize("sizes", [[], [0], [1], [PIECE], [PIECE + 1], [PIECE, 0, 3 * PIECE, 1]], ids=str)
def test_gzip_is_unpacked_whole_in_bounded_pieces(sizes):
    packed = b"".join(gzip.compress(b"x" * size) for size in sizes)
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)
    with Scripted(head + packed) as server, request(server.url, 60, {}) as response:
        pieces = list(response)
    assert b"".join(pieces) == b"x" * sum(sizes)
    assert all(0 < len(piece) <= PIECE for piece in pieces)


def test_the_limit_on_an_answer_counts_what_it_unpacks_to(tmp_path):
    packed = gzip.compress(b" " * (8 << 20) + b"{}")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)
    with Scripted(head + packed) as server, pytest.raises(TooLargeError):
        client_of(tmp_path, server.url).read(Request("list", THING), dict, 1 << 20)
