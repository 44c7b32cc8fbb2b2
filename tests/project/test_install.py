"""Installed outside the checkout, as a user would install it, it collects and serves history."""

import json
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path
from zipfile import ZipFile

import pytest

from kueue_gc import __version__
from tests.deploy.chart import NAME, documents, quietly, render
from tests.history.api.scene import Cluster
from tests.lab import product
from tests.lab.objects import finished_job
from tests.lab.product import environment
from tests.lab.tools import Unavailable
from tests.tools.dist import build

pytestmark = pytest.mark.e2e

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """What `make dist` builds."""
    folder = tmp_path_factory.mktemp("dist")
    build(folder)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def wheel(dist):
    return dist / f"kueue_gc-{__version__}-py3-none-any.whl"


def git_url(_):
    if not (ROOT / ".git").exists():
        raise Unavailable("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def test_the_packaged_chart_is_the_chart_and_the_source_archive_has_all_that_the_wheel_has(dist):
    packaged = quietly("helm", "template", NAME, dist / f"{NAME}-{__version__}.tgz", "--namespace", NAME)
    assert documents(packaged) == render()
    with tarfile.open(dist / f"kueue_gc-{__version__}.tar.gz") as archive, ZipFile(wheel(dist)) as built:
        sources = {name.partition("/")[2] for name in archive.getnames()}
        assert {f"gc/{name}" for name in built.namelist() if name.startswith("kueue_gc/")} <= sources
    assert not [name for name in sources if name.startswith((".venv", "dist/")) or name == "config.yaml"]


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_collects_and_serves_its_history(cluster, tmp_path, monkeypatch, dist, source):
    """The dependencies are borrowed from the tests' own environment, so this needs no network."""
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/python*/site-packages"))
    # A folder named in a .pth file is not searched for more of them, so the checkout stays out of reach.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed", source(dist)]
    subprocess.run([venv / "bin/python", "-m", "pip", *install], check=True)
    lab, namespace = cluster.lab, f"installed-{source.__name__.replace('_', '-')}"
    cluster.old_namespace(namespace, "2020-01-01T00:00:00Z")
    lab.load(finished_job(namespace, "old", 2 * 86400))
    history = {"KUEUE_GC_HISTORY__URL": str(tmp_path / "history.db")}

    def call(*command):
        options = {"cwd": tmp_path, "env": environment(tmp_path, history), "text": True}
        return subprocess.check_output([venv / "bin" / command[0], *command[1:]], **options)

    assert str(packages) in call("python", "-c", "import kueue_gc; print(kueue_gc.__file__)")
    where = ("-n", namespace, "--kubeconfig", lab.kubeconfig)
    assert "job-old" in call("kueue-gc", "report", "-o", "html", *where)
    assert "Deleted 1 of 1" in call("kueue-gc", "run", "--once", "--no-dry-run", *where)
    assert (lab.api.names("Workload", namespace), lab.api.names("Job", namespace)) == (set(), {"old"})
    (record,) = json.loads(call("kueue-gc", "history", "-o", "json"))["workloads"]
    assert (record["owner"], record["outcome"], record["removed_by"]) == ("Job/old", "succeeded", "kueue-gc")
    assert namespace in call("kueue-gc", "usage", "-o", "html")
    monkeypatch.setattr(product, "COMMAND", venv / "bin/kueue-gc")
    with cluster.serving({}, env=history) as serve, cluster.registered(serve):
        assert "job-old" in cluster.kubectl(lab.kubeconfig, "get", "workloadrecords", "-n", namespace).stdout
