"""Kubeconfigs and environments, each as a change to a Scene that works."""

import json
import os

import yaml
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from tests.api.authorities import data
from tests.api.scene import NAME

LOGIN = ("jo", "s3cr3t@:/")
WITH_LOGIN = "{scheme}://jo:s3cr3t%40%3A%2F@{address}"
WRONG_LOGIN = "{scheme}://jo:s3cr3t@{address}"
INFO = 'echo "$KUBERNETES_EXEC_INFO" | tr -d " " | grep -F'


def _files(s, name):
    return {"client_certificate": s.certificates[name].file, "client_key": s.certificates[name].key_file}


def _inline(s, name="client", key=None):
    held = s.certificates[name]
    return {"client_certificate_data": data(held.pem), "client_key_data": data(key or held.key_pem)}


def _from_plugin(s, name="client"):
    return {"clientCertificateData": s.certificates[name].pem, "clientKeyData": s.certificates[name].key_pem}


def _several(s, *parts):
    """Each of parts(config) in a file and a folder of its own, all named by KUBECONFIG after one that is missing."""

    def write(config):
        for number, part in enumerate(parts):
            text = part(config)
            s.file(f"{number}/config", text if isinstance(text, str) else yaml.safe_dump(text))

    paths = [s.folder / "missing", *(s.folder / str(number) / "config" for number in range(len(parts)))]
    return s.written(write).env(KUBECONFIG=os.pathsep.join(map(str, paths)))


def _only(*keys):
    return lambda config: {key: config[key] for key in ("apiVersion", "kind", *keys)}


def _but(*keys):
    return lambda config: {key: value for key, value in config.items() if key not in keys}


