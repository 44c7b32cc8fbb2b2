"""A function can run in a process with mounts of its own, to meet a disk that is really full or really read-only."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

_UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]


def with_own_mounts(function, folder, *words):
    """Calls a module's function with the folder and the words. No other process sees what it mounts."""
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let a process have mounts of its own")
    code = (
        f"import pathlib, sys; from {function.__module__} import {function.__name__} as function; "
        "function(pathlib.Path(sys.argv[1]), *sys.argv[2:])"
    )
    command = [*_UNSHARE, sys.executable, "-c", code, str(folder), *words]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def mount_small_disk(folder, megabytes):
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)


def make_read_only(folder):
    subprocess.run(["mount", "-o", "remount,bind,ro", folder], check=True)
