"""What interrupts an upload: a network to our own server that can be cut, and that server's restart."""

import os
import signal
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path


class Relay(socketserver.ThreadingTCPServer):
    """Passes on `allowance` bytes from its clients, then drops every connection until that is raised.

    Each new connection goes to `port`, which may be changed, as a host name may lead to another server.
    """

    daemon_threads = True
    request_queue_size = 256
    allowance = inf
    passed = 0

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        self._clients = set()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    @property
    def is_cut(self):
        return self.passed >= self.allowance

    def switch(self, port):
        """Leads to another port, and breaks the open connections, also in the middle of an answer."""
        self.port = port
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def finish_request(self, client, _address):
        self._clients.add(client)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=self._answer, args=(server, client), daemon=True).start()
            while (data := client.recv(1 << 18)) and not self.is_cut:
                self.passed += len(data)
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)
        self._clients.discard(client)

    @staticmethod
    def _answer(server, client):
        with suppress(OSError):
            while data := server.recv(1 << 18):
                client.sendall(data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)


def relay_to(instance):
    return relay_to_port(instance.port)


@contextmanager
def relay_to_port(port):
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield relay
        finally:
            relay.shutdown()


def restart_web(instance):
    """Kills the web processes, which gunicorn then replaces."""
    master = instance.children()["web"]
    for pid in Path(f"/proc/{master}/task/{master}/children").read_text().split():
        os.kill(int(pid), signal.SIGKILL)
