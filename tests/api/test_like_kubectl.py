"""kubectl is the judge: on the same kubeconfig and environment, both connect as the same user, or both refuse."""

import socket

import pytest
import yaml

from kueue_gc.api.addresses import Address, proxy_from_environment
from kueue_gc.api.errors import ClusterError
from kueue_gc.core.errors import ConfigError
from tests.api import shapes
from tests.api.authorities import Certificate
from tests.api.scene import EXPIRED, NAME, Scene, whoami
from tests.api.stand_ins import HttpProxy
from tests.lab import product
from tests.lab.control_plane import Lab

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, hosts = tmp_path_factory.mktemp("certificates"), ("127.0.0.1", "localhost", NAME)
    made = {"root": Certificate(folder, "root", is_ca=True)}
    for name, issuer, options in (
        ("intermediate", "root", {"is_ca": True}),
        ("below-intermediate", "intermediate", {"hosts": hosts}),
        ("server", "root", {"hosts": hosts}),
        ("expired", "root", {"hosts": hosts, "days": -1}),
        ("other-name", "root", {"hosts": ["other.lab.test"]}),
        ("localhost", "root", {}),
        ("self-signed", None, {"hosts": hosts}),
        ("client", "root", {}),
    ):
        made[name] = Certificate(folder, name, made.get(issuer), **options)
    return made


@pytest.fixture(scope="module")
def lab(certificates):
    with Lab(kueue_versions=(), audit=False, apiserver_flags=[f"--client-ca-file={certificates['root'].file}"]) as lab:
        yield lab


