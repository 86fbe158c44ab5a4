#!/usr/bin/python3
"""Starts a web server in a sandbox, follows its output, and fetches a page from it.

It needs BULKHEAD_URL and BULKHEAD_API_KEY: eval "$(sudo bulkhead env)"
"""

import base64
import json
import os
from collections.abc import Iterator
from http.client import HTTPResponse
from urllib.request import Request, urlopen


def send(method: str, path: str, body: object = None, **headers: str) -> HTTPResponse:
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers["Authorization"] = f"Bearer {os.environ['BULKHEAD_API_KEY']}"
    response: HTTPResponse = urlopen(
        Request(os.environ["BULKHEAD_URL"] + path, data, headers, method=method)
    )
    return response


def output(events: HTTPResponse) -> Iterator[bytes]:
    """Both streams of a command, as they are written."""
    name = b""
    for line in events:
        field, _, value = line.strip().partition(b": ")
        if field == b"event":
            name = value
        elif field == b"data" and name in (b"stdout", b"stderr"):
            data = json.loads(value)
            yield data["text"].encode() if "text" in data else base64.b64decode(data["base64"])
        elif field == b"data" and name != b"start":
            raise RuntimeError(f"{name.decode()}: {value.decode()}")


def main() -> None:
    sandbox_id = json.load(send("POST", "/api/v1/sandboxes", {}))["id"]
    sandbox = f"/api/v1/sandboxes/{sandbox_id}"
    try:
        send("PUT", f"{sandbox}/files?path=/srv/index.html", b"Hello from a microVM")
        server = {"shell": "python3 -um http.server -b 127.0.0.1 -d /srv", "background": True}
        pid = json.load(send("POST", f"{sandbox}/commands", server))["pid"]

        with send("GET", f"{sandbox}/commands/{pid}/events") as events:
            print(next(output(events)).decode().strip())

        port = {"X-Bulkhead-Sandbox": sandbox_id, "X-Bulkhead-Port": "8000"}
        print(send("GET", "/", None, **port).read().decode())
    finally:
        send("DELETE", sandbox)


if __name__ == "__main__":
    main()
