"""HTTP clients that never finish a request."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from support.monitoring import Endpoint

IN_THE_REQUEST_LINE = b"GET /"
IN_A_HEADER = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Slow: "
IN_THE_BODY = b"POST /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n"
SILENT = b""


def connect(endpoint: Endpoint) -> socket.socket:
    host, port = endpoint.address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def is_closed(client: socket.socket) -> bool:
    """Whether the server has hung up, with or without an answer."""
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    return bool(poll.poll(0))


@contextmanager
def slow_clients(endpoint: Endpoint, beginnings: list[bytes]) -> Iterator[list[socket.socket]]:
    """Each sends its beginning and then a byte a second, unless it is SILENT."""
    clients: list[socket.socket] = []
    dripping: list[socket.socket] = []
    done = threading.Event()

    def drip() -> None:
        while not done.wait(1):
            for client in dripping:
                with suppress(OSError):
                    client.send(b"x")

    thread = threading.Thread(target=drip)
    with ExitStack() as sockets:
        thread.start()
        try:
            for beginning in beginnings:
                clients.append(sockets.enter_context(connect(endpoint)))
                if beginning != SILENT:
                    clients[-1].sendall(beginning)
                    dripping.append(clients[-1])
            yield clients
        finally:
            done.set()
            thread.join()
