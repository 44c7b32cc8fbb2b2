"""The recorder starts its watches, and has them list again, without adding much load."""

from kueue_gc.api.errors import ApiError
from kueue_gc.api.watch import StillListingError
from kueue_gc.core.inventory import Inventory
from kueue_gc.history.recording import subscription


def seconds_at_which(called, process, until, each_second=lambda: None):
    found = []
    for second in range(until):
        called.reset_mock()
        each_second()
        process.recorder.subscription.step(second, store_works=True)
        found += [second] * called.called
    return found


def test_a_watch_that_is_refused_is_tried_ever_more_slowly(start):
    process = start()
    process.source.peek.side_effect = ApiError("forbidden", 403)

    assert seconds_at_which(process.source.peek, process, 200) == [0, 1, 3, 7, 15, 31, 63, 123, 183]


def test_lists_that_do_not_help_are_made_ever_more_slowly(start):
    process = start()
    asked_at = seconds_at_which(process.source.list_again, process, 200, process.handler.needs_list.set)

    assert asked_at == [0, 1, 3, 7, 15, 31, 63, 123, 183]


def test_a_long_list_is_not_cut_short_by_a_request_for_another(start):
    process = start()
    process.source.peek.side_effect = StillListingError

    assert seconds_at_which(process.source.list_again, process, 200, process.handler.needs_list.set) == [0]


def test_owners_that_could_not_be_read_are_tried_again_until_they_can(start, monkeypatch):
    process, answers = start(), [Inventory([], degraded=True), Inventory([]), Inventory([])]
    monkeypatch.setattr(subscription, "gather", lambda *_: (answers.pop(0), None))
    process.lists()

    for second in range(30):
        process.recorder.subscription.step(second, store_works=True)

    assert len(answers) == 1
