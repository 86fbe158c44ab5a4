"""An API that gives the answers which a test has lined up."""

import json

import httpx
from bulkhead import AsyncClient, Client

URL = "http://127.0.0.1:9"
DONE = httpx.Response(204)
LOST, UNREACHED = httpx.ReadError("reset"), httpx.ConnectError("refused")
START, EXIT = ("start", {"pid": 7}), ("exit", {"exit_code": 0, "cause": "exit"})


def refusal(status, code, **headers):
    return httpx.Response(status, json={"code": code, "message": f"it is {code}"}, headers=headers)


def events(*items):
    """Each is (name, data), (name, data, id), raw bytes, or an exception that breaks the stream."""

    def pieces():
        for item in items:
            if isinstance(item, BaseException):
                raise item
            if isinstance(item, bytes):
                yield item
            else:
                position = "".join(f"id: {each}\n" for each in item[2:])
                yield f"{position}event: {item[0]}\ndata: {json.dumps(item[1])}\n\n".encode()

    return httpx.Response(200, content=pieces(), headers={"Content-Type": "text/event-stream"})


class Server:
    def __init__(self):
        self.answers, self.requests = [], []

    def will(self, *answers):
        """Each is JSON, a response, an exception, or a function that returns a response."""
        self.answers += answers

    def _answer(self, request):
        self.requests.append(request)
        answer = self.answers.pop(0)
        if isinstance(answer, BaseException):
            raise answer
        if isinstance(answer, dict):
            return httpx.Response(200, json=answer)
        return answer() if callable(answer) else answer

    def client(self, **options):
        return Client(URL, "key", transport=httpx.MockTransport(self._answer), **options)

    def async_client(self):
        return AsyncClient(URL, "key", transport=httpx.MockTransport(self._answer))

    def seen(self):
        return [
            f"{each.method} {each.url.raw_path.decode().removeprefix('/api/v1')}"
            for each in self.requests
        ]

    def header(self, name):
        return [each.headers.get(name) for each in self.requests]

    def body(self, number=-1):
        return json.loads(self.requests[number].content)
