"""The source of an earlier release comes from the repository's own history, and runs on today's dependencies."""

import subprocess
from pathlib import Path

import pytest

from tests.lab.tools import installed

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1.0": "8786672", "0.2.0": "2d5674d"}


def release_source(version):
    def unpack(folder):
        archive = subprocess.run(["git", "archive", RELEASES[version]], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    if subprocess.run(["git", "cat-file", "-e", RELEASES[version]], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"NOT TESTED: this checkout lacks the commit of release {version}, as a shallow clone does")
    return installed(f"kueue-gc-{version}", unpack)


def as_release(version):
    """Gives the variables under which the lab's `run` and `Daemon` run that release."""
    return {"PYTHONPATH": release_source(version) / "gc"}
