"""Parses the address of a server or a proxy, and has the one set of rules for `HTTPS_PROXY` and `NO_PROXY`."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote

from urllib3.util import parse_url

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str  # The host is in lower case, and an IPv6 address has no brackets.
    port: int
    path: str = field(default="", repr=False)  # The path includes the query. A webhook's path is a secret.
    login: tuple[str, str] | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, what: str) -> "Address":
        """Raises a ValueError that calls the URL `what`, and does not quote it, as it may hold a password."""
        try:
            parts = parse_url(url if "://" in url else f"http://{url}")
        except ValueError:
            raise ValueError(f"{what} is not a valid URL") from None
        if not (parts.scheme and parts.host):
            raise ValueError(f"{what} names no host")
        if parts.scheme not in _DEFAULT_PORTS:
            raise ValueError(f"{what} has the scheme {parts.scheme}, which is not supported")
        user, _, password = (parts.auth or "").partition(":")
        login = (unquote(user), unquote(password)) if parts.auth else None
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
        return cls(parts.scheme, parts.host.strip("[]"), port, parts.request_uri, login)

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host_and_port}".removesuffix(f":{_DEFAULT_PORTS[self.scheme]}")

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def is_loopback(self) -> bool:
        ip = _ip(self.host)
        return ip.is_loopback if ip else self.host == "localhost"

    def as_proxy_url(self) -> str:
        """Returns the URL that urllib3 needs for this proxy. A SOCKS proxy looks names up itself, as for kubectl."""
        if not self.is_socks:
            return f"{self.scheme}://{self.host_and_port}"
        login = ":".join(quote(each, safe="") for each in self.login) + "@" if self.login else ""
        return f"socks5h://{login}{self.host_and_port}"

    def proxy_headers(self, server: "Address") -> dict[str, str]:
        """Returns the headers with which to ask this HTTP proxy for a server."""
        return {"Host": server.host_and_port} | ({"Proxy-Authorization": basic_auth(*self.login)} if self.login else {})


def basic_auth(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


def proxy_from_environment(server: Address, environment: Mapping[str, str] = os.environ) -> Address | None:
    """Chooses the proxy as kubectl does, or raises ValueError. The libraries' rules differ in details."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    name = f"{server.scheme}_proxy"
    exempt = (_exempts(entry.strip().lower(), server) for entry in variable("no_proxy").split(","))
    if not variable(name) or server.is_loopback or any(exempt):
        return None
    return Address.parse(variable(name), name.upper())


def _exempts(entry: str, server: Address) -> bool:
    """Matches one entry of NO_PROXY, which is `*`, a range, or an address or a domain with an optional port."""
    ip = _ip(server.host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return ip is not None and ip in ip_network(entry, strict=False)
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([^:]*)", entry):
        if with_port[2] not in ("", str(server.port)):
            return False
        entry = with_port[1].strip("[]")
    if ip or not entry:
        return ip is not None and ip == _ip(entry)
    if entry.startswith((".", "*.")):  # Such an entry matches only the names below its domain.
        return server.host.endswith(entry.removeprefix("*"))
    return f".{server.host}".endswith(f".{entry}")


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        ip = ip_address(text)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip
