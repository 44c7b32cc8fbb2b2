"""Whatever is wrong with the store or the config, and however many ask, the API stays available."""

import asyncio
import gc
import json
import re
import tempfile
import threading
import time
from functools import partial

import pytest

from kueue_gc.cluster.connection import connect
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.history_api import check_history_api
from kueue_gc.history.api import records, tls, turns
from kueue_gc.history.api.access import View
from kueue_gc.history.api.objects import Shape, StatusError
from kueue_gc.history.api.protocol import parse_query, parse_zone
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.backend import StoreError
from kueue_gc.history.store.reader import read_newest, read_store
from tests.history.api.conftest import shared_store
from tests.history.api.scene import ROOT
from tests.history.store.test_formats import put_saved_store
from tests.history.stores import fill, make_record, ran
from tests.lab.api import ApiError
from tests.lab.process import free_port
from tests.lab.product import run
from tests.lab.waiting import wait_for

pytestmark = pytest.mark.e2e


def doctors_word(cluster):
    return check_history_api(connect(cluster.lab.kubeconfig, None, 60).client).grade


@pytest.mark.parametrize("fault", ["the store is away", "the config is refused"])
def test_a_fault_gives_503_only_to_queries_and_a_namespace_can_still_be_deleted(cluster, tmp_path, fault):
    good = shared_store(str(tmp_path / "history.db"))
    away = {"history": {"url": f"postgresql://gc:s3cr3t@127.0.0.1:{free_port()}/history"}}
    with cluster.serving(good | (away if fault == "the store is away" else {"retentoin": {}})) as serve:
        with cluster.registered(serve):
            with pytest.raises(ApiError, match="ask an admin") as refusal:
                cluster.api.request("GET", f"{ROOT}/workloadrecords")
            assert (refusal.value.status, "127.0.0.1" in str(refusal.value)) == (503, False)
            namespace = cluster.lab.namespace()
            cluster.api.delete("Namespace", None, namespace)
            wait_for(lambda: not cluster.api.find("Namespace", None, namespace), "the namespace to go", 120)
            assert cluster.is_available()
            assert doctors_word(cluster) == "problem"

            serve.write_config(good)
            serve.wait_for(lambda: cluster.api.answers(f"{ROOT}/workloadrecords"), "the fixed config")
            assert doctors_word(cluster) == "ok"
        assert (serve.terminate(), "s3cr3t" in serve.stderr) == (0, False)


def test_a_store_of_an_older_format_gives_503_until_a_writer_has_migrated_it(cluster, url):
    put_saved_store(url, 2)
    with cluster.serving({"clusterName": "prod", "history": {"url": url}}) as serve:
        ask = partial(
            serve.get,
            f"{ROOT}/workloadrecords",
            cluster.proxy,
            {"X-Remote-User": "lab-admin", "X-Remote-Group": "system:masters"},
        )
        status, text = ask()
        assert (status, "older format" in text, serve.get(ROOT, cluster.proxy)[0]) == (503, True, 200)
        fill(url, [make_record("a/b")])
        assert ask()[0] == 200


def test_where_it_is_not_served_the_commands_say_what_an_admin_would_turn_on(cluster, users):
    result = run("usage", kubeconfig=users.vision)
    assert (result.status, "historyApi.enabled" in result.stderr) == (2, True)
    assert doctors_word(cluster) == "skipped"


def pages(url, **parameters):
    while True:
        with read_store(lambda: url, time.time()) as reader:
            part = records.list_records(reader, View("prod"), Shape("WorkloadRecord", False, parameters))
        page = json.loads(part.body)
        yield [each["metadata"]["uid"] for each in page["items"]]
        if "continue" not in page["metadata"]:
            return
        parameters |= page["metadata"]


