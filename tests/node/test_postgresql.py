"""Keeps history in a PostgreSQL that takes only TLS, as docs/deploy.md says. Each test goes on from the last."""

import pytest
import yaml

from tests.deploy.chart import NAME, ROOT
from tests.deploy.manual import PATIENCE, Admin, blocks, documented_image
from tests.lab.node.sandbox import ADDRESS
from tests.lab.postgres import Postgres
from tests.lab.waiting import wait_for
from tests.node.teams import Team

RESTRICTED = True
SECTION = "History in PostgreSQL"
HISTORY = f"kubectl -n {NAME} exec deploy/{NAME} -- kueue-gc history"
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def database(node):
    with Postgres(tls_address=ADDRESS) as postgres:
        yield postgres


@pytest.fixture(scope="module")
def admin(node, database, tmp_path_factory):
    node.build_image(ROOT, documented_image())
    admin = Admin(node.lab, tmp_path_factory.mktemp("admin"), "helm")
    (admin.folder / "url").write_text(f"{database.database().replace('127.0.0.1', ADDRESS)}?sslmode=verify-full\n")
    (admin.folder / "ca.crt").write_text(database.ca_file.read_text())
    admin.values |= yaml.safe_load(blocks(SECTION, "yaml")[0])
    return admin


def change(admin, values):
    """Applies more values, and waits until no old pod is left to answer."""
    admin.values |= values
    admin.follow("Change the config")
    wait_for(lambda: len(admin.run(f"kubectl -n {NAME} get pods -o name").split()) == 1, "one pod", PATIENCE)


def test_verify_full_works_with_a_ca_from_a_secret(node, admin):
    admin.follow(SECTION)
    admin.follow("Install")

    Team(node, "vision").run_job("train")

    wait_for(lambda: "succeeded" in admin.attempt(HISTORY).stdout, "the record", PATIENCE)


def test_without_that_ca_the_database_is_refused(admin):
    change(admin, {"replicaCount": 1, "history": {"existingSecret": admin.values["history"]["existingSecret"]}})

    assert "certificate verify failed" in admin.attempt(HISTORY).stderr


def test_verify_full_works_with_the_images_own_roots(admin):
    # No public CA would sign the lab's certificate, so the lab's CA takes the place of the image's roots.
    volume = {"name": "roots", "secret": {"secretName": admin.values["history"]["existingSecret"]}}
    mount = {"name": "roots", "mountPath": "/etc/ssl/certs/ca-certificates.crt", "subPath": "ca.crt"}
    change(admin, {"extraVolumes": [volume], "extraVolumeMounts": [mount]})

    assert "succeeded" in admin.run(HISTORY)