CONNECT = {
    "a token": lambda s: s,
    # Certificates
    "a CA as data": lambda s: s.cluster(
        certificate_authority=..., certificate_authority_data=data(s.lab.ca_file.read_text())
    ),
    "a CA beside the kubeconfig": lambda s: s.file("ca", s.lab.ca_file.read_text()).cluster(certificate_authority="ca"),
    "a bundle with comments": lambda s: s.file(
        "ca", f"# Zertifikate für alle\n{s.certificates['root'].pem}\n{s.lab.ca_file.read_text()}"
    ).cluster(certificate_authority="ca"),
    "only an intermediate": lambda s: s.front("below-intermediate", "intermediate"),
    "no authority key identifier": lambda s: s.front("server", "root"),
    "the server's own certificate as CA": lambda s: s.front("self-signed", "self-signed"),
    "the system's CAs": lambda s: s.front("server", None).env(SSL_CERT_FILE=s.certificates["root"].file),
    "tls-server-name": lambda s: s.front("other-name", "root").cluster(tls_server_name="other.lab.test"),
    "insecure-skip-tls-verify": lambda s: s.front("self-signed", None).cluster(insecure_skip_tls_verify=True),
    # The server
    "a trailing slash": lambda s: s.cluster(server=f"{s.lab.url}/"),
    "`kubectl proxy`, with no scheme": lambda s: (
        s.front(None, None, token=s.lab.token).cluster(server=f"127.0.0.1:{s.port}").user()
    ),
    "localhost": lambda s: s.cluster(server=f"https://localhost:{s.lab.port}"),
    "a path, as Rancher has": lambda s: s.front("server", "root", prefix="/k8s/clusters/c-1"),
    "disable-compression": lambda s: s.cluster(disable_compression=True),
    # Proxies
    "an HTTP proxy": lambda s: s.behind("http"),
    "an HTTP proxy with a password": lambda s: s.behind("http", login=LOGIN, written_as=WITH_LOGIN),
    "an HTTPS proxy with a password": lambda s: s.behind("https", login=LOGIN, written_as=WITH_LOGIN),
    "a SOCKS proxy": lambda s: s.behind("socks5"),
    "a SOCKS proxy with a password": lambda s: s.behind("socks5", login=LOGIN, written_as=WITH_LOGIN),
    "proxy-url with a loopback server": lambda s: s.behind("socks5", host="127.0.0.1"),
    "proxy-url despite NO_PROXY": lambda s: s.behind("http", host="127.0.0.1").env(NO_PROXY="*"),
    "HTTPS_PROXY with a password": lambda s: s.behind("http", "HTTPS_PROXY", LOGIN, WITH_LOGIN),
    "https_proxy with no scheme": lambda s: s.behind("http", "https_proxy", written_as="{address}"),
    "HTTPS_PROXY with socks5h": lambda s: s.behind("socks5", "HTTPS_PROXY", written_as="socks5h://{address}"),
    "HTTPS_PROXY before https_proxy": lambda s: s.behind("http", "HTTPS_PROXY").env(https_proxy=s.lab.url),
    "HTTPS_PROXY with 127.0.0.1": lambda s: s.behind("http", "HTTPS_PROXY", LOGIN, host="127.0.0.1"),
    "HTTPS_PROXY with localhost": lambda s: s.behind("http", "HTTPS_PROXY", LOGIN, host="localhost"),
    # Users
    "tokenFile": lambda s: s.file("token", f"{s.lab.token}\n").user(tokenFile="token"),
    "tokenFile beside token": lambda s: s.file("token", s.lab.admin_token).user(tokenFile="token", token=s.lab.token),
    "a missing tokenFile beside token": lambda s: s.user(tokenFile="missing", token=s.lab.token),
    "a client certificate": lambda s: s.user(**_files(s, "client")),
    "a client certificate as data": lambda s: s.user(**_inline(s)),
    "keys that are empty or null": lambda s: s.user(
        **_files(s, "client"), client_certificate_data="", token="", exec=None
    ).cluster(certificate_authority_data="", proxy_url="", tls_server_name=None),
    "as, with groups, a uid and extras": lambda s: s.user(
        token=s.lab.token, as_="jö", as_uid="7", as_groups=["a", "b,c"], as_user_extra={"x.io/why": ["1", "2"]}
    ),
    # Plugins
    "a plugin beside the kubeconfig": lambda s: s.plugin(at="bin/plugin", command="bin/plugin"),
    "a plugin in PATH": lambda s: s.plugin(command="plugin").env(PATH=f"{s.folder}:{os.environ['PATH']}"),
    "a plugin that sets its own PATH": lambda s: s.plugin(
        command="plugin", env=[{"name": "PATH", "value": os.defpath}]
    ).env(PATH=f"{s.folder}:{os.environ['PATH']}"),
    "a plugin in our working directory": lambda s: s.plugin(f'[ "$(pwd -P)" = "{s.cwd.resolve()}" ]'),
    "a plugin's arguments and variables": lambda s: s.plugin(
        '[ "$1,$2,$A,${B-unset},$C" = "a b,,1,,3" ]',
        args=["a b", ""],
        env=[{"name": "A", "value": "1"}, {"name": "B", "value": ""}],
    ).env(A="0", B="2", C="3"),
    "a plugin as aws writes it": lambda s: s.plugin(
        apiVersion="client.authentication.k8s.io/v1beta1", interactiveMode=..., args=None, env=None
    ),
    "a plugin that is told the CA": lambda s: s.plugin(
        f"""{INFO} '"certificate-authority-data":"{data(s.lab.ca_file.read_text())}"'""", provideClusterInfo=True
    ),
    "a plugin that is told there is no terminal": lambda s: s.plugin(
        f"""{INFO} '"interactive":false'""", interactiveMode="IfAvailable"
    ),
    "a plugin that gives a certificate": lambda s: s.plugin(status=_from_plugin(s)),
    "a plugin that gives both": lambda s: s.plugin(status=_from_plugin(s) | {"token": s.lab.token}),
    "a token before a plugin": lambda s: s.plugin("false", beside={"token": s.lab.token}),
    "a certificate before a plugin": lambda s: s.plugin("false", beside=_files(s, "client")),
    # OIDC
    "an id-token that is still good": lambda s: s.oidc(
        id_token=s.lab.service_account_token("default", "other"), refresh_token=...
    ),
    "an id-token that has expired": lambda s: s.oidc(),
    "no id-token yet": lambda s: s.oidc(id_token=...),
    "an issuer's CA as data": lambda s: s.oidc(
        idp_certificate_authority=..., idp_certificate_authority_data=data(s.certificates["root"].pem)
    ),
    "a public client, named in the form": lambda s: s.oidc(
        issuer={"client_in": "form", "secret": ""}, client_secret=...
    ),
    "an issuer that does not rotate": lambda s: s.oidc(issuer={"rotates": False}),
    # Files
    "JSON": lambda s: s.written(lambda config: s.path.write_text(json.dumps(config))),
    "UTF-8 with a mark": lambda s: s.written(lambda config: s.path.write_text(yaml.safe_dump(config), "utf-8-sig")),
    "~/.kube/config": lambda s: s.env(KUBECONFIG=None).written(
        lambda config: s.file("../.kube/config", yaml.safe_dump(config))
    ),
    "a file of comments first": lambda s: _several(s, lambda _: "# nothing yet\n", _but()),
    "the context in a file of its own": lambda s: _several(s, _only("current-context"), _but("current-context")),
    "the first of two users": lambda s: _several(
        s, _but(), lambda config: config | {"users": [{"name": "lab", "user": {"token": s.lab.admin_token}}]}
    ),
    "a plugin beside its user's file": lambda s: _several(
        s.plugin(at="1/plugin", command="./plugin"), _but("users"), _only("users")
    ),
}

