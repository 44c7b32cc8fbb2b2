"""`make image-test`: builds the Dockerfile with buildah, and runs the result against the lab as the chart would.

The base is a Debian root from debootstrap, so no image is pulled. It needs root, buildah and debootstrap.
"""

import json
import os
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

import urllib3

from tests.deploy.chart import NAME, ROOT, install
from tests.deploy.pod import Pod
from tests.lab.control_plane import Lab
from tests.lab.objects import finished_job
from tests.lab.process import free_port, spawn
from tests.lab.tools import installed
from tests.lab.waiting import wait_for

SUITE = "bookworm"
_TRUST = "/etc/ssl/certs/ca-certificates.crt"


def main():
    missing = [name for name in ("buildah", "debootstrap", "unshare") if not shutil.which(name)]
    if missing or os.geteuid():
        sys.exit(f"make image-test needs {' and '.join(missing) or 'root'}")
    with tempfile.TemporaryDirectory(prefix="kueue-gc-image-") as name:
        folder = Path(name)
        root, config = build(folder)
        check_contents(root, config)
        with Lab() as lab:
            check_running(lab, root, config, folder)


def build(folder):
    """The image's root and its OCI config. The store is a private one, so the user's own images are untouched."""

    def buildah(*args, stdout=subprocess.PIPE):
        store = "--root", folder / "store", "--runroot", folder / "run", "--storage-driver", "vfs"
        done = subprocess.run(["buildah", *store, *args], stdout=stdout, text=True, check=True)
        return (done.stdout or "").strip()

    base = buildah("from", "scratch")
    buildah("add", base, installed(f"debian-{SUITE}", _bootstrap) / "root", "/")
    # The build must trust what this machine trusts, in case packages come through a proxy.
    buildah("add", base, Path(ssl.get_default_verify_paths().cafile or _TRUST).resolve(), _TRUST)
    buildah("config", "--env", f"PIP_CERT={_TRUST}", base)
    buildah("commit", "--quiet", "--rm", base, "localhost/base")
    flags = "--isolation", "chroot", "--pull-never", "--build-arg", "BASE_IMAGE=localhost/base"
    buildah("build", *flags, "--tag", f"localhost/{NAME}", ROOT, stdout=None)
    config = json.loads(buildah("inspect", "--type", "image", f"localhost/{NAME}"))["OCIv1"]["config"]
    return Path(buildah("mount", buildah("from", "--pull-never", f"localhost/{NAME}"))), config


def _bootstrap(folder):
    packages = "--include=python3,python3-venv,ca-certificates"
    subprocess.run(["debootstrap", "--variant=minbase", packages, SUITE, folder / "root"], check=True)
    for package in (folder / "root/var/cache/apt/archives").glob("*.deb"):
        package.unlink()


def check(holds, claim):
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit(1)


def check_contents(root, config):
    check(config["Entrypoint"] + config["Cmd"] == [NAME, "run"], "the image's command is `kueue-gc run`")
    (packages,) = (root / "opt" / NAME / "lib").glob("python*/site-packages")
    sources = list(packages.rglob("*.py"))
    compiled = all(any((each.parent / "__pycache__").glob(f"{each.stem}.*.pyc")) for each in sources)
    check(sources and compiled, f"all {len(sources)} modules are precompiled")
    leftovers = [packages / "pip", packages / "hatchling", root / "src", root / "opt/build"]
    check(not any(each.exists() for each in leftovers), "the build's tools and sources are left behind")


def check_running(lab, root, config, folder):
    home, team = lab.namespace(), lab.namespace()
    job, due = finished_job(team, "old", ago=2 * 86400)
    lab.load(job, due)
    install(lab, home, {"config": {"dryRun": False}})
    pod, address = Pod(lab, home, folder / "pod"), f"127.0.0.1:{free_port()}"
    env = dict(each.split("=", 1) for each in config["Env"]) | pod.env | {"KUEUE_GC_METRICS__ADDRESS": address}

    log = folder / "log"
    with log.open("w") as file:
        child = spawn(_contained(root, config, pod), env=env, stderr=file)
    try:
        wait_for(lambda: child.poll() is not None or "sweep_finished" in log.read_text(), "the first sweep")
        check(not lab.api.names("Workload", team) and lab.api.names("Job", team), "it deletes a Workload, not its Job")
        for probe in ("livenessProbe", "readinessProbe"):
            url = f"http://{address}{pod.container[probe]['httpGet']['path']}"
            check(urllib3.request("GET", url).status == 200, f"its {probe} passes")

        pid = int(Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text())
        status = {key: rest for key, *rest in map(str.split, Path(f"/proc/{pid}/status").read_text().splitlines())}
        user = str(pod.spec["securityContext"]["runAsUser"])
        check(status["NSpid:"][-1] == "1", "it is process 1")
        check(set(status["Uid:"]) == {user} and not int(status["CapEff:"][0], 16), f"it is user {user}, unprivileged")
        check(os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY, "its root is read-only")

        os.kill(pid, signal.SIGTERM)
        check(child.wait(30) == 0, "SIGTERM ends it with status 0")
        check(not lab.api.get("Lease", home, NAME)["spec"].get("holderIdentity"), "it handed the Lease back")
    finally:
        child.kill()
        child.wait()
        print(log.read_text(), file=sys.stderr)


def _contained(root, config, pod):
    """A command that runs the image in mount and process namespaces of its own. It shares the lab's loopback."""
    mount, steps = shutil.which("mount"), []
    for inside in pod.mounts:
        # Debian's /var/run is an absolute link, which would lead out of the image when followed from here.
        target = root / inside.replace("/var/run/", "/run/").lstrip("/")
        assert target.resolve().is_relative_to(root.resolve())
        target.mkdir(parents=True, exist_ok=True)
        steps.append([mount, "--bind", "-o", "ro", pod.path(inside), target])
    command = [*config["Entrypoint"], *pod.container["args"]]
    steps = [
        [mount, "--bind", "-o", "ro", root, root],
        [mount, "-t", "proc", "proc", root / "proc"],
        [mount, "--rbind", "/dev", root / "dev"],
        *steps,
        ["exec", shutil.which("chroot"), f"--userspec={config['User']}", root, *command],
    ]
    script = " && ".join(shlex.join(map(str, step)) for step in steps)
    return [shutil.which("unshare"), "--mount", "--pid", "--kill-child", "/bin/sh", "-c", script]


if __name__ == "__main__":
    main()
