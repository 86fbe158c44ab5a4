"""Fixtures of the Python SDK's tests that need no VM. `scripts/python-sdk test` runs them."""

import os

import pytest
from bulkhead import _threads

from scripted import Server


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may find an installation that the person running it happens to have."""
    for name in list(os.environ):
        if name.startswith(("BULKHEAD_", "XDG_", "GIT_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    path = tmp_path / "home"
    (path / ".config/bulkhead").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each pause of a blocking call, which takes no time."""
    asked = []
    monkeypatch.setattr(_threads, "sleep", asked.append)
    return asked


@pytest.fixture
def server():
    made = Server()
    yield made
    assert made.answers == []


@pytest.fixture
def box(server):
    server.will({"id": "box"})
    sandbox = server.client().sandboxes.get("box")
    server.requests.clear()
    return sandbox
