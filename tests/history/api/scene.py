"""A real API server has `kueue-gc serve` behind it as an aggregated API, and users with real credentials."""

import json
import ssl
import subprocess
import warnings
from contextlib import ExitStack, contextmanager

import urllib3
import yaml

from kueue_gc.history.api.protocol import GROUP
from tests.api.authorities import Certificate
from tests.lab.api import ApiError, condition
from tests.lab.control_plane import Lab, allow
from tests.lab.product import Daemon, environment
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

ROOT = f"/apis/{GROUP}/v1"
API_SERVICE = f"v1.{GROUP}"
READ = allow("get list", "workloadrecords workloadusages", GROUP)
AUTHENTICATION = ("ConfigMap", "kube-system", "extension-apiserver-authentication")


def client_context(certificate=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate.file, certificate.key_file)
    return context


class Serve(Daemon):
    """This is `kueue-gc serve`, for the length of a `with` block."""

    COMMAND = "serve"

    def _with_address(self, config):
        return (
            config
            if isinstance(config, str)
            else config | {"serve": {**config.get("serve", {}), "address": self.address}}
        )

    def get(self, path, certificate=None, headers=(), method="GET"):
        """Asks it directly, and not through the API server."""
        context = client_context(certificate)
        options = {"ssl_context": context, "cert_reqs": ssl.CERT_NONE, "retries": False, "timeout": 60}
        with (
            warnings.catch_warnings(action="ignore"),
            urllib3.connection_from_url(f"https://{self.address}", **options) as pool,
        ):
            response = pool.request(method, path, headers=urllib3.HTTPHeaderDict(headers))
        return response.status, response.data.decode()

    def wait_ready(self):
        self.wait_for(lambda: self.get("/readyz")[0] == 200, "serve to be ready")


class Cluster:
    def __init__(self, folder, **lab_options):
        self.folder = folder
        self.proxy_ca, self.users_ca = (Certificate(folder, name, is_ca=True) for name in ("proxy-ca", "users-ca"))
        self.proxy = Certificate(folder, "front-proxy", self.proxy_ca)
        flags = (
            f"--client-ca-file={self.users_ca.file}",
            f"--requestheader-client-ca-file={self.proxy_ca.file}",
            "--requestheader-allowed-names=front-proxy",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            f"--proxy-client-cert-file={self.proxy.file}",
            f"--proxy-client-key-file={self.proxy.key_file}",
        )
        self.lab = Lab(apiserver_flags=flags, **lab_options)

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.lab)
            self.api = self.lab.api
            wait_for(lambda: self.api.find(*AUTHENTICATION), "the API server to publish its front proxy")
            self.account = self.lab.user(
                [
                    allow("create", "subjectaccessreviews", "authorization.k8s.io"),
                    allow("get", "namespaces", ""),
                    allow("get", "configmaps", "") | {"resourceNames": [AUTHENTICATION[2]]},
                ]
            )
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @contextmanager
    def serving(self, config, kubeconfig=None, **options):
        """Runs `serve` with no more rights than the chart gives it."""
        with Serve(config, kubeconfig or self.account.kubeconfig, **options) as serve:
            serve.wait_ready()
            yield serve

    @contextmanager
    def registered(self, serve):
        name = {"namespace": "default", "name": "history"}
        external = {"type": "ExternalName", "externalName": "localhost"}
        self.api.apply({"apiVersion": "v1", "kind": "Service", "metadata": name, "spec": external})
        spec = {"group": GROUP, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
        spec |= {"service": name | {"port": int(serve.address.split(":")[1])}, "insecureSkipTLSVerify": True}
        head = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": API_SERVICE}}
        self.api.create(head | {"spec": spec})
        try:
            wait_for(lambda: self.is_available() and self.api.answers(ROOT), "the API to be available")
            yield
        finally:
            self.api.delete("APIService", None, API_SERVICE)
            wait_for(lambda: self._status_of(ROOT) == 404, "the API to be gone")

    def is_available(self):
        return condition(self.api.get("APIService", None, API_SERVICE), "Available")

    def _status_of(self, path):
        try:
            self.api.request("GET", path)
        except ApiError as error:
            return error.status
        return 200

    def old_namespace(self, name, created):
        self.lab.load(
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": name, "uid": f"uid-of-{name}", "creationTimestamp": created},
            }
        )

    def token_user(self, namespace):
        user = self.lab.user([READ, allow("get list", "workloads jobs pods")], namespace)
        return self._in_namespace(user.kubeconfig, namespace)

    def certificate_user(self, name, namespace):
        """The right is given to the certificate's group, so that the test shows that groups are passed on."""
        certificate = Certificate(self.folder, f"{name},O=team-{namespace}", self.users_ca)
        metadata, rbac = {"name": name, "namespace": namespace}, "rbac.authorization.k8s.io"
        self.api.create({"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": [READ]})
        binding = {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": name}}
        binding["subjects"] = [{"kind": "Group", "name": f"team-{namespace}"}]
        self.api.create({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding})
        user = {"client-certificate": certificate.file, "client-key": certificate.key_file}
        kubeconfig = self._in_namespace(self.lab.write_kubeconfig(), namespace, user)
        about = {"verb": "list", "group": GROUP, "resource": "workloadrecords", "namespace": namespace}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
        review["spec"] = {"groups": [f"team-{namespace}"], "resourceAttributes": about}
        wait_for(lambda: self.api.create(review)["status"]["allowed"], "the role to take effect")
        return kubeconfig, certificate

    def _in_namespace(self, kubeconfig, namespace, user=None):
        config = yaml.safe_load(kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = namespace
        config["users"][0]["user"] = user or config["users"][0]["user"]
        kubeconfig.write_text(json.dumps(config))
        return kubeconfig

    def kubectl(self, kubeconfig, *args):
        command = [tool("kubectl"), "--kubeconfig", kubeconfig, *args]
        return subprocess.run(command, env=environment(self.folder), capture_output=True, text=True, timeout=120)
