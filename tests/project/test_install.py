"""Installed outside the checkout, as a user would install it, it collects."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.lab.objects import finished_job
from tests.lab.product import environment
from tests.lab.tools import Unavailable

ROOT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        raise Unavailable("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_collects(lab, namespace, tmp_path, source):
    """The dependencies are borrowed from the tests' own environment, so this needs no network."""
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/python*/site-packages"))
    # A folder named in a .pth file is not searched for more of them, so the checkout stays out of reach.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed", source(tmp_path)]
    subprocess.run([venv / "bin/python", "-m", "pip", *install], check=True)
    lab.load(finished_job(namespace, "old", 2 * 86400))

    def call(*command):
        options = {"cwd": tmp_path, "env": environment(tmp_path), "text": True}
        return subprocess.check_output([venv / "bin" / command[0], *command[1:]], **options)

    assert str(packages) in call("python", "-c", "import kueue_gc; print(kueue_gc.__file__)")
    where = ("-n", namespace, "--kubeconfig", lab.kubeconfig)
    assert "job-old" in call("kueue-gc", "report", "-o", "html", *where)
    assert "Deleted 1 of 1" in call("kueue-gc", "run", "--once", "--no-dry-run", *where)
    assert (lab.api.names("Workload", namespace), lab.api.names("Job", namespace)) == (set(), {"old"})
