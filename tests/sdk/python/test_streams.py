"""Streams that break, and work that is interrupted."""

import asyncio
import itertools
import time

import anyio
import httpx
import pytest
from bulkhead import _sse, _tasks, errors

from scripted import DONE, EXIT, LOST, START, UNREACHED, events, refusal


def test_events_are_the_same_wherever_the_stream_is_split():
    stream = (
        ': alive\r\n\r\nid: 1\r\nevent: a\r\ndata: ["é",\r\ndata: 2]\r\n\r\nevent: b\ndata: 3\n'
    )
    for cut in range(len(stream.encode())):
        parser = _sse.Parser()
        found = parser.feed(stream.encode()[:cut]) + parser.feed(stream.encode()[cut:])
        assert found == [("a", ["é", 2], "1")]


def test_output_resumes_within_a_character_and_the_command_starts_once(server, box):
    server.will(
        events(LOST),
        events(START, ("stdout", {"base64": "ww=="}, 1), b'id: 9\nevent: stdout\ndata: {"te', LOST),
        refusal(503, "unavailable"),
        events(START, ("stderr", {"text": "e"}, 2)),
        events(START, ("stdout", {"base64": "qQ=="}, 3), EXIT, LOST),
    )
    heard = []

    done = box.run("a", on_stdout=heard.append)

    assert (done.stdout, done.stderr, heard) == ("é", "e", ["é"])
    assert server.seen()[1:3] == [
        "POST /sandboxes/box/commands",
        "GET /sandboxes/box/commands/7/events",
    ]
    assert server.header("Last-Event-ID") == [None, None, "1", "1", "2"]
    assert len(set(server.header("Idempotency-Key")[:2])) == 1


def test_a_stream_gives_up_on_a_server_that_stays_away(server, box, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(1, 20).__next__)
    server.will(events(START, LOST), *[UNREACHED] * 10)
    with pytest.raises(errors.ConnectionFailed, match="cannot reach"):
        box.run("a")


def test_lost_output_is_never_silent(server, box):
    server.will(events(START, ("gap", {"bytes": 5}, 5), ("stdout", {"text": "rest"}, 9), EXIT))
    with pytest.raises(errors.OutputLost, match="5 bytes") as caught:
        box.run("a")
    assert caught.value.result.stdout == "rest"


def test_output_goes_on_after_a_suspend(server, box):
    asleep = ("error", {"code": "conflict", "message": "suspended"})
    server.will(events(("stdout", {"text": "a"}, 1), asleep), events(EXIT))
    process = box.commands.attach(7)

    with pytest.raises(errors.Conflict):
        list(process.output())

    assert process.result().exit_code == 0
    assert server.header("Last-Event-ID") == ["0", "1"]


def test_an_interrupt_kills_the_command_and_deletes_the_sandbox(server, box):
    server.will(events(START, KeyboardInterrupt()), DONE, DONE)
    with pytest.raises(KeyboardInterrupt), box:
        box.run("a")
    assert server.seen()[1:] == ["DELETE /sandboxes/box/commands/7", "DELETE /sandboxes/box"]


def test_an_interrupted_fork_deletes_its_copies(server, box):
    server.will(KeyboardInterrupt(), {"sandboxes": [{"id": "a"}, {"id": "b"}]}, DONE, DONE)
    with pytest.raises(KeyboardInterrupt):
        box.fork(2)
    assert len(set(server.header("Idempotency-Key")[:2])) == 1
    assert server.seen()[2:] == ["DELETE /sandboxes/a", "DELETE /sandboxes/b"]


def test_a_builds_log_resumes_and_an_interrupt_cancels_the_build(server):
    server.will(
        {"id": "b"},
        events(("log", {"text": "one"}, 1), LOST),
        events(("log", {"text": "two"}, 2), KeyboardInterrupt()),
        {},
    )
    log = []
    with pytest.raises(KeyboardInterrupt):
        server.client().templates.build("app", image="image", on_log=log.append)
    assert (log, server.header("Last-Event-ID")[2]) == (["one", "two"], "1")
    assert server.seen()[-1] == "POST /builds/b/cancel"


def test_a_watch_says_that_it_may_have_missed_changes(server, box):
    server.will(events(("ready", {}), LOST), events(("ready", {})))
    with box.files.watch("d") as changes:
        assert next(changes) == {"kind": "overflow", "path": "d"}


def test_an_approval_that_came_between_two_connections_is_seen_once(server):
    old, new = {"id": "old"}, {"id": "new"}
    server.will(
        events(("ready", {}), LOST),
        {"approvals": [old]},
        events(("ready", {})),
        {"approvals": [old, new]},
    )
    assert list(itertools.islice(server.client().approvals.watch(), 2)) == [old, new]


def test_a_second_cancellation_does_not_stop_the_deletion(server):
    async def main():
        deleted = []

        async def slow_deletion():
            task.cancel()
            await asyncio.sleep(0)
            deleted.append(True)
            return httpx.Response(204)

        async def work():
            async with await server.async_client().sandboxes.create():
                task.cancel()
                await asyncio.Event().wait()

        server.will({"id": "box"}, slow_deletion)
        task = asyncio.create_task(work())
        await asyncio.wait([task])
        return task.cancelled(), deleted

    assert asyncio.run(main()) == (True, [True])


def test_a_cancelled_scope_of_anyio_deletes_the_sandbox(server):
    async def main():
        with anyio.CancelScope() as scope:
            async with await server.async_client().sandboxes.create():
                scope.cancel()
                await anyio.sleep_forever()
        return scope.cancelled_caught

    server.will({"id": "box"}, DONE)
    assert asyncio.run(main())
    assert server.seen()[-1] == "DELETE /sandboxes/box"


@pytest.mark.parametrize("ending", [asyncio.CancelledError, errors.ConnectionFailed])
def test_the_thread_of_a_download_has_ended_when_its_task_has(ending):
    seen = []

    def reader(chunks):
        try:
            seen.extend(chunks)
        finally:
            seen.append("ended")

    async def main():
        async def chunks():
            yield b"one"
            if ending is errors.ConnectionFailed:
                raise ending
            task.cancel()
            await asyncio.Event().wait()

        task = asyncio.create_task(_tasks.consume(chunks(), reader))
        with pytest.raises(ending):
            await task
        return list(seen)

    assert asyncio.run(main()) == [b"one", "ended"]


def test_a_copy_that_cannot_be_deleted_does_not_keep_the_others(server, box):
    copies = {"sandboxes": [{"id": "a"}, {"id": "b"}]}
    server.will(KeyboardInterrupt(), copies, refusal(500, "internal"), DONE)
    with pytest.raises(KeyboardInterrupt):
        box.fork(2)
    assert server.seen()[-1] == "DELETE /sandboxes/b"
