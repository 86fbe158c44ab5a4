"""Usage: blocking.py SCENARIO

Programs for E2B's synchronous Python SDK, of either version. They know nothing of Bulkhead.
"""

import os
import sys
import time
import urllib.error
import urllib.request

from e2b import (
    CommandExitException,
    FileType,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)

EURO = r"printf '\xe2\x82'; sleep 0.3; printf '\xac'"


def raised(kind, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"{function.__name__} did not raise {kind.__name__}")


def eventually(check):
    deadline = time.monotonic() + 60 * float(os.environ.get("BULKHEAD_TEST_PATIENCE", "1"))
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def commands():
    with Sandbox.create(envs={"A": "1", "B": "1"}) as created:
        sandbox = Sandbox.connect(created.sandbox_id)
        run = sandbox.commands.run
        said = run("echo $USER $PWD $A $B $E2B_SANDBOX_ID; sudo id -u >&2", envs={"B": "2"})
        assert (said.stdout, said.stderr) == (f"user /home/user 1 2 {sandbox.sandbox_id}\n", "0\n")
        assert run("pwd", user="root").stdout == "/root\n"
        pieces = []
        run(EURO, on_stdout=pieces.append)
        assert pieces == ["€"]
        assert raised(CommandExitException, run, "exit 3").exit_code == 3
        raised(TimeoutException, run, "sleep 900", timeout=1)
        raised(TimeoutException, run, "sleep 900 &", timeout=1)
        eventually(lambda: not sandbox.commands.list())

        cat = run("cat", background=True, stdin=True)
        sandbox.commands.send_stdin(cat.pid, "typed")
        assert next(iter(cat))[0] == "typed"
        assert [each.pid for each in sandbox.commands.list()] == [cat.pid]
        assert cat.kill()

        # Output is awaited from whatever has the pipes, and a kill spares what has been started.
        assert run("(sleep 0.5; echo late) &").stdout == "late\n"
        parent = run("sleep 900 & echo $!; wait", background=True)
        child = next(iter(parent))[0].strip()
        assert parent.kill()
        run(f"! kill -0 {parent.pid} && kill {child}")
        assert not sandbox.commands.list()

        terminal, shown = sandbox.pty.create(PtySize(rows=24, cols=80)), []
        sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=99))
        sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
        terminal.wait(on_pty=shown.append)
        assert b"30 99" in b"".join(shown)
    assert not sandbox.is_running()


def files():
    data, odd = os.urandom(300_000), 'a dir/ü "quoted";.txt'
    with Sandbox.create() as sandbox:
        there = sandbox.files
        assert there.write("deep/data", data).path == "/home/user/deep/data"
        assert there.read("~/deep/data", format="bytes") == data
        there.write(odd, "text")
        there.write_files([{"path": "deep/a", "data": "1"}, {"path": "deep/b", "data": ""}])
        assert (there.read(odd), there.read("deep/b")) == ("text", "")
        assert [each.name for each in there.list("deep")] == ["a", "b", "data"]
        assert (there.make_dir("made"), there.make_dir("made")) == (True, False)
        assert there.get_info("made").type == FileType.DIR

        watch = there.watch_dir("made")
        there.rename("deep/a", "made/moved")
        eventually(lambda: "moved" in [each.name for each in watch.get_new_events()])
        watch.stop()
        there.remove("made")
        raised(NotFoundException, there.read, "made/moved")

        url = sandbox.download_url("deep/data", use_signature_expiration=600)
        assert urllib.request.urlopen(url).read() == data
        forged = raised(urllib.error.HTTPError, urllib.request.urlopen, url.replace("data", "b"))
        assert forged.code == 401


def lifecycle():
    def listed(**query):
        pages, found = Sandbox.list(SandboxQuery(**query), limit=1), []
        while pages.has_next:
            found += [each.sandbox_id for each in pages.next_items()]
        return found

    label = {"whose & what": "100% ü=mine"}
    first, second = Sandbox.create(metadata=label), Sandbox.create(timeout=600)
    assert listed() == [second.sandbox_id, first.sandbox_id]
    assert listed(metadata=label) == [first.sandbox_id]
    assert first.get_metrics()[0].mem_total > 0

    sleeper = first.commands.run("sleep 900", background=True, timeout=0, cwd="/", envs={"A": "1"})
    watch = first.files.watch_dir("/tmp")
    first.files.make_dir("/tmp/before")
    first.pause()
    assert (listed(state=[SandboxState.PAUSED]), first.is_running()) == ([first.sandbox_id], False)
    running = [(each.pid, each.cwd, dict(each.envs)) for each in first.connect().commands.list()]
    assert running == [(sleeper.pid, "/", {"A": "1"})]
    first.files.make_dir("/tmp/after")
    assert [each.name for each in watch.get_new_events()] == ["before", "after"]
    watch.stop()

    first.files.write("kept", "before")
    snapshot = first.create_snapshot()
    assert (first.kill(), first.kill()) == (True, False)
    with Sandbox.create(snapshot.snapshot_id) as copy:
        assert copy.files.read("kept") == "before"
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)

    second.set_timeout(1)
    eventually(lambda: not listed())


def newer():
    """What only the newer SDK has."""
    sandbox = Sandbox.create(lifecycle={"on_timeout": "pause", "paused_retention": 3600})
    there = sandbox.files
    assert there.write("a", "1", metadata={"Colour": "red"}).metadata == {"colour": "red"}
    there.rename("a", "d/b")
    assert there.get_info("d/b").metadata == there.list("d")[0].metadata == {"colour": "red"}
    assert not there.write("d/b", "2").metadata

    def hours_retained():
        end = sandbox.get_info().paused_expires_at
        return end and round((end.timestamp() - time.time()) / 3600)

    assert (sandbox.get_info().lifecycle["paused_retention"], hours_retained()) == (3600, None)
    sandbox.pause(strict=True)
    assert hours_retained() == 1
    sandbox.set_paused_retention(7200)
    assert hours_retained() == 2
    sandbox.connect()
    assert hours_retained() is None

    sleeper = sandbox.commands.run("sleep 900", background=True, timeout=0)
    sandbox.kill()
    assert "killed or reached its end of life" in str(raised(Exception, sleeper.wait))


def resuming():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.files.write("kept", "before")
        sandbox.set_timeout(1)
        eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
        assert sandbox.commands.run("cat kept").stdout == "before"
        assert sandbox.get_info().state == SandboxState.RUNNING


if __name__ == "__main__":
    globals()[sys.argv[1]]()
