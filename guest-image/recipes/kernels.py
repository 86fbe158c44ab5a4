"""A context: one Jupyter kernel, whose messages become the code interpreter's lines."""

import contextlib
import os
import queue
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from jupyter_client.manager import KernelManager

Json = dict[str, Any]

LANGUAGES = ("python", "bash")
# api writes the sandbox's variables here before the first request, since the kernel is older.
ENVIRONMENT_FILE = "/run/sandbox-environment"
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Every sandbox from one template, and every fork, has the same generators in its memory.
RESEED = """
__import__("random").seed()
if "numpy" in __import__("sys").modules: __import__("numpy").random.seed()
"""


def sandbox_environment() -> dict[str, str]:
    with contextlib.suppress(FileNotFoundError), open(ENVIRONMENT_FILE) as file:
        return dict(each.split("=", 1) for each in file.read().split("\0") if "=" in each)
    return {}


def translate(kind: str, content: Json) -> Json | None:
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind == "error":
        return failure(content["ename"], content["evalue"], "\n".join(content["traceback"]))
    if kind not in ("execute_result", "display_data"):
        return None
    data = content["data"]
    known = {name: data[mime] for mime, name in FORMATS.items() if mime in data}
    extra = {mime: value for mime, value in data.items() if mime not in FORMATS}
    return {"type": "result", "is_main_result": kind == "execute_result", "extra": extra} | known


def failure(name: str, value: str, traceback: str = "") -> Json:
    return {"type": "error", "name": name, "value": value, "traceback": COLOUR.sub("", traceback)}


class Context:
    def __init__(self, language: str, cwd: str) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.lock = threading.Lock()
        self.start()

    def describe(self) -> Json:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def start(self) -> None:
        os.makedirs(self.cwd, exist_ok=True)
        self.manager = KernelManager(transport="ipc", ip=f"/run/kernel-{uuid.uuid4()}")
        self.manager.start_kernel(cwd=self.cwd)
        self.client = self.manager.blocking_client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready()
        self.host, self.environment = socket.gethostname(), dict[str, str]()

    def stop(self) -> None:
        """A cell that is running sees its kernel end, and lets go of the lock."""
        self.manager.signal_kernel(9)
        with self.lock:
            self.client.stop_channels()
            self.manager.shutdown_kernel(now=True)

    def restart(self) -> None:
        self.stop()
        with self.lock:
            self.start()

    def quietly(self, code: str) -> None:
        self.client.execute(code, silent=True, stop_on_error=False, reply=True, timeout=600)

    def set_variables(self, variables: dict[str, str | None]) -> None:
        given = {name: value for name, value in variables.items() if value is not None}
        removed = [name for name in variables if name not in given]
        self.quietly(
            f"__import__('os').environ.update({given!r})\n"
            f"[__import__('os').environ.pop(name, None) for name in {removed!r}]"
        )

    def catch_up(self) -> None:
        if self.host != socket.gethostname():
            self.host = socket.gethostname()
            self.quietly(RESEED)
        if self.environment != (environment := sandbox_environment()):
            self.environment = environment
            self.set_variables(dict(environment))

    def messages(self, request: str, is_wanted: Callable[[], bool]) -> Iterator[Json]:
        interrupted = False
        while True:
            if not interrupted and not is_wanted():
                interrupted = True
                self.manager.interrupt_kernel()
            try:
                message = self.client.get_iopub_msg(timeout=0.25)
            except queue.Empty:
                if self.manager.is_alive():
                    continue
                yield failure("ContextEnded", "the kernel has ended, and its variables are lost")
                return
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return
            if line := translate(message["msg_type"], message["content"]):
                yield line

    def execute(
        self, code: str, variables: dict[str, str], is_wanted: Callable[[], bool]
    ) -> Iterator[Json]:
        """The variables are for this cell alone. A cell whose client has left is interrupted."""
        with self.lock:
            if not self.manager.is_alive():
                self.client.stop_channels()
                self.start()
            self.catch_up()
            if variables:
                self.set_variables(dict(variables))
            source = f"%%bash\n{code}\n" if self.language == "bash" else code
            request = self.client.execute(source, allow_stdin=False, stop_on_error=False)
            yield from self.messages(request, is_wanted)
            if variables and self.manager.is_alive():
                before = dict(os.environ) | self.environment
                self.set_variables({name: before.get(name) for name in variables})
