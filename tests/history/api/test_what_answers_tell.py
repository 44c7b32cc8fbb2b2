"""A tenant's answers depend on their own records alone, whatever else the store holds."""

import base64
import json
import time

import pytest
from msgspec.structs import replace

from kueue_gc.core.errors import ConfigError
from kueue_gc.history.api import records, usages
from kueue_gc.history.api.access import View
from kueue_gc.history.api.objects import Shape, StatusError
from kueue_gc.history.store.reader import read_store
from tests.history.stores import at, fill, make_record, ran, sql

VISION = View("prod", "vision", at(0))
OWN = [make_record(f"vision/{name}", ran(1, 2), created=1) for name in "abc"]
OTHERS = [make_record(f"speech/{name}", ran(1, 2), created=1, byte_resources=("speech.io/cache",)) for name in "abc"]


def page(url, **parameters):
    with read_store(lambda: url, time.time()) as reader:
        return json.loads(records.list_records(reader, VISION, Shape("WorkloadRecord", False, parameters)).body)


def usage(url, **parameters):
    with read_store(lambda: url, at(99)) as reader:
        return json.loads(usages.get_usage(reader, VISION, "2026-03", Shape("WorkloadUsage", False, parameters), "UTC"))


def uids(page):
    return [each["metadata"]["uid"] for each in page["items"]]


@pytest.fixture
def alone(tmp_path):
    """This store has only the tenant's own records."""
    fill(url := str(tmp_path / "alone.db"), OWN)
    return url


def test_a_continue_token_does_not_count_the_records_of_others(url, alone):
    fill(url, [*OTHERS, *OWN])
    assert page(url, limit="1")["metadata"]["continue"] == page(alone, limit="1")["metadata"]["continue"]


def test_a_token_that_names_a_record_of_others_is_like_one_that_names_none(url):
    fill(url, [OWN[0], OTHERS[0], OWN[1]])

    def after(uid):
        return uids(page(url, **{"continue": base64.urlsafe_b64encode(json.dumps([at(1), uid]).encode()).decode()}))

    assert after(OTHERS[0].uid) == after("no-such-uid") == [OWN[1].uid, OWN[0].uid]


def test_no_record_is_lost_if_the_last_one_of_a_page_is_pruned_before_the_next(alone):
    first = page(alone, limit="1")
    sql(alone, f"DELETE FROM workloads WHERE uid = '{OWN[2].uid}'")
    assert uids(first) + uids(page(alone, **first["metadata"])) == [each.uid for each in reversed(OWN)]


def test_a_newer_record_that_the_tenant_cannot_see_takes_no_name_from_theirs(url, alone):
    fill(url, [*OWN, make_record("speech/a", created=2)])
    fill(url, [make_record("vision/a", created=2, uid="elsewhere")], "other")
    assert page(url) == page(alone)


def test_the_name_of_an_older_record_gets_nothing_outside_the_view_or_under_another_name(url):
    fill(url, [*OWN, *OTHERS, earlier := make_record("vision/a", created=-1, uid="of-the-earlier-holder")])
    for uid in (OTHERS[0].uid, earlier.uid, OWN[1].uid):
        with read_store(lambda: url, at(99)) as reader, pytest.raises(StatusError, match="no record"):
            records.get_record(reader, VISION, f"{OWN[0].name}~{uid}", Shape("WorkloadRecord", False, {}))


def test_usage_does_not_name_the_resources_of_others(url, alone):
    fill(url, [*OTHERS, *OWN])
    assert usage(url, whole="true") == usage(alone, whole="true")


def test_usage_counts_only_the_tenants_own_workloads_that_never_started(url):
    waiting = [
        make_record("vision/own", created=4),
        make_record("speech/x", created=1),
        make_record("vision/earlier-holder", created=-1),
    ]
    fill(url, waiting, recorded=[(at(0), at(10))])
    fill(url, [make_record("vision/elsewhere", created=1)], "other", recorded=[(at(0), at(20))])
    (row,) = usage(url)["usage"]["rows"]
    assert (row["not_started"], row["longest_wait_seconds"]) == (1, 6 * 3600)


def test_a_multikueue_worker_does_not_tell_the_wait_in_its_managers_cluster(url):
    fill(url, [make_record("vision/job", ran(10, 20), created=10, worker_copy=True)])
    before = usage(url)
    fill(url, [replace(make_record("vision/job", ran(10, 20, delegated_to="prod")), uid="on-the-manager")], "manager")
    assert (usage(url), before["usage"]["rows"][0]["wait_p50_seconds"]) == (before, 0)


def test_a_multikueue_manager_does_not_tell_what_its_workers_recorded(url):
    fill(url, [make_record("vision/job", ran(10, 20, delegated_to="east"))])
    before = usage(url)
    fill(
        url,
        [replace(make_record("vision/job", ran(10, 20), created=10, worker_copy=True), uid="on-the-worker")],
        "east",
    )
    assert (usage(url), before["usage"]["rows"][0]["workloads"]) == (before, 1)


def test_usage_with_too_many_rows_is_refused(alone, monkeypatch):
    monkeypatch.setattr(usages, "MOST_ROWS", 1)
    with pytest.raises(ConfigError, match="group by fewer keys"):
        usage(alone)
