"""Usage: scenarios.py NAME [ARGUMENT]...

Uses the installed SDK against a real stack. tests/system/test_sdk_python.py runs each scenario.
"""

import asyncio
import contextlib
import io
import os
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

from bulkhead import AsyncClient, AsyncSandbox, Client, Sandbox, errors

from relay import Relay

ECHO = """import socket
server = socket.create_server(("127.0.0.1", 7000))
print("listening", flush=True)
peer = server.accept()[0]
peer.sendall(b"hello " + peer.recv(100))
"""


@contextlib.contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def commands(id):
    box = Sandbox.get(id)
    done = box.run("echo $A; pwd; echo é >&2; exit 3", env={"A": "b"}, cwd=Path("/tmp"))
    assert (done.exit_code, done.stdout, done.stderr) == (3, "b\n/tmp\n", "é\n")
    with raises(errors.CommandFailed, "exited with 1: 'why'"):
        box.run("echo why >&2; false", check=True)
    with raises(errors.CommandNotFound):
        box.run(["no-such-program"])

    # More than /run returns, and than the pipes hold in both directions.
    data = os.urandom(3 << 20)
    assert box.run(["cat"], input=io.BytesIO(data)).stdout_bytes == data
    assert box.run(["true"], input=data).exit_code == 0
    cut = box.commands.capture(r"printf '\377abcdef'", limit=4)
    assert (cut.stdout_bytes, cut.omitted_bytes) == (b"\xffabc", 3)

    halves = box.commands.start(r"printf '\303'; read x; printf '\251'", stdin=True)
    output = halves.output()
    assert next(output).text == ""
    halves.write("\n")
    assert [piece.text for piece in output] == ["é"]
    assert box.commands.attach(halves.pid).result().stdout == "é"

    terminal = box.commands.start("read x; stty size; sleep 600", terminal=True)
    terminal.resize(100, 30)
    terminal.write("\n")
    seen = ""
    for piece in terminal.output():
        if "30 100" in (seen := seen + piece.text):
            break
    with raises(errors.RequestTimeout):
        terminal.wait(0.01)
    terminal.signal(signal.SIGTERM, tree=True)
    assert terminal.wait()["signal"] == signal.SIGTERM
    assert terminal.pid in [each["pid"] for each in box.commands.list()]

    next(box.commands.start(["python3", "-c", ECHO]).output())
    with box.ports.connect(7000) as tunnel:
        tunnel.send(b"port")
        assert tunnel.receive() == b"hello port"
    with raises(errors.PortClosed), box.ports.connect(7001):
        pass


def files(id):
    box = Sandbox.get(id)
    odd = "/tmp/odd/a b+%2F?&#=é\n" + os.fsdecode(b"\xff")
    box.files.write(odd, "one", mode=0o600)
    box.files.write(odd, iter([b"-", b"two"]), append=True)
    assert box.files.read_text(odd) == "one-two"
    assert box.files.read_bytes(odd, offset=2, size=3) == b"e-t"
    assert box.files.chmod(odd, 0o640)["mode"] == "0640"
    with raises(errors.FileNotFound):
        box.files.read_bytes("/tmp/absent")
    with box.files.watch("/tmp/odd") as changes:
        box.files.mkdir("/tmp/odd/new")
        assert next(changes) == {"kind": "create", "path": "/tmp/odd/new"}
    box.files.move("/tmp/odd/new", "/tmp/odd/moved")
    box.files.remove("/tmp/odd/moved")
    assert len(box.files.list("/tmp/odd")) == 1

    Path("tree/empty").mkdir(parents=True)
    Path("tree/left.log").touch()
    Path("tree", "x" * 200).write_text("long")
    Path("tree", os.fsdecode(b"\xfe")).write_text("latin")
    Path("tree/tool").write_text("#!/bin/sh\n")
    Path("tree/tool").chmod(0o755)
    Path("tree/link").symlink_to("tool")
    box.files.upload("tree", "/tmp/tree", exclude=["*.log"])
    box.files.download("/tmp/tree", "back")
    subprocess.run(["diff", "-r", "--no-dereference", "-x", "*.log", "tree", "back"], check=True)
    assert not Path("back/left.log").exists()

    box.run("chmod 6755 tool; ln -s /etc out; ln -s ../x up; mknod null c 1 3", cwd="/tmp/tree")
    with raises(errors.IncompleteCopy, "'out' was skipped"):
        box.files.download("/tmp/tree", "back")
    assert not {"out", "up", "null"} & set(os.listdir("back"))
    assert Path("back/tool").stat().st_mode & 0o7777 == 0o755
    box.files.download("/proc/version", "version")
    assert Path("version").read_text().startswith("Linux")

    async def both_ways():
        box = await AsyncSandbox.get(id)
        await box.files.upload("back", "/tmp/again")
        await box.files.download("/tmp/again", "again")
        await box.aclose()

    asyncio.run(both_ways())
    subprocess.run(["diff", "-r", "--no-dereference", "back", "again"], check=True)


