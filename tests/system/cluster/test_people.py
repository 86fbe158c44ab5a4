"""Approvals, ceilings and offboarding, through any host."""

import pytest

from cluster.steps import create_on, injected, row, through
from rig.api import SANDBOXES
from rig.e2b import Wire
from rig.egress import curl, set_secret
from rig.people import Team, answer, seen_by
from test_approvals import HELLO, await_pending, begin
from test_revocation import SERVERS, await_ends, connected, open_streams, uses_of_tokens, working


@pytest.mark.long
def test_after_an_offboarding_all_that_the_user_held_fails_on_every_host(cluster, outside):
    a, b, c = hosts = cluster.hosts.values()
    team = Team(a)
    leaver, colleague = team.add("leaver"), team.add("colleague")
    set_secret(leaver, "own", "the-own-value", "api.test").expect(200)
    own = create_on(cluster, "b", leaver, secrets=["own"])
    with cluster.only(c):
        visited = Wire(colleague).create()
    visited.allow(ask=["*"])
    visited.act("share", user="leaver").expect(200)
    leaver.request("PUT", f"{visited.path}/secrets/own").expect(200)
    assert [injected(each, outside) for each in (own, visited)] == ["Bearer the-own-value"] * 2
    for host in hosts:
        host.reached(colleague).request("GET", own.path).expect(404)

    with begin(through(b, visited), HELLO) as running:
        answer(a.reached(colleague), await_pending(b.reached(colleague))).expect(200)
        assert running.finish().stdout == b"hello 200"
    team.output(team.admin, "project", "ceiling", "shop", "--allow", "api.test")
    assert curl(visited, HELLO)[0] == 403

    visited.serve(SERVERS)
    held = [connected(host.reached(leaver), visited) for host in hosts]
    uses, streams = [uses_of_tokens(each) for each in held], [open_streams(each) for each in held]
    assert [working(each) for each in uses] == [list(each) for each in uses]
    team.output(team.admin, "user", "offboard", "leaver")

    outside.forget()
    assert (row(cluster, own), b.has_vm(own)) == (["suspended", "b"], False)
    assert [working(each) for each in uses] == [[]] * 3
    for each in streams:
        await_ends(each)
    scope = {"organisation": team.organisation, "project": "shop", "user": "leaver"}
    for host in hosts:
        host.reached(leaver).request("GET", SANDBOXES).expect(401)
        assert host.call_as_api("credd", "secret.list", scope=scope)["secrets"] == []
    assert (curl(visited, "https://api.test/hello")[0] != 200, outside.ok.requests) == (True, [])

    team.output(team.admin, "handover", own.id, "--to", "colleague")
    assert through(c, seen_by(colleague, own)).output("echo", "kept") == "kept"
