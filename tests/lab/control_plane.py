"""A real etcd and kube-apiserver on 127.0.0.1, for the length of a `with` block.

    with Lab() as lab:
        namespace = lab.namespace()
        lab.load(finished_job(namespace, "train", ago=3600))
        product.run("report", kubeconfig=lab.kubeconfig)

There is no scheduler and no kubelet, and there are no controllers but those asked for.
"""

import json
import secrets
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests.lab import audit_log, crds
from tests.lab.api import Api
from tests.lab.certificates import write_certificates
from tests.lab.process import Server, free_port, unwind_on_sigterm
from tests.lab.storage import Storage
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

CONTROLLERS = ("garbagecollector", "job", "cronjob", "namespace", "statefulset", "ttl-after-finished")
PRODUCT_USER = "kueue-gc"
_ADMIN_USER = "lab-admin"
_RBAC = "rbac.authorization.k8s.io"


class User(NamedTuple):
    name: str  # as the audit log has it
    token: str
    kubeconfig: Path


class Lab:
    """
    kueue_versions   the versions of Kueue's API that stand-in CRDs serve; () for no CRDs
    storage_version  the one they store, if not the last
    controllers      those of kube-controller-manager to run, such as CONTROLLERS
    audit            whether to keep `lab.audit`, which costs the API server a little
    apiserver_flags  more flags, which win over the lab's own
    node_address     for the node lab, where pods get a ServiceAccount and reach the API server at this address

    `kubeconfig` and `token` are the product's: the user "kueue-gc", who may do anything. `api`,
    `admin_kubeconfig` and `admin_token` are the test's own, and leave no trace in `audit`.
    """

    def __init__(
        self,
        *,
        kueue_versions=crds.KUEUE_VERSIONS,
        storage_version=None,
        controllers=(),
        audit=True,
        apiserver_flags=(),
        node_address=None,
    ):
        self._for_node, self._address = bool(node_address), node_address or "127.0.0.1"
        self._kueue_versions, self._storage_version = kueue_versions, storage_version
        self._controllers, self._audited, self._flags = controllers, audit, apiserver_flags
        self._servers = {}

    def __enter__(self):
        unwind_on_sigterm()
        with ExitStack() as stack:
            self.folder = Path(tempfile.mkdtemp(prefix="kueue-gc-lab-"))
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            stack.callback(self._stop_all)
            self._write_files()
            self.api = Api(self.url, self.ca_file, self.admin_token)
            stack.callback(self.api.close)
            self._storage = Storage(self._etcd_url, self.api)
            stack.callback(self._storage.close)
            self._start_etcd()
            self.start_apiserver()
            self._bind(PRODUCT_USER, PRODUCT_USER, "ClusterRole", "cluster-admin")
            if self._kueue_versions:
                crds.install_kueue_stand_ins(self.api, self._kueue_versions, self._storage_version)
            if self._controllers:
                self.start_controllers(self._controllers)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def pids(self):
        """Of the running programs, by name: "etcd", "kube-apiserver", "kube-controller-manager"."""
        return {name: server.pid for name, server in self._servers.items()}

    def namespace(self, name=None, **metadata):
        """Creates a Namespace, with any labels= and annotations=, and gives its name."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}})
        return name

    def load(self, *objects):
        """Stores objects just as they are, over any of the same name, and gives their number.

        Takes dicts and iterables of them, nested to any depth and read lazily. Each is stored under
        its kind's storage version, unconverted. On return the API server's watch cache has them.
        """
        return self._storage.load(objects)

    def purge(self, namespace):
        """Removes a Namespace and what is in it at once, finalizers or not."""
        self._storage.purge(namespace)

    def remove_daemon_leases(self):
        """A daemon's Lease outlives it, and holds back every later sweep that has another policy."""
        for lease in self.api.list("Lease", labelSelector="kueue-gc/daemon"):
            self.api.delete("Lease", lease["metadata"]["namespace"], lease["metadata"]["name"])

    def write_kubeconfig(self, *, token=None, token_file=None, server=None, path=None):
        """A kubeconfig's path. What is left out is as in the product's own."""
        path = Path(path or self.folder / f"kubeconfig-{secrets.token_hex(4)}")
        user = {"tokenFile": str(token_file)} if token_file else {"token": token or self.token}
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
        }
        path.write_text(json.dumps(config, indent=2))
        path.chmod(0o600)
        return path

    def service_account_token(self, namespace, name):
        """A new token for a ServiceAccount, which is created if it is missing."""
        if not self.api.find("ServiceAccount", namespace, name):
            metadata = {"namespace": namespace, "name": name}
            self.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        path = self.api.path("ServiceAccount", namespace, name, "token")
        return self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def user(self, rules, namespace=None):
        """A new user with just these RBAC rules (see `allow`), in one namespace or else in all."""
        name = f"user-{secrets.token_hex(4)}"
        username = f"system:serviceaccount:kube-system:{name}"
        token = self.service_account_token("kube-system", name)
        user = User(username, token, self.write_kubeconfig(token=token))
        self.grant(user, rules, namespace)
        return user

    def grant(self, user, rules, namespace=None):
        """Gives a user these rules too, in one namespace or else in all."""
        name, kind = f"role-{secrets.token_hex(4)}", "Role" if namespace else "ClusterRole"
        # A right to something that does not exist, by which to see that the role has taken effect.
        probe = {"verb": "get", "group": "lab.example", "resource": "probes", "namespace": namespace}
        rules = [*rules, allow("get", "probes", "lab.example")]
        metadata = {"name": name, "namespace": namespace}
        self.api.create({"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules})
        self._bind(name, user.name, kind, name, namespace)
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "metadata": {},
            "spec": {"user": user.name, "resourceAttributes": probe},
        }
        wait_for(lambda: self.api.create(review)["status"]["allowed"], "the role to take effect")

    def start_apiserver(self):
        key = self.folder / "tls.key"
        flags = [
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            f"--secure-port={self.port}",
            f"--etcd-servers={self._etcd_url}",
            f"--tls-cert-file={self.cert_file}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
        ]
        if not self._for_node:
            flags.append("--disable-admission-plugins=ServiceAccount")
        if self._audited:
            flags += [
                f"--audit-policy-file={self.folder / 'audit-policy.json'}",
                f"--audit-log-path={self.audit.path}",
                "--audit-log-maxsize=100000",
            ]
        self._start("kube-apiserver", [*flags, *self._flags]).wait_until(lambda: self.api.answers("/readyz"))

    def stop_apiserver(self):
        """Kills it, as a crash would. It comes back on the same port, with the same data."""
        self._stop("kube-apiserver")

    def restart_apiserver(self):
        self.stop_apiserver()
        self.start_apiserver()

    def back_up(self):
        """Gives a function that takes etcd back to this moment. Both restart the API server."""
        data, copy = self.folder / "etcd", self.folder / f"backup-{secrets.token_hex(4)}"

        def while_stopped(source, target):
            self.stop_apiserver()
            self._servers.pop("etcd").stop(grace=30)
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target)
            self._start_etcd()
            self.start_apiserver()

        while_stopped(data, copy)
        return lambda: while_stopped(copy, data)

    def start_controllers(self, controllers=CONTROLLERS):
        """Runs these controllers in place of any that run now. They need a second or two to begin work.

        The garbage collector looks for new kinds only every 30 s, so install CRDs first.
        """
        flags = [
            f"--kubeconfig={self.admin_kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            f"--root-ca-file={self.ca_file}",
            f"--service-account-private-key-file={self.folder / 'tls.key'}",  # It writes tokens into Secrets with this.
            # A busy machine must not make the node lab's kubelet look dead.
            "--node-monitor-grace-period=10m",
        ]
        self._start("kube-controller-manager", flags)

    def stop_controllers(self):
        self._stop("kube-controller-manager")

    def _write_files(self):
        self.port = 443 if self._for_node else free_port()
        self.url = f"https://{self._address}:{self.port}"
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        write_certificates(self.folder, address=self._address)
        self.ca_file, self.cert_file, self.key_file = (self.folder / name for name in ("ca.crt", "tls.crt", "tls.key"))
        self.token, self.admin_token = secrets.token_hex(16), secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(
            f"{self.admin_token},{_ADMIN_USER},1,system:masters\n{self.token},{PRODUCT_USER},2\n"
        )
        self.kubeconfig = self.write_kubeconfig()
        self.admin_kubeconfig = self.write_kubeconfig(token=self.admin_token)
        (self.folder / "audit-policy.json").write_text(json.dumps(audit_log.policy([_ADMIN_USER])))
        self.audit = audit_log.AuditLog(self.folder / "audit.log") if self._audited else None

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 * 2**30}",
            # etcd holds this many writes in memory, and one of a big load's is a megabyte.
            "--snapshot-count=1000",
            # Without these, the watch cache of a quiet kind falls behind and sends stale bookmarks.
            "--experimental-watch-progress-notify-interval=5s",
        ]
        self._start("etcd", flags).wait_until(self._storage.ready)

    def _start(self, name, flags):
        self._stop(name)
        self._servers[name] = Server([tool(name), *flags], self.folder)
        return self._servers[name]

    def _stop(self, name):
        if server := self._servers.pop(name, None):
            server.stop()

    def _stop_all(self):
        for name in reversed(list(self._servers)):
            self._stop(name)

    def _bind(self, name, username, role_kind, role, namespace=None):
        self.api.create(
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": f"{role_kind}Binding",
                "metadata": {"name": f"lab-{name}", "namespace": namespace},
                "roleRef": {"apiGroup": _RBAC, "kind": role_kind, "name": role},
                "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": username}],
            }
        )


def allow(verbs, resources, groups="*"):
    """An RBAC rule from words, as in allow("get list", "workloads jobs")."""
    return {"verbs": verbs.split(), "resources": resources.split(), "apiGroups": groups.split() or [""]}
