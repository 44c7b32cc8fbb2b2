"""Runs containerd and a kubelet where they can change nothing on the machine.

They are root only in a user namespace, whose ids belong to nobody outside it. They have their own network, mounts and
process ids, and killing the first process ends every pod. Cgroups are off, so no memory limit is enforced.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.lab.node.images import buildah, debian_packages
from tests.lab.process import Server
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

NAME = "node"
# This is also the address of the Service `kubernetes`, so pods reach the API server without kube-proxy.
ADDRESS = "10.0.0.1"
_FIRST_ID, _IDS = 100_000, 70_000

_START = f"""
set -e
for folder in /run /var/lib /var/log /opt; do mount -t tmpfs tmpfs $folder; done
mount --make-rshared /
hostname {NAME}
containerd --config containerd.toml &
until [ -e kubeconfig ]; do sleep 0.1; done
kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip {ADDRESS} --root-dir "$PWD/kubelet" 2>kubelet.log &
wait -n
"""

_CONTAINERD = """
version = 2
root = "{folder}/containerd"
[grpc]
address = "{folder}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause_image}"
disable_apparmor = true
disable_cgroup = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{folder}/usr/lib/cni"
conf_dir = "{folder}"
"""

_BRIDGE = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failCgroupV1": False,
    "failSwapOn": False,
    # The machine's disk may be nearly full, and an image that was removed could not be pulled again.
    "evictionHard": {},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    # A changed ConfigMap reaches its pod within this time.
    "syncFrequency": "3s",
}


class Sandbox:
    """Entering starts containerd. `pid` is that of a process in the sandbox's network."""

    def __init__(self, pause_image):
        self._pause_image = pause_image

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(tempfile.mkdtemp(prefix="kueue-gc-node-"))
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._write_files()
            holder = Server([shutil.which("unshare"), "--user", "--net", shutil.which("sleep"), "inf"], self.folder)
            stack.callback(holder.stop)
            self.pid = holder.pid
            holder.wait_until(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "sleep\n")
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{self.pid}/{ids}").write_text(f"0 {_FIRST_ID} {_IDS}\n")
            enter = [shutil.which("nsenter"), "--target", str(self.pid), "--user", "--net"]
            subprocess.run([*enter, "ip", "link", "set", "lo", "up"], check=True)
            subprocess.run([*enter, "ip", "address", "add", f"{ADDRESS}/32", "dev", "lo"], check=True)

            # A change of user cancels the request to die with the parent, so setpriv makes it again.
            confine = ["setpriv", "--pdeathsig=KILL", "unshare", "--uts", "--ipc", "--pid", "--mount-proc"]
            path = f"{self.folder}/usr/bin:{self.folder}/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
            self.server = Server([*enter, *confine, "--kill-child", "bash", "-c", _START], self.folder, {"PATH": path})
            stack.callback(self._stop)
            self.server.wait_until((self.folder / "containerd.sock").exists)
            self.load_image(self._pause_image)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def load_image(self, name):
        """Copies an image from buildah's store to the node."""
        archive = self.folder / "image.tar"
        buildah("push", "--quiet", name, f"docker-archive:{archive}:{name}")
        ctr = self.folder / "usr/bin/ctr", "--address", self.folder / "containerd.sock", "--namespace", "k8s.io"
        subprocess.run([*ctr, "images", "import", archive], stdout=subprocess.DEVNULL, check=True)
        archive.unlink()

    def start_kubelet(self, lab):
        config = json.loads(lab.admin_kubeconfig.read_text())
        config["clusters"][0]["cluster"]["certificate-authority"] = shutil.copy(lab.ca_file, self.folder)
        (self.folder / "kubeconfig.new").write_text(json.dumps(config))
        (self.folder / "kubeconfig.new").rename(self.folder / "kubeconfig")

    def new_folder(self):
        """An empty folder that belongs to the node's root, as a new disk does."""
        folder = Path(tempfile.mkdtemp(prefix="volume-", dir=self.folder))
        os.chown(folder, _FIRST_ID, _FIRST_ID)
        folder.chmod(0o755)
        return folder

    def _write_files(self):
        # The programs are copied because the sandbox's users cannot read root's cache.
        for package in ("containerd", "runc", "containernetworking-plugins"):
            shutil.copytree(debian_packages(package) / "usr", self.folder / "usr", symlinks=True, dirs_exist_ok=True)
        shutil.copy(tool("kubelet"), self.folder / "usr/bin")
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE]}
        kubelet = _KUBELET | {"containerRuntimeEndpoint": f"unix://{self.folder}/containerd.sock"}
        # containerd takes the first file in the folder that could describe a network.
        (self.folder / "0-pods.conflist").write_text(json.dumps(network))
        (self.folder / "kubelet.json").write_text(json.dumps(kubelet))
        (self.folder / "containerd.toml").write_text(
            _CONTAINERD.format(folder=self.folder, pause_image=self._pause_image)
        )
        os.chown(self.folder, _FIRST_ID, _FIRST_ID)

    def _stop(self):
        """Kills it, and waits for the first process, which the kernel lets go only after all the others."""
        children = Path(f"/proc/{self.server.pid}/task/{self.server.pid}/children")
        first = children.read_text().split() if self.server.running else []
        self.server.stop()
        wait_for(lambda: not any(Path(f"/proc/{pid}/root").exists() for pid in first), "the node's processes to end")
