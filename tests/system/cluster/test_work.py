"""Names, trees and resizing, through a host that does not have the sandbox."""

from cluster.steps import create_on
from rig.developer import Developer


def test_a_sandbox_on_another_host_is_named_copied_to_and_resized(cluster, scratch):
    first = cluster.hosts["a"]
    developer = Developer(first, first.client(), scratch)
    sandbox = create_on(cluster, "b", developer.client)
    sandbox.update(name="far")
    developer.write({"tree/file": "text"})

    developer.output("cp", "tree", "far:/srv")
    developer.output("policy", "add", "far", "--allow", "ok.test")
    developer.output("resize", "far", "--memory", "192M")
    developer.output("cp", "far:/srv/tree", "back")

    assert developer.sh("cat back/file") == developer.output("ssh", "far", "cat /srv/tree/file")
    now = sandbox.get()
    assert (now["node"], now["memory_mib"], now["egress"]["allow"]) == ("b", 192, ["ok.test"])
    assert "already" in developer.fails("create", "--name", "far")


def test_work_comes_back_from_whichever_host_has_it(cluster, scratch):
    first = cluster.hosts["a"]
    developer = Developer(first, first.client(), scratch)
    developer.begin("app", {"bulkhead.yaml": "memory: 128M\nsetup: touch ~/ready\n"})

    for name in ("one", "two"):
        developer.work(name, f"test -e ~/ready; echo {name} >file")
        developer.output("pull", name)
        assert developer.sh(f"git show bulkhead/{name}:file") == name
