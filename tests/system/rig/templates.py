"""What the tests of templates share."""

import hashlib

from rig.api import API, Events
from rig.images import tar

BUILDS = f"{API}/builds"


def upload(client, data):
    digest = hashlib.sha256(data).hexdigest()
    client.request("PUT", f"{API}/uploads/{digest}", data).expect(204)
    return digest


class Build:
    def __init__(self, client, created):
        self.client, self.id, self.log = client, created["id"], []
        self.state = self.reason = None

    def follow(self, until=None):
        """To its end, or to a line of its log."""
        resume = {"Last-Event-ID": str(len(self.log))}
        with Events(self.client, "GET", f"{BUILDS}/{self.id}/events", headers=resume) as events:
            name, data = events.first
            while name == "log":
                self.log.append(data["text"])
                if data["text"] == until:
                    return self
                name, data = events.next_event()
        assert (name, until) == ("end", None), (data, self.log)
        self.state, self.reason = data["state"], data.get("reason")
        return self

    def succeeded(self):
        assert self.follow().state == "ready", "\n".join([*self.log[-30:], self.reason])
        return self

    def failed(self, *causes):
        assert self.follow().state == "failed", self.log
        assert all(cause in self.reason for cause in causes), (self.reason, self.log)
        return self

    @property
    def ran(self):
        """The Dockerfile's lines that the cache did not have."""
        steps = (each for each in self.log if each.startswith("line ") and not each.endswith(")"))
        return [int(each.split()[1].rstrip(":")) for each in steps]


def build(client, template, dockerfile=None, files=None, **fields):
    """Its sandboxes are small, which makes its first boot quick."""
    fields |= {"dockerfile": dockerfile} if dockerfile is not None else {}
    fields |= {"context": upload(client, tar(files, 0o644))} if files else {}
    order = {"template": template, "memory_mib": 128} | fields
    return Build(client, client.request("POST", BUILDS, order).expect(202))
