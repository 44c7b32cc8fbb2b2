"""A reader lets the database filter, and holds only a few records at a time."""

import tracemalloc

import pytest

from kueue_gc.core.selectors import parse_selector
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.reader import read_newest, read_store
from tests.history.stores import at, fill, make_record, ran

LIVES = [
    make_record(
        "team-a/moved", ran(0, 1, local_queue="day_1"), local_queue="night", labels={"team": "a", "x.io/size": "8"}
    ),
    make_record("team-b/spot", ran(0, 1, cluster_queue="50%"), created=-1, labels={"team": ""}),
    make_record("other/waits", created=-2, local_queue="dayx1"),
]


def test_the_database_itself_finds_exactly_the_records_that_match(url):
    fill(url, LIVES)
    for filters, names in (
        ({"namespaces": ("team-*",)}, "moved spot"),
        ({"namespaces": ("team-[!c]", "other")}, "moved spot waits"),
        ({"namespaces": ("team-??", "[", "*\\")}, ""),
        ({"queues": ("day_*",)}, "moved"),
        ({"queues": ("*%", "night")}, "moved spot"),
        ({"queues": ("none", "\0", "'")}, ""),
        ({"selector": parse_selector("team=a")}, "moved"),
        ({"selector": parse_selector("team=")}, "spot"),
        ({"selector": parse_selector("team!=a")}, "spot waits"),
        ({"selector": parse_selector("team in (a,b),x.io/size=8")}, "moved"),
        ({"selector": parse_selector("x.io/size>3")}, "moved"),
        ({"selector": parse_selector("!team")}, "waits"),
        ({"since": at(2)}, "waits"),
        ({"until": at(-0.5)}, "spot waits"),
    ):
        with read_store(lambda: url, at(3)) as reader:
            found = [record.record.owner_name for _, record in reader.scan(RecordQuery(**filters)) if record]
            assert (found, reader.count(RecordQuery(**filters), 9)) == (names.split(), len(found)), filters


@pytest.mark.parametrize(
    "filters", [{"namespaces": ("team-[xy]", "TEAM-*")}, {"selector": parse_selector("x.io/size<3")}]
)
def test_what_the_database_cannot_rule_out_is_still_not_shown(url, filters):
    fill(url, LIVES)
    assert list(read_newest(lambda: url, RecordQuery(**filters), at(3))) == []


def test_wide_records_are_read_a_few_at_a_time(url):
    images = tuple(f"{number:0300}" for number in range(2800))
    fill(url, [make_record(f"a/n{number}", created=number, images=images) for number in range(30)])
    tracemalloc.start()
    try:
        with read_store(lambda: url, at(99)) as reader:
            names = [record.record.owner_name for _, record in reader.scan(RecordQuery())]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert names == [f"n{number}" for number in reversed(range(30))]
    assert peak < 10_000_000  # All of them together take 25 MB as text alone.


def test_a_long_list_has_each_record_once_and_in_order(url):
    fill(url, [make_record(f"a/n{number}", created=number // 7) for number in range(800)])
    listed = [record.record.owner_name for record in read_newest(lambda: url, RecordQuery(), at(999))]
    assert listed == [f"n{number}" for number in reversed(range(800))]
