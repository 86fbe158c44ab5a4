"""What commands and the stream of records yield."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, TypeAlias, TypeVar

from bulkhead import types
from bulkhead._failures import CommandFailed

Kind = TypeVar("Kind", bound=str)
Data = TypeVar("Data")


@dataclass(frozen=True)
class Output:
    """A piece of output. A character that is split between pieces is in the later one's text."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str


@dataclass(frozen=True)
class Result:
    """How a command ended, and what it printed."""

    pid: int
    #: 128 plus the signal, if one ended the command.
    exit_code: int
    cause: Literal["exit", "signal", "timeout", "out_of_memory"]
    signal: int | None
    stdout_bytes: bytes
    stderr_bytes: bytes
    #: How much output is missing, because the guest or the API no longer kept it.
    omitted_bytes: int = 0

    @cached_property
    def stdout(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> Result:
        """Raises CommandFailed unless the command exited with 0."""
        if self.exit_code != 0:
            raise CommandFailed(self)
        return self


@dataclass(frozen=True)
class RecordOf(Generic[Kind, Data]):
    kind: Kind
    data: Data
    #: Give it as `cursor`, to go on after this record.
    cursor: str | None


#: A test of its kind tells a type checker what its data is.
Record: TypeAlias = (
    RecordOf[Literal["action"], types.ActionRecord]
    | RecordOf[Literal["lifecycle"], types.Lifecycle]
    | RecordOf[Literal["egress"], types.EgressRecord]
    | RecordOf[Literal["secret"], types.SecretRecord]
    | RecordOf[Literal["missing"], types.Missing]
)
