"""Logs in with a kubeconfig's `oidc` auth-provider.

Most issuers take a refresh token only once, and give a new one. So the kubeconfig is the only place where tokens are
kept: it is read before each refresh, in case kubectl came first, and written after it, or kubectl would be locked out.
"""

import os
import time
from base64 import b64decode, urlsafe_b64decode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

import msgspec
import yaml

from kueue_gc.api.addresses import basic_auth
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.http import WebError, request
from kueue_gc.api.login.kubeconfig import pem_file

_REQUEST_SECONDS = 30.0
_MARGIN = 10.0  # A token is replaced this many seconds before it expires.
_LOCK_WAIT = 3.0  # Another writer gets this many seconds to give up the lock.


class _Claims(msgspec.Struct):
    exp: float


class _Issuer(msgspec.Struct):
    token_endpoint: str


class _Tokens(msgspec.Struct):
    id_token: str
    refresh_token: str | None = None


def id_token(kubeconfig: Path, user: str, known: str) -> tuple[str, float]:
    """Returns a token that has not expired, and when to ask again. `known` was read from the kubeconfig earlier."""
    if (due := _expiry(known) - _MARGIN) > time.time():
        return known, due  # The kubeconfig may be a pipe, which cannot be read again.
    try:
        config = _values(_config_node(yaml.compose(kubeconfig.read_bytes()), user))
        token = config.get("id-token", "")
        if _expiry(token) - _MARGIN <= time.time():
            token = _refresh_and_save(kubeconfig, user, config)
    except OSError as error:
        raise _failure(f"cannot update {error.filename or kubeconfig}: {error.strerror}", "let it be written") from None
    except (yaml.YAMLError, LookupError):
        raise _failure(f"{kubeconfig} has no auth-provider config written out under {user!r}") from None
    # The next refresh is never due at once, or a clock that runs ahead would cause a refresh for every request.
    return token, max(_expiry(token) - _MARGIN, time.time() + _MARGIN)


def _expiry(token: str) -> float:
    try:
        return msgspec.json.decode(urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    except (IndexError, ValueError, msgspec.DecodeError):
        return 0


def _refresh_and_save(kubeconfig: Path, user: str, config: Mapping[str, str]) -> str:
    for key in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(key):
            raise _failure(f"the id-token has expired, and there is no {key}")
    with _locked(kubeconfig), kubeconfig.open("r+b"):
        pass  # This proves that the next refresh token can be saved, before the current one is spent.
    try:
        tokens = _refresh(config)
    except WebError as error:
        raise _failure(f"{config['idp-issuer-url']} gave no token: {error}") from None
    with _locked(kubeconfig):
        renewed = {"id-token": tokens.id_token, "refresh-token": tokens.refresh_token or config["refresh-token"]}
        _save(kubeconfig, user, renewed)
    return tokens.id_token


def _refresh(config: Mapping[str, str]) -> _Tokens:
    """Gets new tokens, or raises WebError. Without a CA it trusts the system's, where the library would trust all."""
    client, secret = config["client-id"], config.get("client-secret", "")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    try:
        ca_data = b64decode(config.get("idp-certificate-authority-data", ""))
        ca_file = pem_file(ca_data) if ca_data else config.get("idp-certificate-authority")
        status, body = _fetch(f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration", ca_file)
        if status == 200:
            url = msgspec.json.decode(body, type=_Issuer).token_endpoint
            status, body = _fetch(url, ca_file, form, Authorization=basic_auth(quote_plus(client), quote_plus(secret)))
            if 400 <= status < 500:  # Some issuers want the client's id and secret in the form.
                form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
                status, body = _fetch(url, ca_file, form)
        if status != 200:
            raise WebError(f"it answered {status}")
        return msgspec.json.decode(body, type=_Tokens)
    except msgspec.DecodeError:
        raise WebError("its answer is not what an OIDC issuer sends") from None
    except ValueError:
        raise WebError("its idp-certificate-authority-data is not valid") from None


def _fetch(url: str, ca_file: str | None, form: Mapping[str, str] | None = None, **headers: str) -> tuple[int, bytes]:
    body = urlencode(form).encode() if form else None
    headers |= {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
    with request(url, _REQUEST_SECONDS, headers, body, ca_file=ca_file) as response:
        return response.status, response.short_body()


def _save(kubeconfig: Path, user: str, tokens: Mapping[str, str]) -> None:
    """Edits YAML's nodes, not its values: Python would drop quotes that Go needs, as around "y" or "1e3"."""
    with kubeconfig.open("r+b") as file:  # Writing in place, as kubectl does, keeps its links, owner and mode.
        root: Any = yaml.compose(file.read())
        config = _config_node(root, user)
        config.value = [pair for pair in config.value if pair[0].value not in tokens]
        config.value += [(_text_node(key), _text_node(value)) for key, value in tokens.items()]
        text = yaml.serialize(root, width=1 << 30, allow_unicode=True).encode()
        old_size = file.tell()
        file.write(b"\n" * (len(text) - old_size))  # The file grows first, so a full disk leaves the old text whole.
        file.flush()
        file.seek(0)
        file.write(text.ljust(old_size, b"\n"))  # The padding hides the old text's end until it is cut off.
        file.truncate(len(text))
        os.fsync(file.fileno())


@contextmanager
def _locked(kubeconfig: Path) -> Iterator[None]:
    """Holds the lock file that kubectl uses for this kubeconfig."""
    lock, deadline = Path(f"{kubeconfig}.lock"), time.monotonic() + _LOCK_WAIT
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise _failure(f"{lock} exists", "remove it if no kubectl is running") from None
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _config_node(root: Any, user: str) -> yaml.Node:
    """Finds the config of a user's auth-provider, or raises LookupError."""
    node: yaml.Node = {_values(each).get("name"): each for each in _children(root)["users"].value}[user]
    for key in ("user", "auth-provider", "config"):
        node = _children(node)[key]
    return node


def _children(node: yaml.Node) -> dict[str, yaml.Node]:
    return {key.value: value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def _values(node: yaml.Node) -> dict[str, str]:
    return {key: each.value for key, each in _children(node).items() if each.tag.endswith(":str")}


def _text_node(text: str) -> yaml.Node:
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"')


def _failure(cause: str, fix: str = "log in again") -> ClusterError:
    return ClusterError(f"the OIDC login failed: {cause}; {fix}")
