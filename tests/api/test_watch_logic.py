"""When a watched copy is trusted, against a scripted server and on a simulated clock."""

import json
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import msgspec
import pytest
from structlog.testing import capture_logs

from kueue_gc.api.errors import ApiError, StoppedError, UnreachableError
from kueue_gc.api.listener import Listener
from kueue_gc.api.lists import Lists
from kueue_gc.api.query import Query
from kueue_gc.api.resources import PODS
from kueue_gc.api.watch import RELIST_AFTER, UNUSED_AFTER, Watches


def decode(raw):
    return SimpleNamespace(uid=json.loads(bytes(raw))["metadata"]["uid"])


QUERY = Query(PODS, decode)
BROKEN, FORBIDDEN = ApiError("the connection broke"), ApiError("forbidden", 403)
THROTTLED = ApiError("too many requests", 429, "Too many requests, please try again later.", retry_after=1)


class Server(Listener):
    """The client, the clock and the listener in one. `script` has the watches to come: an error, or their events."""

    timeout = 30

    def __init__(self):
        self.now, self.version, self.uids = 0.0, 100, ["a"]
        self.script, self.followers, self.lists, self.heard = [], [], 0, []
        self.queued_for, self.timeline = 0, []
        self.stop = threading.Event()
        self.stop.wait = self._wait
        self.watches = Watches(Lists(self, listener=self), lambda: self.now, self.followers.append)

    def _wait(self, seconds):
        self.now += seconds
        return False

    def uids_read(self):
        return sorted(self.watches.read(QUERY))

    def follow(self, *script):
        """Runs the newest follower through these watches, and leaves it waiting in the next."""
        self.script = list(script)
        with pytest.raises(InterruptedError):
            self.followers[-1]()

    def follow_until_it_gives_up(self, *script):
        self.script = list(script)
        self.followers[-1]()

    def without_retries(self):
        return self

    def read(self, request, shape, most_bytes=None):
        self.lists += request.query["limit"] != "1"
        page = {"metadata": {"resourceVersion": str(self.version)}, "items": [self._object(uid) for uid in self.uids]}
        return msgspec.json.decode(json.dumps(page), type=shape)

    @contextmanager
    def open(self, request, timeout, body_timeout=None):
        if not self.script:
            raise InterruptedError
        if isinstance(watch := self.script.pop(0), Exception):
            raise watch
        self.now += min(self.queued_for, timeout)
        if self.queued_for > timeout:
            raise ApiError("no full answer")
        yield self._chunks(watch, int(request.query["timeoutSeconds"]))

    def _chunks(self, events, span):
        for event in events:
            if isinstance(event, Exception):
                raise event
            if event == "end early":
                return
            self.version += 1
            yield json.dumps({"type": event[0], "object": self._object(event[1])}).encode() + b"\n"
        self.now += span

    def _object(self, uid):
        return {"metadata": {"uid": uid, "resourceVersion": str(self.version)}}

    def saw(self, query, raw, uid):
        assert decode(raw).uid == uid
        self.heard.append(f"saw {uid}")

    def deleted(self, query, raw):
        self.heard.append(f"deleted {decode(raw).uid}")

    def list_ended(self, query):
        self.heard.append("listed")
        self.timeline.append("listed")

    def watch_alive(self, query):
        self.timeline.append("alive")

    def watch_broke(self, query):
        self.heard.append("broke")
        self.timeline.append("broke")


@pytest.fixture
def server():
    server = Server()
    assert (server.uids_read(), server.lists) == (["a"], 1)
    return server


def test_events_reach_the_listener_and_the_next_reader_but_not_an_earlier_one(server):
    earlier = server.watches.read(QUERY)
    server.follow([("ADDED", "b"), ("DELETED", "a")], [])
    assert (server.uids_read(), list(earlier), server.lists) == (["b"], ["a"], 1)
    assert server.heard == ["saw a", "listed", "saw b", "deleted a"]


@pytest.mark.parametrize("end", [BROKEN, "end early"])
def test_a_broken_watch_is_caught_up_with_before_anyone_reads(server, end):
    server.follow([end])
    assert server.heard[-1] == "broke"
    server.script = [[("ADDED", "b")]]
    assert (server.uids_read(), server.lists) == (["a", "b"], 1)


def test_a_copy_that_has_been_silent_too_long_is_caught_up_with(server):
    server.now += 36
    server.script = [[("ADDED", "b")]]
    assert server.uids_read() == ["a", "b"]


@pytest.mark.parametrize("noticed_by", ["follower", "reader"])
def test_a_server_that_is_behind_our_version_is_listed_again(server, noticed_by):
    server.version, server.uids = 50, ["restored"]
    if noticed_by == "follower":
        server.follow_until_it_gives_up([BROKEN], [])
    else:
        server.follow([BROKEN])
        server.script = [[]]
    assert server.uids_read() == ["restored"]


def test_a_server_that_was_away_is_listed_again_although_it_has_passed_our_version(server):
    server.version, server.uids = 500, ["restored"]
    server.follow([BROKEN], UnreachableError("refused"), [], [])
    assert server.uids_read() == ["restored"]


