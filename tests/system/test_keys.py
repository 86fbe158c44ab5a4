"""Keys, and the walls between projects."""

import hashlib
import json
import re

import pytest

from rig.api import API, SANDBOXES


def test_a_key_belongs_to_a_project_of_an_organisation(stack):
    client = stack.client("rocket", "acme")
    expected = {"organisation": "acme", "project": "rocket", "role": "user"}

    assert re.fullmatch("e2b_[0-9a-f]{40}", client.key)
    assert client.request("GET", f"{API}/project").expect(200) == expected
    other_header = {"X-API-Key": client.key}
    assert client.request("GET", f"{API}/project", headers=other_header).expect(200) == expected


@pytest.mark.parametrize("difference", ["project", "organisation"])
def test_a_project_cannot_see_or_touch_anothers_sandbox(stack, guest, difference):
    owner = guest.client.request("GET", f"{API}/project").expect(200)
    colleague = stack.client(**owner)
    stranger = stack.client(**owner | {difference: "another"})
    absent = "a" * 20

    assert stranger.ids() == []
    for method, suffix, body in [
        ("GET", "", None),
        ("POST", "/commands", {"argv": ["touch", "/run/intruder"]}),
        ("DELETE", "", None),
    ]:
        refusal = stranger.request(method, guest.path + suffix, body).expect(404)
        usual = stranger.request(method, f"{SANDBOXES}/{absent}{suffix}", body).expect(404)
        assert json.dumps(refusal).replace(guest.id, absent) == json.dumps(usual)

    assert guest.succeeds("test ! -e /run/intruder")
    assert colleague.ids() == [guest.id]
    assert colleague.request("GET", guest.path).expect(200)["state"] == "running"


WRONG_KEYS = {
    "none": lambda key: {},
    "empty": lambda key: {"Authorization": "Bearer "},
    "last-digit": lambda key: {"Authorization": f"Bearer {key[:-1]}{int(key[-1] == '0')}"},
    "prefix": lambda key: {"Authorization": f"Bearer {key[:-1]}"},
    "longer": lambda key: {"X-API-Key": f"{key}0"},
    "scheme": lambda key: {"Authorization": f"Basic {key}"},
    "hash": lambda key: {"X-API-Key": hashlib.sha256(key.encode()).hexdigest()},
    "sql": lambda key: {"X-API-Key": "' OR ''='"},
}


@pytest.mark.parametrize("mistake", WRONG_KEYS)
def test_a_wrong_key_is_refused(stack, guest, mistake):
    client, daemon = guest.client, stack.daemon("api")
    headers = WRONG_KEYS[mistake](client.key)

    assert client.ids() == [guest.id]
    for method, target, body in [("POST", SANDBOXES, {}), ("DELETE", guest.path, None)]:
        client.request(method, target, body, headers).expect_error(401, "unauthenticated", "key")
    assert client.ids() == [guest.id]
    assert stack.daemon("api") == daemon


def test_revoking_a_key_takes_effect_at_once_and_spares_the_others(stack):
    revoked, kept = stack.client("pair", name="to-revoke"), stack.client("pair", name="to-keep")
    assert revoked.ids() == []
    listing = stack.output("key", "ls", "--json")
    assert revoked.key not in listing
    (entry,) = [key for key in json.loads(listing) if key["name"] == "to-revoke"]
    assert revoked.key.startswith(entry["prefix"])

    stack.output("key", "revoke", entry["id"])
    revoked.request("GET", SANDBOXES).expect_error(401, "unauthenticated")
    assert kept.ids() == []
    assert entry["id"] not in stack.output("key", "ls", "--json")
    assert stack.cli("key", "revoke", entry["id"]).returncode != 0


def test_only_the_hash_of_a_key_is_stored(stack):
    client = stack.client()
    assert client.ids() == []
    stored = stack.dump_database().decode()
    stored += "".join(path.read_text() for path in stack.state_dir.glob("log/*"))

    assert hashlib.sha256(client.key.encode()).hexdigest() in stored
    assert client.key[-24:] not in stored
    assert client.key[-24:].encode().hex() not in stored
