"""Installs the programs that the lab runs, each on first use, into a cache.

    subprocess.run([tool("helm"), "version"])

The cache is $KUEUE_LAB_CACHE, or kueue-gc-lab in the user's cache folder. A program found in
the folder $KUBEBUILDER_ASSETS is used instead of being installed. PostgreSQL refuses to run as root,
and no other user can read root's home, so for root it goes into /var/cache/kueue-gc-lab.
"""

import asyncio
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

NEWEST_KUEUE = "v0.19.2"
KUEUE_VERSION = os.environ.get("KUEUE_LAB_VERSION") or NEWEST_KUEUE
KUEUE_MINOR = int(KUEUE_VERSION.split(".")[1])
KUEUE_MODULE = "sigs.k8s.io/kueue"
# conda-forge's prometheus package has no promtool. This is the module of Prometheus 3.5.0.
PROMETHEUS_MODULE = "github.com/prometheus/prometheus@v0.305.0"
OLDEST_GO = (1, 26)
_CACHE_FOR_ALL_USERS = Path("/var/cache/kueue-gc-lab")

PACKAGES = {
    "etcd": "etcd==3.4.16",
    "kube-apiserver": "kubernetes-server==1.34.3",
    "kube-controller-manager": "kubernetes-server==1.34.3",
    "kube-scheduler": "kubernetes-server==1.34.3",
    "kubelet": "kubernetes-server==1.34.3",
    "kubectl": "kubernetes-client==1.34.3",
    "helm": "kubernetes-helm==3.19.0",
    "helm@4": "kubernetes-helm==4.2.0",
    "kustomize": "kustomize==5.8.1",
    "prometheus": "prometheus==2.34.0",
    "postgres": "postgresql==17.10",
    "pg_dump": "postgresql==17.10",
    "psql": "postgresql==17.10",
    "python3.13": "python=3.13",
    "go": "go-nocgo==1.26.3",
}


class Operator(NamedTuple):
    module: str
    version: str
    main: str | Path  # This is a package of the module, or a Go file of the lab's own.
    crds: str
    webhooks: str | None = None


_COMPONENTS = ("config/components/crd/bases/*.yaml", "config/components/webhook/manifests.yaml")
OPERATORS = {
    "jobset": Operator("sigs.k8s.io/jobset", "v0.12.0", "", *_COMPONENTS),
    "lws": Operator("sigs.k8s.io/lws", "v0.9.0", "/cmd", "config/crd/bases/*.yaml", "config/webhook/manifests.yaml"),
    "pytorch": Operator(
        "github.com/kubeflow/training-operator",
        "v1.9.3",
        Path(__file__).with_name("pytorch_operator.go"),
        "manifests/base/crds/*_pytorchjobs.yaml",
    ),
    "ray": Operator(
        "github.com/ray-project/kuberay/ray-operator",
        "v1.6.2",
        Path(__file__).with_name("ray_operator.go"),
        "config/crd/bases/*.yaml",
    ),
}

switched_off = False  # by `make test-fast`


class SwitchedOff(Exception):
    """This run leaves out whatever needs one of the lab's programs."""


class Unavailable(Exception):
    """A program cannot be had on this machine. The message says why."""


