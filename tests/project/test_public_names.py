"""What the last release showed still works. A name may leave the saved list only with a step in the changelog."""

import subprocess
import sys

import yaml

from kueue_gc import __version__
from tests.project.public_names import DATA, public_names


def test_each_released_name_is_still_there_and_csv_columns_keep_their_places():
    released, today = yaml.safe_load((DATA / "public-names.yaml").read_text()), public_names()
    lost = [f"{group}: {name}" for group, names in released.items() for name in names if name not in today[group]]
    assert lost == []
    for group in (each for each in released if each.endswith("CSV")):
        assert today[group][: len(released[group])] == released[group]


def test_the_entry_point_the_module_and_the_version_stay():
    def said(*args):
        return subprocess.run([sys.executable, *args, "--version"], capture_output=True, text=True, check=True).stdout

    expected = f"kueue-gc, version {__version__}\n"
    assert said("-m", "kueue_gc") == said("-c", "from kueue_gc.app.main import main; main()") == expected
