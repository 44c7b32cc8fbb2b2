"""Builds images with buildah, from Debian's packages, so that none is pulled.

The store is in the lab's cache. The user's own images are untouched, and a build redoes only the layers that changed.
"""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from tests.lab.tools import Unavailable, cache, installed

BUSYBOX = "localhost/busybox:1"
_BASE = "localhost/base"
_SUITE = "bookworm"
_TRUST = "/etc/ssl/certs/ca-certificates.crt"


def require(*programs):
    """Raises Unavailable unless this is root, and the machine has these programs."""
    missing = [name for name in programs if not shutil.which(name)]
    if missing or os.geteuid():
        raise Unavailable(f"this needs {' and '.join(missing) or 'root'}")


def buildah(*args):
    store = cache() / "images"
    options = "--root", store / "root", "--runroot", store / "run", "--storage-driver", "overlay"
    # The driver makes a mount of its own folder, which a mount namespace keeps off the machine.
    done = subprocess.run(["unshare", "--mount", "buildah", *options, *args], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(f"buildah {args[0]} failed:\n{done.stdout[-4000:]}")
    return done.stdout.strip()


def debian_packages(*names):
    """A folder with the files of these packages, which are not installed on the machine."""

    def unpack(folder):
        subprocess.run(["apt-get", "download", "-qq", *names], cwd=folder, capture_output=True, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, folder], check=True)
            package.unlink()

    return installed("-".join(("debian", *names)), unpack)


def build_busybox():
    """Builds BUSYBOX, which sleeps for ever unless it is given a command."""
    root = debian_packages("busybox-static")
    container = buildah("from", "scratch")
    buildah("add", container, next(root.glob("**/bin/busybox")), "/bin/busybox")
    buildah("run", "--isolation", "chroot", container, "/bin/busybox", "--install", "-s", "/bin")
    buildah("config", "--env", "PATH=/bin", "--cmd", "sleep infinity", container)
    buildah("commit", "--quiet", "--rm", container, BUSYBOX)


def build_product(checkout, name):
    """Builds a checkout's Dockerfile, on a Debian base with Python."""
    require("buildah", "debootstrap")
    if f"{_BASE}:" not in buildah("images", "--format", "{{.Name}}:{{.Tag}}"):
        _build_base()
    flags = "--layers", "--isolation", "chroot", "--pull-never", "--build-arg", f"BASE_IMAGE={_BASE}"
    # The first stage gets a name too, or its layers would be pruned with those of earlier builds.
    buildah("build", *flags, "--target", "build", "--tag", f"{name}-build", checkout)
    buildah("build", *flags, "--tag", name, checkout)
    buildah("rmi", "--prune")


def _build_base():
    container = buildah("from", "scratch")
    buildah("add", container, installed(f"debian-{_SUITE}", _bootstrap) / "root", "/")
    # The build must trust what this machine trusts, in case packages come through a proxy.
    buildah("add", container, Path(ssl.get_default_verify_paths().cafile or _TRUST).resolve(), _TRUST)
    buildah("config", "--env", f"PIP_CERT={_TRUST}", container)
    buildah("commit", "--quiet", "--rm", container, _BASE)


def _bootstrap(folder):
    packages = "--include=python3,python3-venv,ca-certificates"
    subprocess.run(["debootstrap", "--variant=minbase", packages, _SUITE, folder / "root"], check=True)
    for package in (folder / "root/var/cache/apt/archives").glob("*.deb"):
        package.unlink()
