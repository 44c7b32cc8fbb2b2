"""When a watched copy is trusted, against a scripted server and on a simulated clock."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import msgspec
import pytest
from structlog.testing import capture_logs

from kueue_gc.api.errors import ApiError, StoppedError, UnreachableError
from kueue_gc.api.handler import Handler
from kueue_gc.api.lists import Lists
from kueue_gc.api.query import Query
from kueue_gc.api.resources import PODS
from kueue_gc.api.watch import RELIST_AFTER, UNUSED_AFTER, StillListingError, WatchClock, Watches
from tests.lab.waiting import wait_for


def decode(raw):
    return SimpleNamespace(uid=json.loads(bytes(raw))["metadata"]["uid"])


QUERY = Query(PODS, decode)
BROKEN, FORBIDDEN = ApiError("the connection broke"), ApiError("forbidden", 403)
THROTTLED = ApiError("too many requests", 429, "Too many requests, please try again later.", retry_after=1)


class Answer:
    def __init__(self, chunks):
        self._chunks = chunks

    def __iter__(self):
        return self._chunks

    def abort(self):
        pass


class Server(Handler):
    """The client, the clock and the handler in one. `script` has the watches to come: an error, or their events.

    Once the script has run out, a watch waits for more. Pauses take no time, except one that only a reader ends.
    """

    timeout = 30

    def __init__(self):
        self.now, self.version, self.uids, self.is_wanted = 0.0, 100, ["a"], False
        self.script, self.lists, self.heard, self.listed_at = queue.SimpleQueue(), 0, [], []
        self.queued_for, self.timeline, self.before_list = 0, [], lambda: None
        self.stop, self.idle, self.threads = threading.Event(), threading.Event(), set()
        self.watches = Watches(Lists(self, handler=self), clock=WatchClock(lambda: self.now, self._wait))

    def _wait(self, wake, seconds):
        if seconds > UNUSED_AFTER:
            self.idle.set()
            wake.wait()
        else:
            self.now += seconds

    def uids_read(self, *script):
        """Reads, and lets the watch go through this script only once the reader is waiting."""

        def answer():
            wait_for(lambda: not script or self.watches._watches[QUERY]._answer, "the reader to wait", 10)
            for each in script:
                self.script.put(each)

        with ThreadPoolExecutor(1) as pool:
            pool.submit(answer)
            return sorted(self.watches.read(QUERY))

    def follow(self, *script):
        """Runs the watch through this script, until it waits for the server or for a reader, or has ended."""
        wait_for(self._is_idle, "the watch to wait")
        self.idle.clear()
        for each in script:
            self.script.put(each)
        wait_for(self._is_idle, "the watch to go through its script")

    def _is_idle(self):
        return self.idle.wait(0.01) or not any(each.is_alive() for each in self.threads)

    def end(self):
        self.watches.close()
        for _ in self.threads:
            self.script.put(StoppedError("stopping"))
        for each in self.threads - {threading.current_thread()}:
            each.join()

    def without_retries(self):
        return self

    def read(self, request, shape, most_bytes=None):
        if request.query["limit"] != "1":
            self.idle.clear()
            self.threads |= {threading.current_thread()} - {threading.main_thread()}
            self.listed_at.append(self.now)
            self.before_list()
            self.lists += 1
        page = {"metadata": {"resourceVersion": str(self.version)}, "items": [self._object(uid) for uid in self.uids]}
        return msgspec.json.decode(json.dumps(page), type=shape)

    @contextmanager
    def open(self, request, timeout, body_timeout=None):
        while True:
            try:
                watch = self.script.get(timeout=0.02)
                break
            except queue.Empty:
                self.idle.set()
        self.idle.clear()
        if isinstance(watch, Exception):
            raise watch
        self.now += min(self.queued_for, timeout)
        if self.queued_for > timeout:
            raise ApiError("no full answer")
        yield Answer(self._chunks(watch, int(request.query["timeoutSeconds"])))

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

    def wants(self, query):
        return self.is_wanted

    def saw(self, query, raw, uid):
        assert decode(raw).uid == uid
        self.heard.append(f"saw {uid}")

    def deleted(self, query, raw):
        self.heard.append(f"deleted {decode(raw).uid}")

    def list_ended(self, query):
        self.heard.append("listed")
        self.timeline.append("listed")

    def watch_resumed(self, query):
        self.timeline.append("alive")

    def watch_broke(self, query):
        self.heard.append("broke")
        self.timeline.append("broke")


@pytest.fixture
def server():
    server = Server()
    assert (server.uids_read(), server.lists) == (["a"], 1)
    yield server
    server.end()


def test_events_reach_the_handler_and_the_next_reader_but_not_an_earlier_one(server):
    earlier = server.watches.read(QUERY)
    server.follow([("ADDED", "b"), ("DELETED", "a")], [])
    assert (server.uids_read(), list(earlier), server.lists) == (["b"], ["a"], 1)
    assert server.heard == ["saw a", "listed", "saw b", "deleted a"]


@pytest.mark.parametrize("end", [BROKEN, "end early"])
def test_a_broken_watch_is_caught_up_with_before_anyone_reads(server, end):
    server.follow([end])
    assert server.heard[-1] == "broke"
    assert (server.uids_read([("ADDED", "b")]), server.lists) == (["a", "b"], 1)


def test_a_watch_that_has_much_to_catch_up_with_is_not_trusted_until_it_has(server):
    def many(prefix):
        return [("ADDED", f"{prefix}-{n}") for n in range(100)]

    server.follow([BROKEN])
    server.read = lambda request, shape: msgspec.json.decode(
        '{"metadata": {"resourceVersion": "300"}, "items": []}', type=shape
    )
    server.follow(many("early"))
    assert server.timeline == ["listed", "broke"]
    assert (len(server.uids_read(many("late"))), server.lists) == (201, 1)


def test_a_copy_that_has_been_silent_too_long_is_caught_up_with(server):
    server.now += 36
    assert server.uids_read([BROKEN], [("ADDED", "b")]) == ["a", "b"]


@pytest.mark.parametrize("a_reader_waits", [False, True])
def test_a_server_that_is_behind_our_version_is_listed_again(server, a_reader_waits):
    server.version, server.uids = 50, ["restored"]
    server.follow([BROKEN], *[[]] * (not a_reader_waits))
    assert server.uids_read(*[[]] * a_reader_waits) == ["restored"]


def test_a_server_that_was_away_is_listed_again_although_it_has_passed_our_version(server):
    server.version, server.uids = 500, ["restored"]
    server.follow([BROKEN], UnreachableError("refused"), [], [])
    assert server.uids_read() == ["restored"]


def test_a_watch_that_is_throttled_is_resumed_however_many_tries_that_takes(server):
    server.follow([BROKEN], *[THROTTLED] * 10, [("ADDED", "b")])
    assert (server.uids_read(), server.timeline) == (["a", "b"], ["listed", "broke", "alive"])


def test_a_reader_waits_for_a_throttled_watch_and_then_gets_the_error_rather_than_a_list(server):
    server.follow([BROKEN])
    with pytest.raises(ApiError, match="too many"):
        server.uids_read(*[THROTTLED] * 3)
    assert (server.uids_read([("ADDED", "b")]), server.lists) == (["a", "b"], 1)


def test_where_watches_are_throttled_for_good_it_lists_after_five_minutes(server):
    server.uids = ["new"]
    server.follow(*[THROTTLED] * 400)
    assert 300 < server.now < 310
    assert server.uids_read() == ["new"]


def test_a_watch_that_the_server_queues_is_resumed(server):
    server.follow([BROKEN])
    server.queued_for = 6
    assert (server.uids_read([BROKEN], [("ADDED", "b")]), server.lists) == (["a", "b"], 1)


@pytest.mark.parametrize(
    ("version", "script"),
    [
        (50, [THROTTLED, []]),
        (500, [THROTTLED, UnreachableError("refused"), []]),
        (500, [ApiError("too many requests", 429, "storage is (re)initializing", retry_after=1), []]),
    ],
    ids=["it is behind", "it was away", "its cache is starting"],
)
def test_a_restore_is_noticed_among_throttled_watches_and_the_handler_is_not_reassured(server, version, script):
    server.version, server.uids = version, ["restored"]
    server.follow(*script)
    assert (server.uids_read(), server.timeline) == (["restored"], ["listed", "broke", "listed"])


def test_a_restore_is_noticed_behind_a_watch_that_was_slow_to_open(server):
    server.version, server.uids, server.queued_for = 50, ["restored"], 20
    server.follow([])
    assert server.uids_read() == ["restored"]


def test_watches_that_a_load_balancer_keeps_cutting_each_resume_with_no_list(server):
    server.follow(*[[BROKEN], []] * 10)
    assert (server.uids_read(), server.timeline) == (["a"], ["listed", *["broke", "alive"] * 10])


@pytest.mark.parametrize("why", ["expired", "old", "asked"])
def test_it_lists_again_when_the_version_expires_after_six_hours_and_when_asked(server, why):
    server.uids = ["new"]
    if why == "expired":
        server.follow(ApiError("too old", 410))
    elif why == "asked":
        server.watches.list_again()
    else:
        while server.now <= RELIST_AFTER:
            assert server.uids_read() == ["a"]
            server.follow(*[[]] * 100)
    assert (server.uids_read(), server.lists) == (["new"], 2)


@pytest.mark.parametrize(("is_wanted", "lists"), [(True, 2), (False, 1)])
def test_it_lists_again_without_a_reader_only_if_the_handler_wants_that(server, is_wanted, lists):
    server.is_wanted = is_wanted
    server.follow([], UnreachableError("refused"))
    assert server.lists == lists


def test_where_only_lists_are_allowed_they_come_ever_more_slowly(server):
    server.is_wanted = True
    server.follow(*[FORBIDDEN] * 8)
    assert server.listed_at == [0, 1, 3, 7, 15, 31, 63, 123, 183]


def test_a_server_that_is_away_is_tried_every_few_seconds_until_it_is_back(server):
    def refuse():
        if server.now < 60:
            raise UnreachableError("refused")

    server.is_wanted, server.before_list, server.uids = True, refuse, ["new"]
    server.follow(UnreachableError("refused"))
    assert 60 <= server.listed_at[-1] <= 65
    assert len(server.listed_at) < 20
    assert server.heard[-2:] == ["saw new", "listed"]


def test_a_peek_waits_for_no_list_and_gives_a_copy_that_a_reader_would_not_get(server):
    server.follow([BROKEN])
    assert list(server.watches.peek(QUERY)) == ["a"]

    go_on = threading.Event()
    server.before_list = go_on.wait
    server.watches.list_again()
    with pytest.raises(StillListingError):
        server.watches.peek(QUERY)
    go_on.set()
    assert server.uids_read() == ["a"]


def test_a_watch_ends_when_nobody_has_read_for_an_hour(server):
    server.follow(*[[]] * 200)
    assert UNUSED_AFTER < server.now < UNUSED_AFTER + 60
    assert (server.uids_read(), server.lists) == (["a"], 2)


def test_a_watch_that_was_ended_tells_the_handler_nothing_more(server):
    server.watches.list_again()
    server.follow([("ADDED", "late")])
    assert (server.uids_read(), server.heard) == (["a"], ["saw a", "listed", "broke", "saw a", "listed"])


def test_a_list_that_was_overtaken_does_not_mix_with_the_next_and_its_reader_gets_that_one(server):
    def overtake():
        server.before_list = lambda: setattr(server, "uids", ["new"])
        server.watches.list_again()

    server.watches.list_again()
    server.before_list = overtake
    assert server.uids_read() == ["new"]
    assert server.heard[3:] == ["saw new", "listed"]


def test_readers_from_before_and_after_a_reload_do_not_keep_ending_each_others_lists(server):
    reloaded, peeks = Query(PODS, lambda raw: SimpleNamespace(uid=decode(raw).uid, is_reloaded=True)), []

    def peek_during_the_readers_list():
        watch = server.watches._watches[QUERY]
        if watch.query.decode is decode and len(peeks) < 5:
            peeks.append(server.now)
            with suppress(StillListingError):
                server.watches.peek(reloaded)

    server.watches.list_again()
    server.before_list = peek_during_the_readers_list

    assert server.watches.read(QUERY) == {"a": SimpleNamespace(uid="a")}
    assert (len(peeks), server.watches.read(reloaded)["a"].is_reloaded) == (1, True)
    assert server.heard[3:] == ["saw a", "listed"]


def test_a_task_that_outlasts_the_watches_gets_a_list_and_opens_no_watch(server):
    server.watches.close()
    server.uids = ["b"]
    assert (server.uids_read(), len(server.threads)) == (["b"], 1)


def test_a_refusal_is_a_warning_only_once_a_list_has_shown_that_the_server_is_up(server):
    def warnings():
        return [line["event"] for line in logs if line["log_level"] == "warning"]

    with capture_logs() as logs:
        server.follow([], [BROKEN], FORBIDDEN)
        assert warnings() == []
        for _ in range(2):
            server.uids_read()
            server.follow(FORBIDDEN)
    assert warnings() == ["watch_refused"]


def test_a_watch_ends_with_the_process(server):
    server.follow(StoppedError("stopping"))
    assert (server.heard[-1], [each.is_alive() for each in server.threads]) == ("broke", [False])