# With what our one line must say.
REFUSE = {
    "a stranger's certificate": ("not trusted", lambda s: s.front("self-signed", "root")),
    "a sibling of the intermediate": ("not trusted", lambda s: s.front("server", "intermediate")),
    "a CA that the system does not have": ("not trusted", lambda s: s.front("server", None)),
    "the system's CA, where the kubeconfig has another": (
        "not trusted",
        lambda s: s.front("server", "self-signed").env(SSL_CERT_FILE=s.certificates["root"].file),
    ),
    "a wrong host name": ("mismatch", lambda s: s.front("other-name", "root")),
    "a wrong tls-server-name": ("mismatch", lambda s: s.cluster(tls_server_name=NAME)),
    "a name only in the common name": ("mismatch", lambda s: s.front("localhost", "root", "localhost")),
    "an expired certificate": ("expired", lambda s: s.front("expired", "root")),
    "a CA file that is missing": ("does not exist", lambda s: s.cluster(certificate_authority="missing")),
    "a CA that is none": ("no certificate", lambda s: s.file("ca", "s3cr3t").cluster(certificate_authority="ca")),
    "a CA twice": ("both", lambda s: s.cluster(certificate_authority_data=data(s.lab.ca_file.read_text()))),
    "a CA that is not to be checked": ("insecure-skip", lambda s: s.cluster(insecure_skip_tls_verify=True)),
    "a proxy's wrong password": ("407", lambda s: s.behind("http", login=LOGIN, written_as=WRONG_LOGIN)),
    "a SOCKS proxy's wrong password": (
        "authentication failed",
        lambda s: s.behind("socks5", login=LOGIN, written_as=WRONG_LOGIN),
    ),
    "a stranger behind a proxy": ("not trusted", lambda s: s.behind("http").cluster(certificate_authority=...)),
    "SOCKS 4": ("socks5://", lambda s: s.behind("socks5", written_as="socks4://jo:s3cr3t@{address}")),
    "a token over plain HTTP through a proxy": ("403", lambda s: s.behind("socks5", certificate=None)),
    "a wrong token": ("401", lambda s: s.user(token="s3cr3t")),
    "a wrong tokenFile beside a good token": (
        "401",
        lambda s: s.file("token", "s3cr3t").user(tokenFile="token", token=s.lab.token),
    ),
    "a missing tokenFile": ("token file", lambda s: s.user(tokenFile="missing")),
    "a token that is a list": ("token", lambda s: s.user(token=["s3cr3t"])),
    "a password, which no API server takes": ("403", lambda s: s.user(username="jo", password="s3cr3t")),
    "a token and a password": ("both", lambda s: s.user(token=s.lab.token, username="jo", password="s3cr3t")),
    "a certificate without its key": ("client-key", lambda s: s.user(client_certificate=s.certificates["client"].file)),
    "another certificate's key": ("pair", lambda s: s.user(**_inline(s, key=s.certificates["server"].key_pem))),
    "a key with a passphrase": (
        "passphrase",
        lambda s: s.user(**_inline(s, key=s.certificates["client"].private_pem(BestAvailableEncryption(b"s3cr3t")))),
    ),
    "groups without a user": ("need `as`", lambda s: s.user(token=s.lab.token, as_groups=["a"])),
    "a plugin that fails": ("status 7", lambda s: s.plugin("false")),
    "a plugin that is missing": (
        "brew install it",
        lambda s: s.plugin(command="no-such", installHint="brew\ninstall it"),
    ),
    "a plugin only in our working directory": ("No such file", lambda s: s.plugin(at="../cwd/p", command="./p")),
    "a plugin that needs a terminal": ("interactiveMode", lambda s: s.plugin(interactiveMode="Always")),
    "an unknown interactiveMode": ("interactiveMode", lambda s: s.plugin(interactiveMode="Sometimes")),
    "a v1alpha1 plugin": ("v1alpha1", lambda s: s.plugin(apiVersion="client.authentication.k8s.io/v1alpha1")),
    "the gcp provider": ("gke-gcloud-auth-plugin", lambda s: s.user(auth_provider={"name": "gcp"})),
    "the azure provider": ("kubelogin", lambda s: s.user(auth_provider={"name": "azure"})),
    "a spent refresh token": ("answered 400", lambda s: s.oidc(refresh_token="s3cr3t")),
    "no refresh token": ("no refresh-token", lambda s: s.oidc(refresh_token=...)),
    "an issuer that is a stranger": ("not trusted", lambda s: s.oidc("self-signed", idp_certificate_authority=...)),
    "two users of one name": (
        "2 of its users",
        lambda s: _several(s, lambda config: config | {"users": config["users"] * 2}),
    ),
}

# kubectl refuses these, and earlier releases took them.
ONLY_WE_CONNECT = {
    "a v1 plugin without interactiveMode": lambda s: s.plugin(interactiveMode=...),
    "a token over plain HTTP on this machine": lambda s: s.front(None, None),
}

ONLY_KUBECTL_CONNECTS = {
    "UTF-16": ("UTF-8", lambda s: s.written(lambda config: s.path.write_text(yaml.safe_dump(config), "utf-16"))),
}
