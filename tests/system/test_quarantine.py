"""What a quarantine cuts, what it keeps, and who may end it."""

import contextlib

import pytest

from rig.api import SNAPSHOTS, connect
from rig.e2b import Wire, host_of
from rig.egress import curl, records, set_secret
from rig.lifecycle import count, hours_left, start_counter
from rig.waiting import SHORT, eventually, wait_until
from test_ports import SERVERS


@pytest.fixture
def api(stack):
    client = stack.client(role="admin")
    yield client
    for each in client.ids():
        stack.output("release", each)
    client.delete_all()


def quarantine(sandbox, method="PUT", client=None):
    return (client or sandbox.client).request(method, f"{sandbox.path}/quarantine")


def test_egress_and_secrets_are_cut_until_it_is_released(stack, api, outside):
    def reach():
        return [curl(sandbox, f"https://{name}.test/hello")[0] for name in ("ok", "api")]

    def hold(connection):
        opened.append(connection)
        connection.settimeout(SHORT)
        try:
            connection.recv(1)
        finally:
            opened.clear()

    set_secret(api, "token", "the-value", "api.test").expect(200)
    opened = []
    with outside.server(hold) as port:
        allowed = ["ok.test", f"tcp://ok.test:{port}"]
        sandbox = start_counter(api.create(egress={"allow": allowed}, secrets=["token"]))
        sandbox.detach("bash", "-c", f"cat </dev/tcp/ok.test/{port}")
        wait_until(lambda: opened, "the guest has connected")
        assert reach() == [200, 200]

        # Root on the host has no key of this project's.
        snapshot = stack.output("quarantine", sandbox.id).strip()
        eventually(lambda: opened, [])
    outside.forget()
    sandbox.allow("ok.test", internet=True)
    for name in ("api", "gatewayd"):
        assert 200 not in reach()
        stack.daemon(name).kill()
        api.await_service()
    assert 200 not in reach()
    assert outside.ok.requests == []
    assert quarantine(sandbox).expect(200)["quarantine_snapshot"] == snapshot
    assert count(api.create(snapshot=snapshot)) == 1

    assert "quarantined_at" not in quarantine(sandbox, "DELETE").expect(200)
    assert reach() == [200, 200]
    assert outside.ok.requests[-1].get("Authorization") == "Bearer the-value"
    acts = [(each["action"], each.get("key")) for each in records(api, "actions", sandbox)]
    assert ("sandbox.quarantine", "root") in acts


def test_it_neither_wakes_nor_expires_and_cannot_be_destroyed(stack, api):
    sandbox, control = api.create(), api.create()
    project = api.request("GET", "/api/v1/project").json["project"]
    user = stack.client(project)
    sandbox.suspend()
    snapshot = quarantine(sandbox, client=user).expect(200)["quarantine_snapshot"]
    for each in (sandbox, control):
        each.update(max_lifetime_ms=1, idle_timeout_ms=1, idle_action="delete")
    eventually(api.ids, [sandbox.id])

    for response in (
        sandbox.file("GET", "", "/etc/hostname"),
        api.request("DELETE", sandbox.path),
        api.request("DELETE", f"{SNAPSHOTS}/{snapshot}"),
        sandbox.act("fork"),
        sandbox.act("reboot"),
        sandbox.act("rollback", snapshot=snapshot),
    ):
        response.expect_error(409, "conflict", "quarantine")
    Wire(api).send("POST", f"/sandboxes/{sandbox.id}/connect", {"timeout": 9}).expect(409)
    assert sandbox.state() == "suspended"
    sandbox.resume()
    assert sandbox.sh("echo for an investigator") == "for an investigator"

    quarantine(sandbox, "DELETE", user).expect(403)
    sandbox.update(idle_timeout_ms=0)
    released = quarantine(sandbox, "DELETE").expect(200)
    assert (released["state"], hours_left(released)) == ("suspended", 24)
    assert sandbox.sh("echo kept") == "kept"
    sandbox.update(max_lifetime_ms=1)
    eventually(api.ids, [])


def test_only_a_key_opens_it(api):
    wire = Wire(api)
    sandbox = wire.create()
    sandbox.serve(SERVERS)
    port = {"X-Bulkhead-Sandbox": sandbox.id, "X-Bulkhead-Port": "8000"}
    files = {"X-Access-Token": sandbox.created["envdAccessToken"]}
    token = sandbox.act("port-token").expect(200)["token"]

    def statuses():
        ways = [
            host_of(sandbox, 8000),
            port | {"X-Bulkhead-Token": token},
            port | api.headers,
        ]
        return [
            *(wire.send("GET", "/", headers=each).status for each in ways),
            wire.send("GET", "/files?path=/etc/hostname", headers=files).status,
        ]

    assert statuses() == [203, 203, 203, 200]
    late = connect(api.url)
    message = b'{"path": "/tmp/late"}'
    headers = {"Content-Type": "application/json", "Content-Length": len(message)}
    late.request("POST", "/filesystem.Filesystem/MakeDir", headers=headers | files)
    with sandbox.connect(9000) as connection:
        quarantine(sandbox).expect(200)
        with pytest.raises((ConnectionError, EOFError)):
            if not connection.recv(1):
                raise EOFError
    assert statuses() == [502, 401, 203, 502]
    with contextlib.closing(late):
        late.send(message)
        assert b"quarantine" in late.getresponse().read()
    assert not sandbox.succeeds("test -e /tmp/late")
    wire.send("POST", f"/sandboxes/{sandbox.id}/pause", {"memory": False}).expect(409)
