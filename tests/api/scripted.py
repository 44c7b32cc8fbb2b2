"""These servers give exactly the bytes that a test names, and `client_of` makes a client for one."""

import yaml

from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.resources import Target
from tests.api.stand_ins import StandIn, read_request
from tests.lab.kubeconfigs import kubeconfig

THING = Target("/thing", "a thing")
DELETE = Request("delete", THING, method="DELETE", body={})
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
HANG_UP = b""
LONG = b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


class Scripted(StandIn):
    """Gives these answers in turn, and then OK. `seen` has the number of the connection for each request."""

    def __init__(self, *answers, certificate=None, then_closes=False):
        super().__init__(certificate)
        self._answers, self._then_closes = list(answers), then_closes
        self.seen, self.connections, self.closed = [], 0, 0

    def serve(self, client):
        number = self.connections = self.connections + 1
        while read_request(client):
            self.seen.append(number)
            answer = self._answers.pop(0) if self._answers else OK
            client.sendall(answer)
            if self._then_closes or not answer:
                break
        client.close()
        self.closed += 1


class Silent(StandIn):
    """Sends `first` after a request, and then nothing until the client hangs up."""

    def __init__(self, first=b"", certificate=None):
        super().__init__(certificate)
        self._first = first

    def serve(self, client):
        client.recv(1 << 16)
        client.sendall(self._first)
        while client.recv(1 << 16):
            pass


def client_of(folder, server, timeout=60, **cluster):
    path = kubeconfig(folder, "one", 1)
    config = yaml.safe_load(path.read_text())
    config["clusters"][0]["cluster"] = {"server": server, **cluster}
    path.write_text(yaml.safe_dump(config))
    return Client(Credentials(path), timeout).without_retries()


def trusting(certificate, proxy=None):
    return {"certificate-authority": certificate.file} | ({"proxy-url": proxy.url} if proxy else {})
