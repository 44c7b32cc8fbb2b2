import pytest

from tests.api.authorities import Certificate


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"), "server", hosts=["127.0.0.1"])
