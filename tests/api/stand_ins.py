"""What may lie between a client and its cluster, on 127.0.0.1. None looks a name up: each leads to one given port."""

import json
import select
import socket
import socketserver
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from http.client import parse_headers
from urllib.parse import parse_qsl


class StandIn:
    """Calls `serve` with each connection, after TLS if it has a certificate."""

    scheme = "http"

    def __init__(self, certificate=None):
        self.tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            self.tls.load_cert_chain(certificate.file, certificate.key_file)
            self.scheme = "https"

    def __enter__(self):
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda client, *_: self._handle(client))
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _handle(self, client):
        with suppress(OSError, ValueError), self.tls.wrap_socket(client, True) if self.tls else client as client:
            self.serve(client)


class Front(StandIn):
    """A load balancer. With a `prefix` it serves the lab only below that path, and with a `token` it logs in itself."""

    def __init__(self, lab, certificate, prefix="", token=None):
        super().__init__(certificate)
        self._lab, self._prefix, self._token = lab, prefix.encode(), token

    def serve(self, client):
        def rewrite(sent):
            if self._prefix:
                sent = sent.replace(b" /apis/", b" /elsewhere/").replace(b" " + self._prefix + b"/apis/", b" /apis/")
            if self._token:
                sent = sent.replace(b"\r\nHost:", f"\r\nAuthorization: Bearer {self._token}\r\nHost:".encode())
            return sent

        tls = ssl.create_default_context(cafile=self._lab.ca_file)
        with tls.wrap_socket(_local(self._lab.port), server_hostname="127.0.0.1") as upstream:
            _relay(client, upstream, rewrite)


class HttpProxy(StandIn):
    def __init__(self, port, login=None, certificate=None):
        super().__init__(certificate)
        self._port, self._login = port, login
        self.asked_for = []

    def serve(self, client):
        target, headers, _ = read_request(client)
        self.asked_for.append(target)
        if self._login and headers["Proxy-Authorization"] != _basic(":".join(self._login)):
            return answer(client, 407)
        if not self._port:
            return answer(client, 502)
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with _local(self._port) as upstream:
            return _relay(client, upstream)


class SocksProxy(StandIn):
    scheme = "socks5"

    def __init__(self, port, login=None):
        super().__init__()
        self._port, self._login = port, login
        self.asked_for = []

    def serve(self, client):
        def take(count):
            return client.recv(count, socket.MSG_WAITALL)

        def counted():
            return take(ord(take(1) or b"\0"))

        take(1)
        if (method := 2 if self._login else 0) not in counted():
            return client.sendall(b"\5\xff")
        client.sendall(bytes([5, method]))
        if self._login:
            take(1)
            if (counted().decode(), counted().decode()) != self._login:
                return client.sendall(b"\1\1")
            client.sendall(b"\1\0")
        host = counted().decode() if take(4)[3:] == b"\3" else socket.inet_ntoa(take(4))
        self.asked_for.append(f"{host}:{int.from_bytes(take(2))}")
        client.sendall(b"\5\0\0\1" + bytes(6))
        with _local(self._port) as upstream:
            return _relay(client, upstream)


class Issuer(StandIn):
    """Takes each refresh token once. `client_in` is where it wants the client's name: "header" or "form"."""

    def __init__(self, certificate, id_token, client_in="header", secret="s3cr3t", rotates=True):
        super().__init__(certificate)
        self.id_token, self._client_in, self._secret, self._rotates = id_token, client_in, secret, rotates
        self.refresh_token, self.refreshes = "s3cr3t-0", 0

    def serve(self, client):
        path, headers, body = read_request(client)
        if path == "/.well-known/openid-configuration":
            return answer(client, 200, {"token_endpoint": f"{self.url}/token"})
        form = dict(parse_qsl(body.decode()))
        known = {
            "header": headers["Authorization"] == _basic(f"gc:{self._secret}"),
            "form": (form.get("client_id"), form.get("client_secret", "")) == ("gc", self._secret),
        }
        if not known[self._client_in] or form.get("refresh_token") != self.refresh_token:
            return answer(client, 400, {"error": "invalid_grant"})
        self.refreshes += 1
        tokens = {"access_token": "unused", "token_type": "bearer", "id_token": self.id_token}
        if self._rotates:
            tokens["refresh_token"] = self.refresh_token = f"s3cr3t-{self.refreshes}"
        return answer(client, 200, tokens)


def read_request(client):
    """Its target, its headers and its body."""
    with client.makefile("rb") as stream:
        _, target, _ = stream.readline().decode().split()
        headers = parse_headers(stream)
        return target, headers, stream.read(int(headers.get("Content-Length", 0)))


def answer(client, status, body=None):
    text = json.dumps(body or {}).encode()
    head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
    client.sendall(head % (status, len(text)) + text)


def _basic(login):
    return f"Basic {b64encode(login.encode()).decode()}"


def _local(port):
    return socket.create_connection(("127.0.0.1", port))


def _relay(client, upstream, rewrite=bytes):
    for each in (client, upstream):
        each.setblocking(False)  # what makes a TLS socket readable need not be data
    while True:
        for source in select.select([client, upstream], [], [])[0]:
            try:
                received = source.recv(1 << 16)
            except ssl.SSLWantReadError:
                continue
            if not received:
                return
            sink = upstream if source is client else client
            sink.setblocking(True)
            sink.sendall(rewrite(received) if source is client else received)
            sink.setblocking(False)
