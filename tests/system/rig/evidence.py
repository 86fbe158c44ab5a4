"""Exports evidence, and verifies it by the six rules of docs/evidence.md and nothing else."""

import hashlib
import json
import re

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization

from rig.api import API

PEM = rb"-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----"


def is_authentic(data, key_file):
    raw = serialization.Encoding.Raw, serialization.PublicFormat.Raw
    keys = map(serialization.load_pem_public_key, re.findall(PEM, key_file, re.DOTALL))
    trusted = {key.public_bytes(*raw).hex().encode(): key for key in keys}
    data = data.removeprefix(b"\xef\xbb\xbf")
    if data.count(b"\r\n") == data.count(b"\n"):
        data = data.replace(b"\r\n", b"\n")
    if not data.endswith(b"\n") or data.count(b"\n") < 3:
        return False
    *lines, last = data[:-1].split(b"\n")

    link = b""
    for line in lines:
        link = hashlib.sha256(link + line[75:]).hexdigest().encode()
        if line[:75] != b'{"link":"' + link + b'",':
            return False
    signed = re.fullmatch(rb'\{"key":"([0-9a-f]{64})","signature":"([0-9a-f]{128})"\}', last)
    if not signed or signed[1] not in trusted:
        return False
    try:
        trusted[signed[1]].verify(bytes.fromhex(signed[2].decode()), b"bulkhead evidence 1 " + link)
    except InvalidSignature:
        return False
    header, end = json.loads(lines[0]), json.loads(lines[-1])
    return (header["type"], header["format"], end["type"]) == (
        "header",
        "bulkhead evidence 1",
        "end",
    )


def public_keys(client):
    keys = client.request("GET", f"{API}/evidence/keys").expect(200)["keys"]
    return "".join(each["pem"] for each in keys).encode()


class Evidence:
    def __init__(self, client, sandbox):
        self.data = client.request("GET", f"{sandbox.path}/evidence").expect(200)
        assert is_authentic(self.data, public_keys(client))
        self.lines = [json.loads(line) for line in self.data.splitlines()[:-1]]

    def of_type(self, name):
        return [line for line in self.lines if line["type"] == name]

    def records(self, kind):
        return [line["record"] for line in self.of_type(kind)]

    def facts(self, name):
        return [each["details"] for each in self.records("fact") if each["fact"] == name]

    def decisions(self):
        return [each for batch in self.facts("egress") for each in batch["decisions"]]
