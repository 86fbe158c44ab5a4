"""A relay on the loopback, which cuts connections to the API as a bad network would."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    """`cuts` decides on each piece of an answer. The piece is then lost, with the connection."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), Connection)
        self.target = (urlsplit(url).hostname, urlsplit(url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.cuts = lambda piece: False
        self.on_request = lambda piece: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut_at(self, *marks):
        """Once for each mark, in turn. Returns the list of those that have not come yet."""
        left = list(marks)
        self.cuts = lambda piece: left and left[0] in piece and left.pop(0)
        return left


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as api, contextlib.suppress(OSError):
            threading.Thread(target=self.forward, args=[api], daemon=True).start()
            while (piece := api.recv(65536)) and not self.server.cuts(piece):
                self.request.sendall(piece)
            self.request.shutdown(socket.SHUT_RDWR)

    def forward(self, api):
        with contextlib.suppress(OSError):
            while piece := self.request.recv(65536):
                api.sendall(piece)
                self.server.on_request(piece)
        with contextlib.suppress(OSError):
            api.shutdown(socket.SHUT_RDWR)
