"""Reads a Dockerfile's text into its instructions."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import words
from system import Failure

DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape|check)\s*=\s*(\S.*?)\s*", re.IGNORECASE)
HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^\s<>|&;()"']+)\2""")
FLAG = re.compile(r"""--([a-z-]+)(?:=((?:"[^"]*"|'[^']*'|\S)*))?(?:\s+|$)""")
TAKE_FLAGS = ("FROM", "RUN", "COPY", "ADD", "HEALTHCHECK")


@dataclass
class Heredoc:
    word: str  # as the instruction has it
    name: str
    text: str
    expands: bool


@dataclass
class Instruction:
    line: int
    verb: str
    rest: str
    escape: str
    flags: list[tuple[str, str]] = field(default_factory=list)
    heredocs: list[Heredoc] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return words.split(self.rest, self.escape)

    @property
    def array(self) -> list[str] | None:
        """Its exec form, if it has that."""
        try:
            value = json.loads(self.rest, strict=False) if self.rest.startswith("[") else None
        except ValueError:
            return None
        return value if value is not None and all(isinstance(each, str) for each in value) else None


Lines = Iterator[tuple[int, str]]


def is_ignored(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def find_escape(lines: list[str]) -> str:
    for number, line in enumerate(lines, 1):
        found = DIRECTIVE.fullmatch(line)
        if not found:
            break
        if found[1].lower() == "escape" and found[2] not in ("\\", "`"):
            raise Failure(f"line {number}: the escape character must be \\ or `")
        if found[1].lower() == "escape":
            return found[2]
    return "\\"


def join_continued(line: str, lines: Lines, escape: str) -> str:
    whole = ""
    while line.rstrip().endswith(escape):
        whole += line.rstrip()[:-1]
        line = next((each for _, each in lines if not is_ignored(each)), "")
    return (whole + line).strip()


def read_heredocs(instruction: Instruction, lines: Lines) -> None:
    for found in filter(None, map(HEREDOC.fullmatch, instruction.words)):
        text = ""
        for _, line in lines:
            stripped = line.lstrip("\t") if found[1] else line
            if stripped == found[3]:
                break
            text += stripped + "\n"
        else:
            raise Failure(f"line {instruction.line}: the here-document {found[3]} never ends")
        instruction.heredocs.append(Heredoc(found[0], found[3], text, not found[2]))


def parse(text: str) -> list[Instruction]:
    all_lines = re.split(r"\r\n|\n|\r", text.removeprefix("\ufeff"))
    escape, lines = find_escape(all_lines), enumerate(all_lines, 1)
    instructions = []
    for number, line in lines:
        whole = "" if is_ignored(line) else join_continued(line, lines, escape)
        if not whole:
            continue
        verb, rest = [*whole.split(None, 1), ""][:2]
        instruction = Instruction(number, verb.upper(), rest, escape)
        while instruction.verb in TAKE_FLAGS and (flag := FLAG.match(instruction.rest)):
            instruction.flags.append((flag[1], flag[2] or ""))
            instruction.rest = instruction.rest[flag.end() :]
        if instruction.verb in ("RUN", "COPY", "ADD") and instruction.array is None:
            read_heredocs(instruction, lines)
        instructions.append(instruction)
    return instructions
