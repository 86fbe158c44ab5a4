"""What root in a guest can do to its own sandbox, and that it goes no further."""

import contextlib
import random
import stat
import tarfile

import pytest

from rig import impostor
from rig.api import API, SANDBOXES, Events
from rig.e2b import Wire
from rig.egress import records
from rig.impostor import COMMAND, DATA, DONE, END, EXITED, RESPONSE, STARTED, STDOUT, entry, frame
from rig.waiting import eventually, wait_until

MIB = 1 << 20


def test_a_full_disk_and_a_flood_of_output_leave_commands_working(api):
    sandbox = api.create(disk_mib=2048)
    sandbox.sh(
        "fallocate -l $(($(stat -f -c '%f * %S' /) - 40000000)) /full; cat /dev/zero >/rest || true"
    )
    flood = sandbox.detach("yes")

    sandbox.file("PUT", "", "/more", bytes(32 * MIB)).expect_error(507, "disk_full")
    eventually(lambda: sandbox.command("GET", flood).json["output_bytes"] > 40 * MIB, True)

    assert sandbox.output("echo", "ok") == "ok"
    sandbox.file("DELETE", "", "/full").expect(204)
    assert sandbox.write("/more", bytes(MIB))["size"] == MIB


def accounts_of(sandbox, client):
    """Each answer that tells why it has failed."""
    target = f"{API}/events?sandbox={sandbox.id}"
    with Events(client, "GET", target, headers={"Last-Event-ID": "0"}) as events:
        while (event := events.next_event()[1])["type"] != "sandbox.failed":
            continue
    answers = [client.request("GET", each).json for each in (sandbox.path, SANDBOXES)]
    answers.append(Wire(client).send("GET", f"/sandboxes/{sandbox.id}/logs").json)
    return [str(each) for each in (event, *answers)]


@pytest.mark.parametrize(
    ("script", "causes"),
    [
        ("poweroff", ["powered off", "last words"]),
        ("echo c >/proc/sysrq-trigger", ["panicked", "sysrq"]),
        (None, ["VM has ended"]),
    ],
    ids=["power-off", "panic", "killed"],
)
def test_a_vm_that_ends_has_failed_and_a_reboot_brings_its_disk_back(stack, script, causes):
    before = stack.footprint()
    api, auditor = (stack.client("ending", role=role) for role in ("user", "auditor"))
    sandbox = api.create()
    sandbox.sh("echo kept >/root/work; sync; echo last words >/dev/console")

    with sandbox.start("sleep", "100000") as bystander, contextlib.ExitStack() as connections:
        if script:
            connections.callback(api.send("POST", sandbox.commands, {"shell": script}).close)
        else:
            stack.vmm(sandbox).kill()
        assert bystander.next_event()[0] == "error"

    eventually(lambda: sandbox.get()["state"], "failed")
    for cause in causes:
        assert cause in sandbox.get()["reason"]
    for printed in causes[1:]:
        shown = [(causes[0] in each, printed in each) for each in accounts_of(sandbox, auditor)]
        assert set(shown) == {(True, False)}, shown
        assert all(printed in each for each in accounts_of(sandbox, api))
        wait_until(lambda: causes[0] in str(records(api, "actions", sandbox)), "it is recorded")
        chain = b"".join(each.read_bytes() for each in (stack.state_dir / "credd/audit").iterdir())
        for kept in (chain.decode(errors="replace"), stack.log("api")):
            assert (causes[0] in kept, printed in kept) == (True, False)
    eventually(lambda: stack.footprint()["vmms"], before["vmms"])
    api.request("POST", sandbox.commands, {"argv": ["true"]}).expect_error(409, "conflict", "fail")

    assert api.request("POST", f"{sandbox.path}/reboot").expect(200)["state"] == "running"
    assert sandbox.output("cat", "/root/work") == "kept"
    sandbox.delete()
    assert stack.footprint() == before


def test_a_guest_that_reboots_itself_keeps_its_disk_and_its_policy(api, outside):
    sandbox = api.create(egress={"allow": ["ok.test"]})
    boot = sandbox.sh("echo kept >/root/work; cat /proc/sys/kernel/random/boot_id")

    with sandbox.start("sh", "-c", "reboot; sleep 100000") as command:
        assert command.next_event()[0] == "error"

    assert sandbox.sh("cat /proc/sys/kernel/random/boot_id") != boot
    assert sandbox.sh("cat /root/work; curl -s https://ok.test/hello") == "kept\nhello"
    assert not sandbox.succeeds("curl -sf https://api.test/hello")