def dropped_connections(id):
    relay = Relay(os.environ["BULKHEAD_URL"])
    client = Client(relay.url, os.environ["BULKHEAD_API_KEY"])
    box = client.sandboxes.get(id)
    left = relay.cut_at(b"event: start", b"\\n40000\\n", b"event: exit")
    done = box.run("echo ran >>/tmp/runs; seq 100000")
    assert (left, box.files.read_text("/tmp/runs")) == ([], "ran\n")
    assert done.stdout == "".join(f"{n}\n" for n in range(1, 100001))

    whole = list(client.records.read("lifecycle", sandbox=id))
    left = relay.cut_at(b"sandbox.running")
    assert list(client.records.read("lifecycle", sandbox=id)) == whole
    assert list(client.records.read("lifecycle", sandbox=id, cursor=whole[0].cursor)) == whole[1:]
    assert (left, [each.data for each in whole]) == ([], list(client.records.lifecycle(sandbox=id)))


def interrupts():
    relay = Relay(os.environ["BULKHEAD_URL"])
    settings = (relay.url, os.environ["BULKHEAD_API_KEY"])

    def once_it_is_sent(act):
        def on_request(piece):
            if b'"labels"' in piece:
                relay.on_request = lambda piece: None
                act()

        relay.on_request = on_request

    signal.signal(signal.SIGINT, signal.default_int_handler)
    once_it_is_sent(lambda: os.kill(os.getpid(), signal.SIGINT))
    with raises(KeyboardInterrupt):
        Client(*settings).sandboxes.create(labels={"by": "signal"})

    async def cancelled():
        async with AsyncClient(*settings) as client:
            task = asyncio.create_task(client.sandboxes.create(labels={"by": "task"}))
            once_it_is_sent(lambda: task.get_loop().call_soon_threadsafe(task.cancel))
            with raises(asyncio.CancelledError):
                await task

    asyncio.run(cancelled())
    kinds = [event["type"] for event in Client().records.lifecycle()]
    assert kinds.count("sandbox.creating") == kinds.count("sandbox.deleted") == 2, kinds


def many_commands(id):
    async def main():
        box = await AsyncSandbox.get(id)
        done = await asyncio.gather(*(box.run(["echo", str(n)]) for n in range(200)))
        assert [each.stdout for each in done] == [f"{n}\n" for n in range(200)]

    asyncio.run(main())


def lifecycle():
    client = Client()
    client.volumes.create("data", size_mib=64)
    with client.sandboxes.create(
        name="one", labels={"a": "b c&d"}, volumes={"/data": "data"}
    ) as box:
        assert client.volumes.get("data")["sandboxes"] == [box.id]
        assert [each.id for each in client.sandboxes.list(labels={"a": "b c&d"})] == [box.id]
        assert list(client.sandboxes.list(labels={"a": "b"})) == []
    assert client.volumes.narrow("data", "openai")["narrowed"][0]["profile"] == "openai"
    client.volumes.delete("data")
    assert client.volumes.list() == []

    with Sandbox.create() as box:
        box.update(name="two", labels={"x": "y"}, max_lifetime=timedelta(hours=1))
        assert Sandbox.get("two").info["labels"] == {"x": "y"}
        box.files.write("/state", "before")
        box.snapshot("first", expires=timedelta(days=1))
        box.files.write("/state", "after")
        box.rollback("first")
        for change, state in [
            (box.pause, "paused"),
            (box.suspend, "suspended"),
            (box.resume, "running"),
        ]:
            change()
            assert box.state == state
        assert box.files.read_text("/state") == "before"
        assert box.usage()["memory_total_bytes"] > 0

        assert box.egress.set(allow="ok.test")["allow"] == ["ok.test"]
        assert box.egress.check("GET https://ok.test/")["allowed"]
        box.egress.remove(allow=["ok.test"])
        assert box.run("curl -fsS https://ok.test/").exit_code != 0
        assert any("ok.test" in each["rule"] for each in box.egress.suggest())
        assert not next(client.records.egress(sandbox=box.id))["allowed"]
        client.records.export_evidence(box.id, "evidence.jsonl")
        signature = Path("evidence.jsonl").read_text().splitlines()[-1]
        assert client.records.evidence_keys()[0]["key"] in signature

    client.snapshots.download("first", "exported")
    client.snapshots.delete("first")
    client.snapshots.upload("exported", "second")
    assert [each["name"] for each in client.snapshots.list()] == ["second"]
    with Sandbox.create(snapshot="second") as box:
        assert box.files.read_text("/state") == "before"