@pytest.mark.parametrize("bound", [("LONGEST_PAGE", 4), ("_MOST_BYTES", 1), ("_LONGEST_SCAN", 0)])
def test_pages_are_bounded_and_together_have_each_record_once_although_many_are_as_old(url, bound, monkeypatch):
    saved = [make_record(f"a/n{n}", ran(1, 2), created=n // 5, labels={"odd": "y"} if n % 2 else {}) for n in range(20)]
    fill(url, saved)
    monkeypatch.setattr(records, *bound)
    found = list(pages(url, labelSelector="odd", limit="1000"))
    assert max(map(len, found)) <= 4
    assert [uid for page in found for uid in page] == [each.uid for each in reversed(saved) if each.labels]


def unpaged(url, as_table=False, **parameters):
    """Yields each part of the answer to a list without `limit`."""
    read = partial(records.list_records, view=View("prod"), shape=Shape("WorkloadRecord", as_table, parameters))
    while read:
        with read_store(lambda: url, time.time()) as reader:
            body, read = read(reader)
        yield body


@pytest.mark.parametrize("bound", [("LONGEST_PAGE", 4), ("_MOST_BYTES", 1), ("_LONGEST_SCAN", 0)])
def test_a_list_without_a_limit_comes_in_bounded_parts_that_make_one_document(url, bound, monkeypatch):
    fill(url, saved := [make_record(f"a/n{n}", ran(1, 2), created=n // 5) for n in range(12)])
    monkeypatch.setattr(records, *bound)
    left_out = f"metadata.name!={saved[11].name},metadata.name!={saved[5].name},metadata.name!={saved[0].name}"
    parts = list(unpaged(url, fieldSelector=left_out))
    whole, expected = json.loads(b"".join(parts)), [saved[n].name for n in (10, 9, 8, 7, 6, 4, 3, 2, 1)]
    assert (whole["metadata"], [each["metadata"]["name"] for each in whole["items"]]) == ({}, expected)
    assert max(part.count(b'"WorkloadRecord"') for part in parts) <= 4
    table = json.loads(b"".join(unpaged(url, as_table=True, fieldSelector=left_out)))
    assert [row["cells"][0] for row in table["rows"]] == expected


def test_too_long_a_list_is_refused_before_it_begins_and_only_what_is_selected_counts(url, monkeypatch):
    fill(url, [make_record(f"a/n{n}", ran(1, 2), labels={"early": "y"} if n < 5 else {}) for n in range(6)])
    monkeypatch.setattr(records, "LONGEST_PAGE", 2)
    monkeypatch.setattr(records, "LONGEST_LIST", 5)
    with pytest.raises(ConfigError, match="limit and continue"):
        next(unpaged(url))
    assert len(json.loads(b"".join(unpaged(url, labelSelector="early")))["items"]) == 5
    assert sum(map(len, pages(url, limit="2"))) == 6


def test_a_query_that_takes_too_long_is_ended(url):
    fill(url, [make_record("a/b")])
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    with pytest.raises(StoreError, match="did not answer"), read_store(lambda: url, 0, limit=2) as reader:
        reader.connection.exec_driver_sql(endless)
    assert len(list(read_newest(lambda: url, RecordQuery(), 0))) == 1


@pytest.mark.parametrize(
    "hog", [lambda n: (f"user-{n}", "one"), lambda n: ("one", f"namespace-{n}")], ids=["by accounts", "by namespaces"]
)
def test_one_tenant_gets_one_thread_however_many_it_asks_for_and_the_surplus_gets_429(hog):
    release, started = threading.Event(), []

    async def scene():
        waiting = turns.Turns(lambda: False)

        async def ask(user, namespace, query):
            async with waiting.of_tenant(user, namespace):
                return await waiting.in_thread(query)

        flood = [asyncio.create_task(ask(*hog(n), lambda: (started.append(1), release.wait(60)))) for n in range(20)]
        while not started:
            await asyncio.sleep(0.01)
        answer = await ask("other", "other", lambda: len(started))
        release.set()
        return answer, await asyncio.gather(*flood, return_exceptions=True)

    running_meanwhile, results = asyncio.run(scene())
    assert (running_meanwhile, [each.code for each in results if isinstance(each, StatusError)]) == (1, [429] * 12)


def test_sums_leave_a_thread_for_records_and_then_go_in_the_order_of_asking():
    release, order = threading.Semaphore(0), []

    async def scene():
        waiting = turns.Turns(lambda: False)

        async def ask(name, query, is_sum=True):
            async with waiting.of_tenant(name, name):
                return await waiting.in_thread(query, is_sum)

        def start(name):
            return asyncio.create_task(ask(name, lambda: (order.append(name), release.acquire(timeout=60))))

        sums = [start(name) for name in ("first", "second", "first", "third")]
        while len(order) < 2:
            await asyncio.sleep(0.01)
        started_meanwhile = await ask("reader", lambda: sorted(order), is_sum=False)
        release.release()
        while len(order) < 3:
            await asyncio.sleep(0.01)
        release.release(3)
        await asyncio.gather(*sums)
        return started_meanwhile

    assert (asyncio.run(scene()), order[2:]) == (["first", "second"], ["third", "first"])


def test_tenants_that_fill_their_queues_leave_places_for_others_and_the_places_are_bounded():
    async def scene():
        waiting, release = turns.Turns(lambda: False), asyncio.Event()

        async def ask(name):
            async with waiting.of_tenant(name, name):
                await release.wait()

        names = [*(f"greedy-{n // 8}" for n in range(80)), "modest", *(f"late-{n}" for n in range(80))]
        asking = asyncio.gather(*map(ask, names), return_exceptions=True)
        await asyncio.sleep(0)
        release.set()
        return [name for name, refusal in zip(names, await asking, strict=True) if not refusal]

    answered = asyncio.run(scene())
    assert ("modest" in answered, len(answered)) == (True, turns.MOST_QUERIES)


def test_while_sqlites_log_is_long_queries_leave_a_gap_in_which_nobody_reads():
    reading, looks = [], []

    def log_is_long():
        looks.append(len(reading))
        return 1 < len(looks) < 4

    def query():
        reading.append(1)
        time.sleep(0.2)
        reading.pop()

    async def scene():
        waiting = turns.Turns(log_is_long)
        await asyncio.gather(*(waiting.in_thread(query) for _ in range(2)))

    asyncio.run(scene())
    assert looks[2:] == [0, 0]


def test_a_volume_that_hangs_holds_up_queries_and_not_the_loop_that_answers_the_probes():
    asked, loop_went_on = threading.Event(), threading.Event()
    seen = []

    def log_is_long():
        asked.set()
        seen.append(loop_went_on.wait(10))
        return False

    async def scene():
        query = asyncio.create_task(turns.Turns(log_is_long).in_thread(lambda: None))
        await asyncio.to_thread(asked.wait)
        loop_went_on.set()
        await query

    asyncio.run(scene())
    assert seen == [True]


def test_the_globs_that_tenants_send_do_not_pile_up_in_memory():
    def compiled_patterns():
        return sum(isinstance(each, re.Pattern) for each in gc.get_objects())

    before, one = compiled_patterns(), make_record("a/b")
    assert not any(parse_query({"queues": f"q{n}*"}).selects(one) for n in range(4000))
    assert compiled_patterns() - before < 3000
    with pytest.raises(ConfigError, match="queues: has a value of over"):
        parse_query({"queues": "*a" * 1000})


@pytest.mark.parametrize("name", ["Europe", "__init__/x", "a/" * 2000 + "a"], ids=["folder", "module", "deep"])
def test_an_odd_time_zone_is_a_bad_request_and_no_failure(name):
    with pytest.raises(ConfigError, match="not the name of a time zone"):
        parse_zone({"timeZone": name}, "UTC")


def test_a_temporary_folder_that_fails_is_an_error_that_the_server_outlasts(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(OperationError, match="temporary file"):
        tls.server_context(tls.make_certificate(), "")