def test_an_agent_that_lies_floods_or_says_nothing_harms_only_its_sandbox(stack, api, guest):
    started = frame(STARTED, 7)
    garbage = [
        random.Random(1).randbytes(4096),
        b"\x01\x43\0\0\xff\xff\xff\xff",
        frame(EXITED, 0, 0, 0),
        frame(STARTED, b"\x01"),
    ]
    sandbox, daemon = api.create(), stack.daemon("api")
    impostor.take_over(
        sandbox,
        started + frame(EXITED, 0, 42, 0),
        *garbage,
        started + frame(EXITED, 99, 0, 0),
        frame(DONE) + frame(RESPONSE, 200, 0, "X-A", "b\r\nX-Injected: 1"),
        (b"", frame(COMMAND, *[1] * 7, "root", "x")),
        (started, frame(STDOUT, b"x" * 1000)),
        (started, frame(STDOUT, b"x")),
    )
    assert sandbox.run("true").exit["exit_code"] == 42

    for _ in garbage:
        body = {"argv": ["true"], "background": True}
        api.request("POST", sandbox.commands, body).expect_error(502, "guest_failed")
    with sandbox.start("true") as command:
        assert command.next_event()[0] == "error"
    port = api.headers | {"X-Bulkhead-Sandbox": sandbox.id, "X-Bulkhead-Port": "80"}
    api.request("GET", "/", headers=port).expect_error(502, "guest_failed")
    api.request("GET", sandbox.commands).expect_error(502, "guest_failed", "too many")
    with sandbox.start("unread"), sandbox.start("read") as flood, contextlib.ExitStack() as silent:
        with stack.memory_growth("api") as growth:
            unanswered = [api.send("GET", f"{sandbox.path}/usage") for _ in range(20)]
            for _ in range(1000):
                assert flood.next_event() == ("stdout", b"x")
            assert guest.output("echo", "ok") == "ok"
        sandbox.delete()
        for connection in unanswered:
            assert silent.enter_context(contextlib.closing(connection)).getresponse().status >= 400

    assert stack.daemon("api") == daemon
    assert max(growth.values()) < 32 * MIB, growth


def test_a_bare_download_stays_within_what_was_asked_for(api):
    size, sandbox = 2 * MIB, api.create()
    head = entry("/f", stat.S_IFREG | 0o644, size=size)
    impostor.take_over(sandbox, (head + frame(impostor.BULK, 1 << 62), b"x" * 100))

    whole = sandbox.file("GET", "", "/f", headers={"Range": "bytes=0-"})
    assert whole.expect(206) == b"x" * size
    assert api.request("GET", sandbox.path).status == 200


def test_a_tree_from_a_guest_stays_in_its_destination(stack, scratch):
    def tree(*entries):
        listing = frame(DONE) + b"".join(entries) + frame(END)
        return entry("/t", stat.S_IFDIR | 0o755), impostor.TOO_OLD, listing

    def packed(*members):
        return entry("/t", stat.S_IFDIR | 0o755), impostor.archive(*members)

    file = stat.S_IFREG | 0o6777
    contents = entry("/t/x", file) + frame(DATA, b"new") + frame(END)
    victim, destination = scratch / "victim", scratch / "destination"
    victim.write_text("old")
    destination.mkdir()
    link = entry("/t/link", stat.S_IFLNK | 0o777, str(scratch))
    attacks = [
        tree(entry("/t/../../victim", file)),
        tree(entry(str(victim), file)),
        tree(entry(f"/t/{victim}", file)),
        tree(link, entry("/t/link/victim", file)),
        tree(entry("/t/link/made", stat.S_IFDIR | 0o755)),
        packed(("./../../victim", tarfile.REGTYPE, "new")),
        packed((str(victim), tarfile.REGTYPE, "new")),
        packed(("link", tarfile.SYMTYPE, str(scratch)), ("link/victim", tarfile.REGTYPE, "new")),
        packed(("hard", tarfile.LNKTYPE, str(victim))),
    ]
    over_a_link = tree(entry("/t/x", stat.S_IFLNK | 0o777, str(victim)), entry("/t/x", file))
    sandbox = stack.client("default", organisation="default").create()
    try:
        replies = [reply for attack in attacks for reply in attack]
        impostor.take_over(sandbox, *replies, *over_a_link, contents)
        results = [
            stack.cli("cp", f"{sandbox.id}:/t", destination) for _ in range(len(attacks) + 1)
        ]
    finally:
        sandbox.delete()

    assert [each.returncode for each in results] == [1] * len(attacks) + [0]
    assert all(b"outside" in each.stderr or b"link" in each.stderr for each in results[:-1])
    assert (sorted(scratch.iterdir()), victim.read_text()) == ([destination, victim], "old")
    assert (destination / "t/x").read_text() == "new"
    assert not (destination / "t/x").lstat().st_mode & (stat.S_ISUID | stat.S_ISGID)
