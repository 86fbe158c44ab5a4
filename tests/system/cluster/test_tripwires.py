"""Tripwires, marks and changed files of a sandbox that moves to another host."""

import pytest

from cluster.steps import create_on, row, through
from rig.egress import curl, set_secret
from rig.waiting import wait_until


@pytest.mark.long
def test_a_sandbox_takes_its_tripwires_and_marks_to_another_host(cluster, outside):
    a, _, c = cluster.hosts.values()
    admin = a.client(role="admin")
    set_secret(admin, "crm", "a-secret-value", "api.test", narrow="openai").expect(200)
    policies = {"allow": ["ok.test"], "tripwires": ["http://ok.test/wire"]}
    wired = create_on(cluster, "b", admin, egress=policies)
    marked = create_on(cluster, "b", admin, egress=policies, secrets=[{"name": "crm"}])
    assert curl(marked, "http://ok.test/hello")[0] == 200
    curl(marked, "https://api.test/hello")
    wired.write("/srv/written", b"on b")
    outside.forget()
    for each in (wired, marked):
        each.suspend()
        with cluster.only(c):
            each.resume()
        assert row(cluster, each) == ["running", "c"]

    assert "narrowed" in curl(marked, "http://ok.test/hello")[1]
    wired.detach("curl", "http://ok.test/wire")
    wait_until(lambda: "quarantine_snapshot" in wired.get(), "it has tripped")
    assert outside.ok.requests == []
    found = through(a, wired).act("changes", path="/srv").expect(200)["changes"]
    assert [each["path"] for each in found] == ["/srv/written"]
    admin.request("DELETE", f"{wired.path}/quarantine").expect(200)
