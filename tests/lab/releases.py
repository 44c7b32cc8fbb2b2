"""The source of the last release comes from the repository's own history, and runs on today's dependencies."""

import subprocess
from pathlib import Path

import pytest

from tests.lab.tools import installed

ROOT = Path(__file__).parents[2]
LAST_RELEASE = "0.3.0"
_COMMIT = "77c9d40"


def release_source():
    def unpack(folder):
        archive = subprocess.run(["git", "archive", _COMMIT], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    if subprocess.run(["git", "cat-file", "-e", _COMMIT], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"NOT TESTED: this checkout lacks the commit of release {LAST_RELEASE}, as a shallow clone does")
    return installed(f"kueue-gc-{LAST_RELEASE}", unpack)


def as_release():
    """Gives the variables under which the lab's `run` and `Daemon` run that release."""
    return {"PYTHONPATH": release_source() / "gc"}
