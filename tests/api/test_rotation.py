"""A process that keeps running follows the rotation of certificates, and needs no temporary folder for them."""

import os
import ssl
import tempfile
from pathlib import Path

import pytest
import yaml

from kueue_gc.api import credentials
from kueue_gc.api.client import Client
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ApiError
from kueue_gc.api.login.kubeconfig import pem_file
from kueue_gc.api.resources import Target
from tests.api.authorities import Certificate, data
from tests.api.stand_ins import StandIn, answer, read_request
from tests.lab.kubeconfigs import kubeconfig

THING = Target("/thing", "a thing")


class Server(StandIn):
    def serve(self, client):
        read_request(client)
        answer(client, 200)

    def rotate(self, certificate, client=None):
        self.tls = StandIn(certificate).tls
        if client:
            self.tls.verify_mode = ssl.CERT_REQUIRED
            self.tls.load_verify_locations(client.file)


@pytest.fixture
def old(tmp_path):
    return Certificate(tmp_path, "old", hosts=["127.0.0.1"])


@pytest.fixture
def new(tmp_path):
    return Certificate(tmp_path, "new", hosts=["127.0.0.1"])


@pytest.fixture
def server(old):
    with Server(old) as server:
        yield server


def write_kubeconfig(folder, server, authority, user=None):
    path = kubeconfig(folder, "one", server.port, user)
    config = yaml.safe_load(path.read_text())
    config["clusters"][0]["cluster"]["certificate-authority-data"] = data(authority.pem)
    path.write_text(yaml.safe_dump(config))
    return path


def embedded(certificate):
    return {"client-certificate-data": data(certificate.pem), "client-key-data": data(certificate.key_pem)}


def test_a_pod_follows_the_rotation_of_the_clusters_ca(tmp_path, monkeypatch, server, old, new):
    (tmp_path / "token").write_text("s3cr3t")
    (tmp_path / "ca.crt").write_text(old.pem)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    client = Client(Credentials(), 60)
    assert client.get(THING, dict) == {}
    server.rotate(new)
    with pytest.raises(ApiError, match="not trusted"):
        client.without_retries().get(THING, dict)
    (tmp_path / "ca.crt").write_text(new.pem)
    assert client.get(THING, dict) == {}


def test_a_rotated_ca_is_read_from_the_kubeconfig_without_another_login(tmp_path, server, old, new):
    login = '{"apiVersion": "client.authentication.k8s.io/v1", "status": {"token": "s3cr3t"}}'
    script = f"echo run >> {tmp_path / 'runs'}; echo '{login}'"
    user = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}}
    client = Client(Credentials(write_kubeconfig(tmp_path, server, old, user)), 60)
    server.rotate(new)
    write_kubeconfig(tmp_path, server, new, user)
    assert (client.get(THING, dict), (tmp_path / "runs").read_text()) == ({}, "run\n")


def test_a_client_certificate_that_the_handshake_refuses_is_read_again(tmp_path, server, old, new):
    server.rotate(old, client=old)
    client = Client(Credentials(write_kubeconfig(tmp_path, server, old, embedded(old))), 60)
    assert client.get(THING, dict) == {}
    server.rotate(old, client=new)
    write_kubeconfig(tmp_path, server, old, embedded(new))
    assert client.get(THING, dict) == {}


@pytest.mark.parametrize("change", ["half written", "gone", "another cluster"])
def test_a_kubeconfig_that_is_of_no_use_leaves_the_old_ca_in_force(tmp_path, server, old, new, change):
    path = write_kubeconfig(tmp_path, server, old)
    client = Client(Credentials(path), 60).without_retries()
    text = write_kubeconfig(tmp_path, server, new).read_text()
    path.write_text(text.replace(server.url, f"{server.url}/other") if change == "another cluster" else "clusters: [")
    if change == "gone":
        path.unlink()
    server.rotate(new)
    for _ in range(2):
        with pytest.raises(ApiError, match="not trusted"):
            client.get(THING, dict)
    server.rotate(old)
    assert client.get(THING, dict) == {}


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="this Python has no files in memory")
def test_embedded_certificates_need_no_temporary_folder(tmp_path, monkeypatch, server, old, new):
    server.rotate(old, client=new)
    path = write_kubeconfig(tmp_path, server, old, embedded(new))
    monkeypatch.setattr(tempfile, "tempdir", str(Path(tmp_path, "missing")))
    pem_file.cache_clear()
    assert Client(Credentials(path), 60).get(THING, dict) == {}


def test_embedded_certificates_work_on_a_python_that_has_no_files_in_memory(tmp_path, monkeypatch, server, old, new):
    server.rotate(old, client=new)
    path = write_kubeconfig(tmp_path, server, old, embedded(new))
    monkeypatch.delattr(os, "memfd_create", raising=False)
    pem_file.cache_clear()
    assert Client(Credentials(path), 60).get(THING, dict) == {}
