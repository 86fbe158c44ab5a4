"""LangChain's standard tests of a sandbox, and what they leave out. pytest runs this file."""

import asyncio
import time

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from bulkhead.adapters.langchain import BulkheadSandbox


class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        # Root could read the file that one test forbids.
        with BulkheadSandbox.create(user="user") as backend:
            yield backend


@pytest.fixture(scope="module")
def backend():
    with BulkheadSandbox.create(user="user", cwd="/code", output_limit=1000) as created:
        yield created


def test_commands_and_files_belong_to_the_user(backend):
    assert backend.upload_files([("/code/it's $here", b"\xff")])[0].error is None
    done = backend.execute("whoami; pwd >&2; stat -c %U it*; exit 3")

    assert (done.output, done.exit_code) == ("user\n/code\nuser\n", 3)


def test_each_file_has_its_own_error(backend):
    paths = ["/etc/shadow", "/etc", "/none", "/etc/passwd/below", "/nul\0", "/etc/passwd"]
    errors = [each.error for each in backend.download_files(paths)]
    assert errors == [
        *("permission_denied", "is_directory", "file_not_found"),
        *("invalid_path", "invalid_path", None),
    ]

    uploads = backend.upload_files([(path, b"") for path in ("/etc/new", "/tmp", "/tmp/new")])
    assert [each.error for each in uploads] == ["permission_denied", "is_directory", None]


def test_a_timeout_kills_the_command_and_keeps_its_output(backend):
    done = backend.execute("echo begun; setsid sleep 1001 & sleep 1001", timeout=5)

    assert done.exit_code == 124
    assert done.output.startswith("begun\n")
    assert "timed out" in done.output
    assert backend.execute("pgrep -fx 'sleep 1001'").exit_code == 1


def test_long_output_keeps_its_end(backend):
    done = backend.execute("seq 100000")

    assert (done.truncated, len(done.output), done.output[-7:]) == (True, 1000, "100000\n")


def test_a_command_may_be_longer_than_an_argument(backend):
    assert backend.execute(f"wc -c <<E\n{'x' * 300_000}\nE").output == "300001\n"


async def test_cancelling_kills_the_command(backend):
    def await_status(status):
        deadline = time.monotonic() + 60
        while backend.execute("pgrep -fx 'sleep 1002'").exit_code != status:
            assert time.monotonic() < deadline

    running = asyncio.create_task(backend.aexecute("sleep 1002"))
    await asyncio.to_thread(await_status, 0)
    running.cancel()
    await asyncio.to_thread(await_status, 1)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_an_agent_works_under_the_policy():
    script = "curl -sS https://ok.test/hello https://no.test/hello"
    call = {"name": "execute", "args": {"command": script}, "id": "1"}
    model = ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("done")]))

    with BulkheadSandbox.create(allow=["ok.test"]) as backend:
        state = create_deep_agent(model, backend=backend).invoke({"messages": "Fetch them."})

    assert "helloegress denied" in state["messages"][-2].content
