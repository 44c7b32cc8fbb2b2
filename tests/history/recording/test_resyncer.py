"""The resyncer mends watches without adding much load."""

from kueue_gc.api.errors import ApiError
from kueue_gc.core.inventory import Inventory
from kueue_gc.history.recording.resyncer import Resyncer


def test_watches_that_keep_breaking_are_mended_ever_more_slowly(start):
    process, reads = start(), []

    def refuse():
        reads.append(second)
        raise ApiError("forbidden", 403)

    resyncer = Resyncer(process.recorder, refuse, lambda: None)
    for second in range(200):
        resyncer.step(lambda: second)  # noqa: B023

    assert reads == [0, 1, 3, 7, 15, 31, 63, 123, 183]


def test_owners_that_could_not_be_read_are_tried_again_until_they_can(start):
    process, answers = start(), [Inventory([], degraded=True), Inventory([]), Inventory([])]
    process.lists()

    resyncer = Resyncer(process.recorder, lambda: answers.pop(0), lambda: None)
    for second in range(30):
        resyncer.step(lambda: second)  # noqa: B023

    assert len(answers) == 1
