import pytest

from tests.deploy.chart import uninstall
from tests.lab.control_plane import Lab
from tests.lab.tools import tool


@pytest.fixture(scope="package")
def lab():
    """One of their own, because the chart's default config takes in the whole cluster."""
    with Lab() as lab:
        yield lab


@pytest.fixture
def promtool():
    """Built here on first use, where the guard against a hung test does not apply."""
    tool("promtool")


@pytest.fixture
def home(lab):
    """A Namespace for the release, which warns of a pod that is not restricted."""
    name = lab.namespace(labels={f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")})
    yield name
    uninstall(lab, name)
    lab.purge(name)
