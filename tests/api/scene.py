"""One kubeconfig and one environment, tried by kubectl and by kueue-gc. Each says who the cluster takes it for."""

import json
import os
import subprocess
from base64 import urlsafe_b64encode
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import yaml

from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.resources import Resource
from tests.api.stand_ins import Front, HttpProxy, Issuer, SocksProxy
from tests.lab.product import environment
from tests.lab.tools import tool

NAME = "api.lab.test"  # which only the stand-in proxies know
V1 = "client.authentication.k8s.io/v1"
EXPIRED = "e30." + urlsafe_b64encode(b'{"exp": 100}').decode() + ".s3cr3t"
_WHOAMI = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", namespaced=False)


class Scene(ExitStack):
    """Begins as a kubeconfig that works. Each method changes something, and they chain."""

    def __init__(self, lab, certificates, folder):
        super().__init__()
        self.lab, self.certificates = lab, certificates
        self.home, self.cwd, self.folder = folder, folder / "cwd", folder / "kube"
        for each in (self.cwd, self.folder):
            each.mkdir(parents=True)
        self.path = self.folder / "config"
        self._cluster = {"server": lab.url, "certificate-authority": str(lab.ca_file)}
        self._user, self._env = {"token": lab.token}, {"KUBECONFIG": self.path}
        self._write = lambda config: self.path.write_text(yaml.safe_dump(config))
        self.proxy = self.issuer = None
        self._kubectl = tool("kubectl")  # now, while HOME still leads to the lab's cache

    def cluster(self, **fields):
        """Underscores stand for dashes, and ... removes a key."""
        self._cluster = {key: value for key, value in (self._cluster | _dashed(fields)).items() if value is not ...}
        return self

    def user(self, **fields):
        """In place of the user so far."""
        self._user = _dashed(fields)
        return self

    def env(self, **variables):
        self._env |= variables
        return self

    def file(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o700)
        return self

    def written(self, write):
        """By write(config), in place of the one file."""
        self._write = write
        return self

    def front(self, certificate, trusted, host="127.0.0.1", prefix="", token=None):
        """Both certificates by name. Without the first it speaks plain HTTP."""
        front = self.enter_context(Front(self.lab, self.certificates.get(certificate), prefix, token))
        self.port = front.port
        authority = self.certificates[trusted].file if trusted else ...
        return self.cluster(server=f"{front.scheme}://{host}:{front.port}{prefix}", certificate_authority=authority)

    def behind(
        self, kind, setting="proxy-url", login=None, written_as="{scheme}://{address}", host=NAME, certificate="server"
    ):
        """Puts a proxy in front, and names it in the kubeconfig or in a variable."""
        self.front(certificate, "root", host)
        if kind == "socks5":
            self.proxy = self.enter_context(SocksProxy(self.port, login))
        else:
            own = self.certificates["server"] if kind == "https" else None
            self.proxy = self.enter_context(HttpProxy(self.port, login, own))
        url = written_as.format(scheme=kind, address=f"127.0.0.1:{self.proxy.port}")
        return self.cluster(proxy_url=url) if setting == "proxy-url" else self.env(**{setting: url})

    def plugin(self, check="true", *, status=None, beside=None, at="plugin", **entry):
        """A shell script that answers only if `check` succeeds."""
        entry = {"apiVersion": V1, "command": f"./{at}", "interactiveMode": "Never", **entry}
        status = {"token": self.lab.token} if status is None else status
        said = json.dumps({"apiVersion": entry["apiVersion"], "kind": "ExecCredential", "status": status})
        self.file(at, f"#!/bin/sh\n{{ {check}; }} >/dev/null || exit 7\ncat <<'END'\n{said}\nEND\n")
        return self.user(exec={key: value for key, value in entry.items() if value is not ...}, **beside or {})

    def oidc(self, certificate="server", issuer=None, **config):
        token = self.lab.service_account_token("default", "person")
        self.issuer = self.enter_context(Issuer(self.certificates[certificate], token, **issuer or {}))
        config = {
            "idp-issuer-url": self.issuer.url,
            "idp-certificate-authority": self.certificates["root"].file,
            "client-id": "gc",
            "client-secret": "s3cr3t",
            "id-token": EXPIRED,
            "refresh-token": self.issuer.refresh_token,
        } | _dashed(config)
        config = {key: value for key, value in config.items() if value is not ...}
        return self.user(auth_provider={"name": "oidc", "config": config})

    def save(self):
        self._write(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "lab",
                "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
                "clusters": [{"name": "lab", "cluster": self._cluster}],
                "users": [{"name": "lab", "user": self._user}],
            }
        )
        self.environment = environment(self.home, self._env)
        return self

    def kubectl(self):
        """Who it is, or None; and what it complained of."""
        command = [self._kubectl, "auth", "whoami", "-o", "json"]
        done = subprocess.run(command, env=self.environment, cwd=self.cwd, input="", capture_output=True, text=True)
        return None if done.returncode else _who(json.loads(done.stdout)), done.stderr

    def client(self):
        """From here to the end of the scene, this process has the scene's environment and working directory."""
        self.enter_context(mock.patch.dict(os.environ, self.environment, clear=True))
        self.callback(os.chdir, Path.cwd())
        os.chdir(self.cwd)
        return Client(Credentials(), 60).without_retries()


def whoami(client):
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    request = Request("create", _WHOAMI.at(), method="POST", body=body)
    return _who(client.read(request, dict))


def _who(review):
    user = review["status"]["userInfo"]
    # An account's extras name its token, which is another in each scene.
    user["extra"] = {key: value for key, value in user.get("extra", {}).items() if "credential-id" not in key}
    return user


def _dashed(fields):
    return {key.rstrip("_").replace("_", "-"): value for key, value in fields.items()}
