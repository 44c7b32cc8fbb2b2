"""All that the releases offered still holds. Each has a recording in tests/data/compat, made by tests/tools/interface.

A failure here is a break for users: put back what is missing, and leave the recording as it is.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kueue_gc
from tests.tools.interface.facts import INPUTS, running_source
from tests.tools.interface.parts import PARTS, record


def recordings(part):
    """Gives the facts of each release that had this part."""
    found = {path.parent.name: set(path.read_text().splitlines()) for path in INPUTS.glob(f"*/{part}.txt")}
    assert found
    assert all(found.values())
    return found


def lost(part):
    return sorted(set().union(*recordings(part).values()) - record(part))


@pytest.mark.parametrize("part", PARTS)
def test_what_was_released_still_holds(part):
    today = record(part)
    missing = [f"{release}: {fact}" for release, facts in recordings(part).items() for fact in sorted(facts - today)]
    assert not missing, "No longer true:\n" + "\n".join(missing)


def test_the_entry_point_the_module_and_the_version_stay():
    def said(*args):
        return subprocess.run([sys.executable, *args, "--version"], capture_output=True, text=True, check=True).stdout

    expected = f"kueue-gc, version {kueue_gc.__version__}\n"
    assert said("-m", "kueue_gc") == said("-c", "from kueue_gc.app.main import main; main()") == expected


@pytest.fixture
def edit(tmp_path):
    """Replaces text in a copy of the source, which the lab then runs."""
    package = shutil.copytree(Path(kueue_gc.__file__).parent, tmp_path / "kueue_gc")

    def edit(file, old, new):
        text = (package / file).read_text()
        assert old in text
        (package / file).write_text(text.replace(old, new))

    with running_source(tmp_path):
        yield edit


def test_a_renamed_flag_is_noticed_and_a_new_one_is_let_through(edit):
    edit("app/commands/run.py", '"--once",', '"--one-time", "once",')
    edit("app/commands/doctor.py", "@common_options", '@common_options\n@click.option("--new", expose_value=False)')
    assert lost("commands") == ["kueue-gc run --once takes no value"]


def test_a_renamed_key_and_a_changed_default_are_noticed(edit):
    edit("config/settings.py", "batch_size:", "batch_length:")
    edit("config/settings.py", 'written("30s")', 'written("31s")')
    by_default = [fact for fact in lost("config") if fact.startswith("by default")]
    assert by_default == ['by default, api.timeout is "30s"', "by default, pacing.batchSize is 500"]


def test_a_renamed_metric_is_noticed(edit):
    edit("daemon/metrics.py", '"reclaimed_bytes"', '"freed_bytes"')
    assert lost("daemon") == ["metric kueue_gc_reclaimed_bytes_total is a counter with the labels {}"]
