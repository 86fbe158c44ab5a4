"""The upstream DNS server. It notes every datagram that reaches it."""

import ipaddress
import struct
import threading

A, AAAA = 1, 28


def question(name, kind=A):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack(">6H", 7, 0x0100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)


class Resolver:
    def __init__(self, server, names):
        self.names = dict(names)
        self.asked = []
        threading.Thread(target=self._serve, args=(server,), daemon=True).start()

    def _serve(self, server):
        while True:
            query, client = server.recvfrom(4096)
            server.sendto(self._answer(query), client)

    def _answer(self, query):
        labels, at = [], 12
        while at < len(query) and query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode(errors="replace").lower())
            at += 1 + query[at]
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        self.asked.append(name)

        address = ipaddress.ip_address(self.names[name]).packed if name in self.names else b""
        fits = len(address) == {A: 4, AAAA: 16}.get(kind)
        header = query[:2] + struct.pack(">5H", 0x8180 if address else 0x8183, 1, fits, 0, 0)
        record = struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(address)) + address
        return header + query[12 : at + 5] + (record if fits else b"")