@pytest.fixture(autouse=True)
def _no_name_is_looked_up(monkeypatch):
    """Only a stand-in proxy knows the server's name, so a client that goes round it fails here."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **options):
        assert host in ("127.0.0.1", "localhost"), f"{host} was looked up"
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.fixture
def scene(lab, certificates, tmp_path):
    with Scene(lab, certificates, tmp_path / "scene") as scene:
        yield scene


def hosts_asked_for(scene):
    return scene.proxy and {each.rpartition(":")[0] for each in scene.proxy.asked_for}


TABLE = [
    *(pytest.param(change, True, None, id=name) for name, change in shapes.CONNECT.items()),
    *(pytest.param(change, False, words, id=name) for name, (words, change) in shapes.REFUSE.items()),
    *(pytest.param(change, False, None, id=name) for name, change in shapes.ONLY_WE_CONNECT.items()),
    *(pytest.param(change, True, words, id=name) for name, (words, change) in shapes.ONLY_KUBECTL_CONNECTS.items()),
]


@pytest.mark.parametrize(("change", "kubectl_connects", "our_refusal"), TABLE)
def test_it_connects_where_kubectl_does(lab, certificates, scene, tmp_path, change, kubectl_connects, our_refusal):
    with Scene(lab, certificates, tmp_path / "judge") as judge:  # its own, since a login may change the kubeconfig
        user, complaint = change(judge).save().kubectl()
    assert bool(user) == kubectl_connects, complaint
    change(scene).save()
    if our_refusal:
        with pytest.raises((ClusterError, ConfigError)) as refusal:
            whoami(scene.client())
        text = str(refusal.value).replace(str(tmp_path), "")
        assert our_refusal in text
        assert [secret for secret in ("\n", "s3cr3t", lab.token) if secret in text] == []
    elif user:
        assert whoami(scene.client()) == user
    else:
        assert whoami(scene.client())["username"] == "kueue-gc"
    assert hosts_asked_for(scene) == hosts_asked_for(judge)


@pytest.mark.parametrize(("shape", "status"), [("the gcp provider", 2), ("a proxy's wrong password", 1)])
def test_the_command_ends_a_refusal_in_one_line(scene, shape, status):
    words, change = shapes.REFUSE[shape]
    change(scene).cluster(server=f"https://127.0.0.1:{scene.lab.port}").save()
    result = product.run("report", kubeconfig=scene.path)
    (line,) = result.stderr.splitlines()
    assert (result.status, words in line) == (status, True)


# No such port exists, so kubectl gives up on a direct connection before it looks a name up or opens a socket.
PORT = 99999


@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        (NAME, {"NO_PROXY": "*"}, False),
        (NAME, {"NO_PROXY": "other.test, *"}, False),
        (NAME, {"NO_PROXY": " other.test , API.Lab.Test "}, False),
        (NAME, {"NO_PROXY": "lab.test"}, False),
        (NAME, {"NO_PROXY": "ab.test"}, True),
        (NAME, {"NO_PROXY": ".lab.test"}, False),
        (NAME, {"NO_PROXY": "*.lab.test"}, False),
        (NAME, {"NO_PROXY": f".{NAME}"}, True),
        (NAME, {"NO_PROXY": "api.*"}, True),
        (NAME, {"NO_PROXY": f"lab.test:{PORT}"}, False),
        (NAME, {"NO_PROXY": "lab.test:443"}, True),
        (NAME, {"NO_PROXY": "other.test lab.test"}, True),
        (NAME, {"NO_PROXY": ",,0.0.0.0/0,a/b"}, True),
        (NAME, {"no_proxy": "lab.test"}, False),
        (NAME, {"NO_PROXY": "other.test", "no_proxy": "lab.test"}, True),
        ("192.0.2.7", {"NO_PROXY": "192.0.2.7"}, False),
        ("192.0.2.7", {"NO_PROXY": "192.0.2.1/24"}, False),
        ("192.0.2.7", {"NO_PROXY": "192.0.2.128/25,192.0.2.7:443"}, True),
        ("192.0.2.7", {"NO_PROXY": "2.7,.7,192.0.2.*"}, True),
        ("2001:db8::7", {"NO_PROXY": "2001:db8::/32"}, False),
        ("2001:db8::7", {"NO_PROXY": "2001:db8:0::7"}, False),
        ("2001:db8::7", {"NO_PROXY": f"[2001:db8::7]:{PORT}"}, False),
        ("2001:db8::7", {"NO_PROXY": "192.0.2.0/24"}, True),
        ("127.0.0.2", {}, False),
        ("::1", {}, False),
    ],
    ids=str,
)
def test_no_proxy_is_read_as_kubectl_reads_it(scene, host, variables, proxied):
    server = Address("https", host, PORT)
    with HttpProxy(None) as proxy:
        scene.cluster(server=f"https://{server.host_and_port}").env(HTTPS_PROXY=proxy.url, **variables).save()
        complaint = scene.kubectl()[1]
    assert (bool(proxy.asked_for), "invalid port" in complaint) == (proxied, not proxied)
    assert bool(proxy_from_environment(server, scene.environment)) == proxied


def expire_the_id_token(scene):
    scene.path.write_text(scene.path.read_text().replace(scene.issuer.id_token, EXPIRED))


def test_it_and_kubectl_take_turns_with_a_refresh_token_that_works_once(scene, monkeypatch):
    client = scene.oidc().save().client()
    user = whoami(client)
    expire_the_id_token(scene)
    assert scene.kubectl() == (user, "")
    expire_the_id_token(scene)
    with monkeypatch.context() as later:
        later.setattr("time.time", lambda: 2.0**32)
        assert whoami(client) == user
    assert scene.kubectl() == (user, "")
    assert (scene.issuer.refreshes, scene.issuer.refresh_token in scene.path.read_text()) == (3, True)


def test_a_refresh_changes_only_the_two_tokens_in_the_file_that_has_the_user(scene):
    real, others = scene.folder / "real", scene.folder / "others"

    def write(config):
        users = yaml.safe_dump({"users": config.pop("users")})
        others.write_text(yaml.safe_dump(config))
        real.write_text(users + "- {name: 'y', user: {token: '1e3'}}\n")  # without quotes, Go reads no text there
        real.chmod(0o640)
        scene.path.symlink_to(real)

    scene.oidc().written(write).env(KUBECONFIG=f"{others}:{scene.path}").save()
    before = others.read_text(), yaml.safe_load(real.read_text())
    scene.client()
    renewed = {"id-token": scene.issuer.id_token, "refresh-token": scene.issuer.refresh_token}
    before[1]["users"][0]["user"]["auth-provider"]["config"] |= renewed
    assert (others.read_text(), yaml.safe_load(real.read_text())) == before
    assert (scene.path.is_symlink(), real.stat().st_mode & 0o777, scene.kubectl()[1]) == (True, 0o640, "")


def test_a_refresh_token_is_not_spent_while_the_next_could_not_be_saved(scene, monkeypatch):
    monkeypatch.setattr("kueue_gc.api.login.oidc._LOCK_WAIT", 0)
    scene.oidc().file("config.lock", "").save()
    with pytest.raises(ClusterError, match=r"config\.lock exists"):
        scene.client()
    assert (scene.issuer.refreshes, (scene.folder / "config.lock").exists()) == (0, True)
