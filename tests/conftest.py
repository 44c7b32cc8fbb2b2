"""The fixtures that every tier shares. Nothing is installed or started until a test asks for it."""

import os
import socket
import warnings

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import tools
from tests.lab.control_plane import Lab
from tests.lab.kueue import kueue_lab
from tests.lab.postgres import Postgres
from tests.lab.proxy import Proxy
from tests.lab.tools import Unavailable

pytest_plugins = ["tests.report.dumps"]

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="Leave out the tests that start one of the lab's programs.")


def pytest_configure(config):
    tools.switched_off = config.getoption("--fast")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever runs a program that Go must build belongs to `make test-e2e`."""
    for item in items:
        if item.path.parent.name == "kueue" or {"kueue", "promtool"} & set(item.fixturenames):
            item.add_marker("e2e")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_if_unavailable())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_if_unavailable())


def _skip_if_unavailable():
    """A program that cannot be installed skips what needs it, loudly. In CI that is a failure."""
    try:
        return (yield)
    except tools.SwitchedOff:
        pytest.skip("needs the lab")
    except Unavailable as reason:
        if os.environ.get("CI"):
            raise
        warnings.warn(f"TESTS WERE SKIPPED: {reason}", stacklevel=1)
        pytest.skip(f"NOT TESTED: {reason}")


@pytest.fixture(scope="session")
def lab():
    """A control plane with stand-ins for Kueue's CRDs and no controllers: nothing moves by itself."""
    with Lab() as lab:
        yield lab


@pytest.fixture(autouse=True)
def no_daemon_is_left(request):
    """Runs last, so that a test's daemons have stopped, and leaves the shared control planes without their Leases."""
    used = {name: request.getfixturevalue(name) for name in ("lab", "kueue") if name in request.fixturenames}
    yield
    for name, each in used.items():
        (each.lab if name == "kueue" else each).remove_daemon_leases()


@pytest.fixture
def namespace(lab):
    """The name of a new Namespace in `lab`, which goes afterwards with all that is in it."""
    name = lab.namespace()
    yield name
    lab.purge(name)


@pytest.fixture
def proxy(lab):
    """A fault proxy in front of `lab`."""
    with Proxy(lab) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def kueue():
    """Real Kueue and the Job controllers, on a control plane of their own: `kueue.lab`."""
    with kueue_lab() as kueue:
        yield kueue


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL. `postgres.database()` is the URL of a new, empty database."""
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def only_loopback(monkeypatch):
    """Every name and address leads to 127.0.0.1, and the environment names no proxy."""
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *args, **options: look_up("127.0.0.1", *args, **options))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