def cache():
    if chosen := os.environ.get("KUEUE_LAB_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kueue-gc-lab"


def tool(name):
    """The path of a program named in PACKAGES, or of promtool."""
    if switched_off:
        raise SwitchedOff
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (Path(assets) / name).is_file():
        return Path(assets).absolute() / name
    if name == "go" and (found := _machines_go()):
        return found
    if name == "promtool":
        return installed(f"promtool-{PROMETHEUS_MODULE.partition('@')[2]}", _build_promtool) / name
    spec = PACKAGES[name]
    within = _CACHE_FOR_ALL_USERS if spec == PACKAGES["postgres"] and os.geteuid() == 0 else None
    folder = installed(re.sub("=+", "-", spec), lambda folder: _install_package(spec, folder), within)
    return folder / "bin" / name.partition("@")[0]


def kueue_release():
    """A folder with the program `kueue`, its CRDs in crds/ and its webhooks.yaml."""
    return installed(f"kueue-{KUEUE_VERSION}", _build_kueue)


def operator_release(name):
    """A folder with the program of one of the OPERATORS, its CRDs in crds/ and any webhooks.yaml."""
    return installed(f"{name}-{OPERATORS[name].version}", lambda folder: _build_operator(name, folder))


def kueue_roles():
    """A folder with Kueue's roles batch-user and batch-admin, and with the roles that aggregate into them."""

    def copy(folder):
        for path in (_source(folder, f"{KUEUE_MODULE}@{KUEUE_VERSION}") / "config/components/rbac").glob("*.yaml"):
            if "rbac.kueue.x-k8s.io/batch-" in path.read_text():
                shutil.copyfile(path, folder / path.name)

    return installed(f"kueue-roles-{KUEUE_VERSION}", copy)


def installed(name, install, within=None):
    """The cache's folder of this name, which install(folder) fills on first use."""
    if switched_off:
        raise SwitchedOff
    # Conda packages have their own path written into them, so an install cannot be made elsewhere
    # and renamed. A marker, written last, is what makes it count.
    within = within or cache()
    folder = within / name
    marker = folder / ".complete"
    if marker.exists():
        return folder
    try:
        within.mkdir(parents=True, exist_ok=True)
        with (within / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                print(f"lab: installing {name} into {within} (first use only)", file=sys.stderr)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                install(folder)
                marker.touch()
    except Exception as error:  # rattler's errors have no common base class
        raise Unavailable(f"could not install {name}: {error}") from error
    return folder


def _install_package(spec, folder):
    import rattler

    async def install():
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=cache() / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=cache() / "packages", show_progress=False)

    asyncio.run(install())


def _machines_go():
    if not (found := shutil.which("go")):
        return None
    said = subprocess.run([found, "version"], capture_output=True, text=True).stdout
    version = re.search(r"go(\d+)\.(\d+)", said)
    return Path(found) if version and tuple(map(int, version.groups())) >= OLDEST_GO else None


def _go(folder, *args):
    env = {**os.environ, "GOBIN": str(folder), "GOWORK": "off"}
    done = subprocess.run([tool("go"), *args], cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"`go {' '.join(args)}` failed: {(done.stderr or done.stdout)[-1500:]}")
    return done.stdout


def _source(folder, module):
    return Path(json.loads(_go(folder, "mod", "download", "-json", module))["Dir"])


def _build_promtool(folder):
    print("lab: building promtool takes a few minutes", file=sys.stderr)
    # From inside the module, because `go install pkg@version` refuses one with replace directives.
    _go(folder, "install", "-C", str(_source(folder, PROMETHEUS_MODULE)), "./cmd/promtool")


def _build_kueue(folder):
    print("lab: building Kueue takes five to ten minutes", file=sys.stderr)
    _go(folder, "install", f"{KUEUE_MODULE}/cmd/kueue@{KUEUE_VERSION}")
    _copy_manifests(folder, f"{KUEUE_MODULE}@{KUEUE_VERSION}", *_COMPONENTS)


def _build_operator(name, folder):
    print(f"lab: building the {name} operator takes a minute or two, once Kueue is built", file=sys.stderr)
    module, version, main, crds, webhooks = OPERATORS[name]
    # A module that also requires Kueue gets Kueue's versions of the Kubernetes packages, which are compiled already.
    (folder / "go.mod").write_text(
        f"module lab\ngo 1.26.0\nrequire {KUEUE_MODULE} {NEWEST_KUEUE}\nrequire {module} {version}\n"
    )
    package = Path(shutil.copy(main, folder)).name if isinstance(main, Path) else module + main
    _go(folder, "build", "-mod=mod", "-buildvcs=false", "-ldflags=-s -w", "-o", name, package)
    _copy_manifests(folder, f"{module}@{version}", crds, webhooks)


def _copy_manifests(folder, module, crds, webhooks):
    source = _source(folder, module)
    (folder / "crds").mkdir()
    # This uses copyfile, because Go's module cache is read-only and copytree would keep that.
    for crd in source.glob(crds):
        shutil.copyfile(crd, folder / "crds" / crd.name)
    if webhooks:
        shutil.copyfile(source / webhooks, folder / "webhooks.yaml")


if __name__ == "__main__":  # the two slow installs, ahead of need
    tool("promtool")
    kueue_release()
