"""These tests show which CA a PostgreSQL server is verified with."""

import pytest

from tests.lab import product
from tests.lab.certificates import write_certificates
from tests.lab.postgres import Postgres

REFUSED, CONNECTED = "certificate verify failed", "nothing has been recorded"


@pytest.fixture(scope="module")
def server():
    with Postgres(tls_address="127.0.0.1") as postgres:
        yield postgres


@pytest.mark.parametrize(
    ("mode", "machines_roots", "own_ca", "expected"),
    [
        ("verify-full", "right", None, CONNECTED),
        ("verify-full", "wrong", None, REFUSED),
        ("verify-full", "wrong", "right", CONNECTED),
        ("verify-full", "right", "wrong", REFUSED),
        ("require", "wrong", None, CONNECTED),
    ],
)
def test_the_machines_roots_are_used_only_for_verify_full_with_no_ca_of_your_own(
    server, tmp_path, mode, machines_roots, own_ca, expected
):
    write_certificates(tmp_path, "another-ca")
    files = {"right": server.ca_file, "wrong": tmp_path / "ca.crt", None: None}
    env = {"SSL_CERT_FILE": files[machines_roots], "PGSSLROOTCERT": files[own_ca]}
    config = {"clusterName": "prod", "history": {"url": f"{server.database()}?sslmode={mode}"}}

    assert expected in product.run("history", config=config, env=env).stderr
