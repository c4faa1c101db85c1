"""A TCP proxy on loopback that can lose replies, cut connections, and drop all for a while."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, url: str) -> None:
        self.target = ("127.0.0.1", urlsplit(url).port or 0)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self.target[1]}", f":{self.listener.getsockname()[1]}")
        self.sockets: list[socket.socket] = []
        self.trigger: bytes | None = None
        self.replies_lost = 0
        self.passes = threading.Event()
        self.passes.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply_to(self, request: bytes) -> None:
        """The next such request reaches the server, and the connection breaks in place of its reply."""
        self.trigger = request

    @contextmanager
    def partitioned(self) -> Iterator[None]:
        """Nothing gets through, and nobody is told. What was sent arrives afterwards."""
        self.passes.clear()
        try:
            yield
        finally:
            self.passes.set()

    def cut(self) -> None:
        sockets, self.sockets = self.sockets, []
        for end in sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._serve, args=(self.listener.accept()[0],), daemon=True
                ).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.sockets.append(end)
            doomed = threading.Event()
            threading.Thread(
                target=self._requests, args=(client, server, doomed), daemon=True
            ).start()
            try:
                while (data := server.recv(1 << 16)) and not doomed.is_set():
                    self.passes.wait()
                    client.sendall(data)
                self.replies_lost += doomed.is_set()
            finally:
                client.shutdown(socket.SHUT_RDWR)

    def _requests(
        self, client: socket.socket, server: socket.socket, doomed: threading.Event
    ) -> None:
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if self.trigger and self.trigger in data:
                    self.trigger = None
                    doomed.set()
                self.passes.wait()
                server.sendall(data)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
