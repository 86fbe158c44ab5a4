"""An organisation with users."""

import itertools
import json

from rig.api import API, Client, Sandbox

APPROVALS, USERS = f"{API}/approvals", f"{API}/users"
_numbers = itertools.count(1)


class Team:
    """It has the project `shop`, and `admin` is a service account's key for that."""

    def __init__(self, stack, organisation=None):
        self.stack = stack
        self.organisation = organisation or f"team-{next(_numbers)}"
        self.admin = stack.client("shop", self.organisation, role="admin")
        self._exports = stack.exports()

    def key(self, **fields):
        made = self.admin.request("POST", f"{API}/keys", {"name": "made", **fields}).expect(201)
        client = Client(self.admin.url, made["key"])
        client.id = made["id"]
        return client

    def add(self, name, role="user", project="shop"):
        user = {"name": name, "role": role, "project": project}
        self.admin.request("POST", USERS, user).expect(201)
        return self.key(user=name, project=project)

    def environment(self, client):
        return self._exports | {"BULKHEAD_API_KEY": client.key}

    def cli(self, client, *arguments, **options):
        return self.stack.cli(*arguments, env=self.environment(client), **options)

    def output(self, client, *arguments, **options):
        return self.stack.output(*arguments, env=self.environment(client), **options)

    def json(self, client, *arguments):
        return json.loads(self.output(client, *arguments, "--json"))

    def refusal(self, client, *arguments, **options):
        result = self.cli(client, *arguments, **options)
        assert result.returncode != 0, result
        return result.stderr.decode()

    def close(self):
        for each in self.admin.request("GET", f"{API}/projects").expect(200)["projects"]:
            with_headers(self.admin, project=each["project"]).delete_all()


def with_headers(client, project=None, reason=None):
    """The same key, in another project or with a reason."""
    other = Client(client.url, client.key)
    given = {"X-Bulkhead-In-Project": project, "X-Bulkhead-Reason": reason}
    other.headers |= {name: value for name, value in given.items() if value}
    return other


def seen_by(client, sandbox):
    return Sandbox(client, sandbox.created)


def approvals(client, query="state=pending"):
    return client.request("GET", f"{APPROVALS}?{query}").expect(200)["approvals"]


def answer(client, approval, verb="grant", **terms):
    return client.request("POST", f"{APPROVALS}/{approval['id']}/{verb}", terms or None)
