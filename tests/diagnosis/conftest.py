import pytest

from tests.diagnosis.dumps import items_of, write_dump


@pytest.fixture
def edited(tmp_path):
    """Writes a copy of a dump, without some kinds and with more objects."""

    def write(path, without=(), more=()):
        items = [each for each in items_of(path) if each["kind"] not in without]
        return write_dump(tmp_path / "dump.json", [*items, *more])

    return write
