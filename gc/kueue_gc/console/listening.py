"""This opens the socket on which one of the program's own servers listens."""

import socket


def listen(host: str, port: int) -> socket.socket:
    """An empty host means every address, of both families where the machine has both."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=both)
