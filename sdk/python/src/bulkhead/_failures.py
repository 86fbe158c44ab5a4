"""The base of all errors, and those that have no code in the API."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bulkhead import types
    from bulkhead._results import Result


class BulkheadError(Exception):
    """`code` is for programs, and the message for people."""

    code: str = "unknown"
    #: The HTTP status, if the error was the answer to a request.
    status: int | None = None
    #: The seconds that the server has asked to wait.
    retry_after: float | None = None

    @property
    def message(self) -> str:
        return str(self)


class ConnectionFailed(BulkheadError):
    """The API could not be reached, or its answer broke off. The request may have been done."""

    code = "connection_failed"


class CommandFailed(BulkheadError):
    """A command that was run with check=True did not exit with 0."""

    code = "command_failed"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        how = {
            "timeout": "reached its timeout",
            "out_of_memory": "ran out of memory",
            "signal": f"was ended by signal {self.result.signal}",
        }.get(self.result.cause, f"exited with {self.result.exit_code}")
        tail = self.result.stderr.strip()[-1000:]
        return f"the command {how}: {tail!r}" if tail else f"the command {how}"


class OutputLost(BulkheadError):
    """While the connection was down, a command printed more than the guest keeps."""

    code = "output_lost"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"{self.result.omitted_bytes} bytes of output were lost; .result has the rest"


class BuildFailed(BulkheadError):
    """A template's build failed, or was cancelled."""

    code = "build_failed"

    def __init__(self, build: types.Build) -> None:
        super().__init__(build)
        self.build = build

    def __str__(self) -> str:
        return f"the build has not succeeded: {self.build.get('reason', self.build['state'])}"


class IncompleteCopy(BulkheadError):
    """A download has left something out, and has copied the rest."""

    code = "incomplete_copy"

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        more = f"; and {len(self.problems) - 5} more" if len(self.problems) > 5 else ""
        return f"not everything was copied: {'; '.join(self.problems[:5])}{more}"


class UntrustedProject(BulkheadError):
    """A project file asks for something that needs a person's consent."""

    code = "untrusted_project"