def test_a_watch_that_is_throttled_is_resumed_however_many_tries_that_takes(server):
    server.follow([BROKEN], *[THROTTLED] * 10, [("ADDED", "b")])
    assert (server.uids_read(), server.timeline) == (["a", "b"], ["listed", "broke", "alive"])


def test_a_reader_waits_for_a_throttled_watch_and_then_gets_the_error_rather_than_a_list(server):
    server.follow([BROKEN])
    server.script = [THROTTLED] * 4
    with pytest.raises(ApiError, match="too many"):
        server.uids_read()
    server.follow(THROTTLED)
    server.script = [THROTTLED, [("ADDED", "b")]]
    assert (server.uids_read(), server.lists) == (["a", "b"], 1)


def test_where_watches_are_throttled_for_good_it_lists_after_five_minutes(server):
    server.uids = ["new"]
    server.follow_until_it_gives_up(*[THROTTLED] * 400)
    assert 300 < server.now < 310
    assert server.uids_read() == ["new"]


@pytest.mark.parametrize("resumed_by", ["follower", "reader"])
def test_a_watch_that_the_server_queues_is_resumed(server, resumed_by):
    server.follow([BROKEN])
    server.queued_for = 6
    if resumed_by == "follower":
        server.follow([BROKEN], [("ADDED", "b")])
    else:
        server.script = [[("ADDED", "b")]]
    assert (server.uids_read(), server.lists) == (["a", "b"], 1)


@pytest.mark.parametrize(
    ("version", "script"),
    [
        (50, [THROTTLED, []]),
        (500, [THROTTLED, UnreachableError("refused"), THROTTLED, []]),
        (500, [ApiError("too many requests", 429, "storage is (re)initializing", retry_after=1), []]),
    ],
    ids=["it is behind", "it was away", "its cache is starting"],
)
def test_a_restore_is_noticed_among_throttled_watches_and_the_listener_is_not_reassured(server, version, script):
    server.version, server.uids, server.script = version, ["restored"], script
    with suppress(InterruptedError):
        server.followers[-1]()
    assert (server.uids_read(), server.timeline) == (["restored"], ["listed", "broke", "listed"])


def test_a_restore_is_noticed_behind_a_watch_that_was_slow_to_open(server):
    server.version, server.uids, server.queued_for = 50, ["restored"], 20
    server.follow_until_it_gives_up([])
    assert server.uids_read() == ["restored"]


def test_watches_that_a_load_balancer_keeps_cutting_each_resume_with_no_list(server):
    server.follow(*[[BROKEN], []] * 10)
    assert (server.uids_read(), server.timeline) == (["a"], ["listed", *["broke", "alive"] * 10])


def test_a_request_to_list_that_comes_while_a_break_is_handled_is_not_lost(server):
    class Racing(ApiError):
        asks = 0

        @property
        def is_expired(self):
            if not self.asks:
                self.asks = 1
                server.watches.list_again()
            return False

    server.uids = ["new"]
    server.follow([Racing("the connection broke")], [])
    assert server.uids_read() == ["new"]


@pytest.mark.parametrize("why", ["expired", "old", "asked"])
def test_it_lists_again_when_the_version_expires_after_six_hours_and_when_asked(server, why):
    server.uids = ["new"]
    if why == "expired":
        server.follow_until_it_gives_up(ApiError("too old", 410))
    elif why == "asked":
        server.watches.list_again()
    else:
        while server.now <= RELIST_AFTER:
            assert server.uids_read() == ["a"]
            server.follow(*[[]] * 100)
    assert (server.uids_read(), server.lists) == (["new"], 2)


def test_a_follower_ends_when_nobody_has_read_for_an_hour(server):
    server.follow_until_it_gives_up(*[[]] * 200)
    assert UNUSED_AFTER < server.now < UNUSED_AFTER + 60
    assert (server.uids_read(), server.lists) == (["a"], 2)


def test_a_follower_that_was_given_up_on_changes_nothing(server):
    old = server.followers[0]
    server.watches.list_again()
    server.uids_read()
    server.script = [[("ADDED", "late")]]
    old()
    assert server.uids_read() == ["a"]


def test_a_task_that_outlasts_the_watches_gets_a_list_and_opens_no_watch(server):
    server.watches.close()
    server.uids = ["b"]
    assert (server.uids_read(), len(server.followers)) == (["b"], 1)


def test_a_refusal_is_a_warning_only_once_a_list_has_shown_that_the_server_is_up(server):
    def warnings():
        return [line["event"] for line in logs if line["log_level"] == "warning"]

    with capture_logs() as logs:
        server.follow_until_it_gives_up([], [BROKEN], FORBIDDEN)
        assert warnings() == []
        for _ in range(2):
            server.script = [FORBIDDEN]
            server.uids_read()
            server.follow_until_it_gives_up(FORBIDDEN)
    assert warnings() == ["watch_refused"]


def test_a_follower_ends_with_the_process(server):
    server.follow_until_it_gives_up(StoppedError("stopping"))
    assert server.heard[-1] == "broke"
