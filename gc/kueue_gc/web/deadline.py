"""These sockets end a request on time, however slowly the server answers.

A socket's own timeout starts afresh with each read, so a server that trickles would outlast it. These sockets set
their timeout to what is left of one deadline before every call. The deadline belongs to the calling thread, because
the libraries make and wrap sockets where no argument of ours reaches them.
"""

import socket
import ssl
import time
from contextvars import ContextVar
from typing import Any

import socks

# Whoever is about to use a connection first sets this to its request's deadline, on the monotonic clock.
current_deadline: ContextVar[float] = ContextVar("current_deadline")


def seconds_left() -> float:
    """Returns the time until this thread's deadline, or raises TimeoutError if it has passed."""
    left = current_deadline.get() - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


class TimedSocket(socket.socket):
    def recv(self, *args: Any) -> bytes:
        self.settimeout(seconds_left())
        return super().recv(*args)

    def recv_into(self, *args: Any, **options: Any) -> int:
        self.settimeout(seconds_left())
        return super().recv_into(*args, **options)

    def sendall(self, *args: Any) -> None:
        self.settimeout(seconds_left())
        super().sendall(*args)


class TimedTlsSocket(TimedSocket, ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        self.settimeout(seconds_left())  # Python counts a whole handshake against one timeout.
        super().do_handshake(block)


class TimedSocksSocket(TimedSocket, socks.socksocket):  # type: ignore[misc]
    pass