def administration():
    admin = Client()
    project = admin.projects.current()["project"]
    admin.users.add("ann+x@example.test", role="user")
    ann = Client(api_key=admin.keys.create("ann", user="ann+x@example.test")["key"])
    assert ann.whoami()["user"] == "ann+x@example.test"
    assert admin.users.set_quota("ann+x@example.test", cpus=2)["cpus"] == 2
    with raises(errors.PermissionDenied):
        ann.projects.create("other")

    # credd opens an envelope only for the place that it was sealed for.
    assert ann.secrets.set("own", "a-value\n", service="github")["scope"] == "user"
    assert admin.secrets.set("ours", "a-value", hosts="api.test")["scope"] == "project"
    admin.secrets.set("all", "a-value", hosts="ok.test", scope="organisation", projects=["*"])
    assert admin.secrets.test("ours", path="/hello")
    with raises(errors.Conflict):
        admin.secrets.set("ours", "a-value", hosts=["api.test", "ok.test"])
    with raises(errors.BulkheadError):
        Client(seal_key="09" + "00" * 31).secrets.set("wrong", "a-value", hosts="api.test")
    admin.secrets.delete("ours")
    assert list(admin.secrets.list()) == []

    admin.sinks.set("hook", "webhook", "https://no.test/", token="a-key-of-some-length\n")
    admin.sinks.test("hook")
    assert admin.sinks.set("hook", "syslog", "tls://ok.test:9")["has_token"] is False
    with raises(errors.SinkFailed, "ok.test"):
        admin.sinks.test("hook")
    admin.sinks.delete("hook")
    assert admin.sinks.list() == []

    admin.projects.set_ceiling(project, allow=["ok.test"])
    assert not admin.check_egress("GET https://api.test/", allow=["api.test"])["allowed"]
    admin.projects.remove_ceiling(project)
    admin.secrets.set("bait", "a-made-up-value", decoy=True, scope="project")
    wires = admin.projects.set_tripwires(project, tripwires=["no.test"], decoys=["bait=KEY"])
    assert admin.projects.tripwires(project) == wires != admin.projects.set_tripwires(project)
    admin.secrets.delete("bait", scope="project")
    assert admin.projects.ceiling(project) is None
    with raises(errors.Conflict, "oidc.organisation"):
        admin.groups.map("developers", "user")
    admin.users.offboard("ann+x@example.test")
    with raises(errors.Unauthenticated):
        ann.whoami()
    assert Client(anonymous=True).health() == {"status": "ok"}


def project_file(image):
    Path("shop").mkdir()
    for name, text in {
        "bulkhead.yaml": "dockerfile: Dockerfile\nenv: {CI: yes}\nsetup: ls -A >/seen\n",
        "Dockerfile": f"FROM {image}\nCOPY . /context\n",
        ".gitignore": ".env\n",
        ".dockerignore": "*.md\n",
        ".env": "private",
        "notes.md": "",
    }.items():
        Path("shop", name).write_text(text)
    subprocess.run(["git", "init", "-q", "shop"], check=True)
    client, log = Client(), []
    with client.sandboxes.create(file="shop/bulkhead.yaml", on_log=log.append) as box:
        both = {"bulkhead.yaml", "Dockerfile", ".gitignore", ".dockerignore"}
        assert set(box.files.read_text("/seen").split()) == both | {"notes.md"}
        assert {entry["name"] for entry in box.files.list("/context")} == both
        assert box.run("echo $CI").stdout == "yes\n"
    assert any("COPY" in line for line in log), log

    [build] = client.builds.list()
    client.templates.tag(build["template"], "kept")
    assert "kept" in client.templates.versions(build["template"])[0]["tags"]
    client.templates.delete(build["template"])
    Path("Dockerfile").write_text(f"FROM {image}\nRUN false\n")
    with raises(errors.BuildFailed):
        client.templates.build("bad", dockerfile="Dockerfile")


def over_tls():
    assert Client().url.startswith("https:")
    assert Client().projects.current()["project"]
    with raises(errors.BulkheadError, "is not trusted"):
        Client(ca_cert=Client().egress_ca()).projects.current()


globals()[sys.argv[1]](*sys.argv[2:])
