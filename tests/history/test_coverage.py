"""Which time counts as recorded, and what is said of the rest."""

import pytest

from kueue_gc.history.coverage import Coverage


@pytest.mark.parametrize(
    ("periods", "gaps"),
    [
        ([], [(100, 1000, 0)]),
        ([(0, 995)], []),
        ([(0, 900)], [(900, 1000, 0)]),
        ([(0, 50), (200, 300), (250, 280), (300.5, 400), (500, 999)], [(100, 200, 0), (400, 500, 0)]),
        ([(50, 50), (200, 200), (300, 300), (400, 999)], [(100, 400, 2)]),
    ],
)
def test_the_gaps_are_the_past_in_which_nobody_was_recording(periods, gaps):
    assert list(Coverage(1000, {"prod": periods}, {}).gaps("prod", 100, 5000)) == gaps


def test_gaps_beyond_a_hundred_are_summed_up():
    coverage = Coverage(900_000, {"": [(n * 1000 + 200, n * 1000 + 1000) for n in range(103)]}, {})
    warnings = list(coverage.warnings([], 0, 103_000))
    assert (len(warnings), warnings[-1]) == (101, "Nobody was recording in 3 shorter gaps, of 600s in all.")


def test_gaps_of_under_a_minute_share_one_line():
    coverage = Coverage(9000, {"": [(0, 100), (110, 200), (259, 300), (360, 9000)]}, {})
    assert list(coverage.warnings([], 0, 9000)) == [
        "Nobody was recording from 1970-01-01T00:05:00Z to 1970-01-01T00:06:00Z.",
        "Nobody was recording in 2 shorter gaps, of 69s in all.",
    ]
    assert list(coverage.warnings([], 0, 200)) == ["Nobody was recording in 1 short gap, of 10s in all."]


def test_pruned_time_and_the_future_do_not_count_as_recorded():
    coverage = Coverage(1000, {"prod": [(0, 500), (600, 1000)]}, {"prod": 200})
    assert coverage.recorded_seconds("prod", 100, 5000) == 700
