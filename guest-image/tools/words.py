"""Quotes and variables in a Dockerfile's words."""

import fnmatch
import re
from collections.abc import Mapping

from system import Failure

NAME = re.compile(r"\w+", re.ASCII)
OPERATOR = re.compile(r":?[-+?]|##?|%%?|//?|(?=\})")


class Expander:
    def __init__(self, text: str, variables: Mapping[str, str], escape: str, quotes: bool) -> None:
        self.text, self.variables, self.escape, self.quotes = text, variables, escape, quotes
        self.at = 0

    def until(self, ends: str = "", quoted: bool = False) -> str:
        """Stops before one of those characters, which has to come if any is given."""
        result = ""
        while self.at < len(self.text):
            letter, following = self.text[self.at], self.text[self.at + 1 : self.at + 2]
            if letter in ends:
                return result
            self.at += 1
            bare = self.quotes and not quoted
            escapable = f'${self.escape}"' if quoted else f"${self.escape}"
            if letter == self.escape and following and (bare or following in escapable):
                result += following
                self.at += 1
            elif letter == "$":
                result += self.variable()
            elif bare and letter in "'\"":
                result += self.until('"', quoted=True) if letter == '"' else self.literal()
                self.at += 1
            else:
                result += letter
        if ends:
            raise Failure(f"a closing {ends[-1]} is missing in {self.text}")
        return result

    def literal(self) -> str:
        start, self.at = self.at, self.text.find("'", self.at)
        if self.at < 0:
            raise Failure(f"a closing ' is missing in {self.text}")
        return self.text[start : self.at]

    def take(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else None

    def variable(self) -> str:
        if not self.text.startswith("{", self.at):
            name = self.take(NAME)
            return self.variables.get(name, "") if name else "$"
        self.at += 1
        name, operator = self.take(NAME), self.take(OPERATOR)
        if not name or operator is None:
            raise Failure(f"there is a bad substitution in {self.text}")
        word, replacement = self.until("/}" if "/" in operator else "}"), ""
        if self.text[self.at] == "/":
            self.at += 1
            replacement = self.until("}")
        self.at += 1
        return substitute(name, self.variables.get(name), operator, word, replacement)


def substitute(name: str, value: str | None, operator: str, word: str, replacement: str) -> str:
    given = bool(value) if operator.startswith(":") else value is not None
    text = value or ""
    if operator.endswith("-"):
        return text if given else word
    if operator.endswith("+"):
        return word if given else ""
    if operator.endswith("?") and not given:
        raise Failure(f"{name}: {word or 'it is not set'}", "unset")
    if operator.startswith("/"):
        pattern = re.escape(word).replace(r"\*", ".*").replace(r"\?", ".")
        return re.sub(pattern, lambda _: replacement, text, count=int(operator == "/"))
    if operator[:1] in ("#", "%"):
        sizes = range(len(text) + 1)
        for size in sizes if len(operator) == 1 else reversed(sizes):
            cut = size if "#" in operator else len(text) - size
            removed, kept = (text[:cut], text[cut:])[:: 1 if "#" in operator else -1]
            if fnmatch.fnmatchcase(removed, word):
                return kept
    return text


def expand(text: str, variables: Mapping[str, str], escape: str = "\\", quotes: bool = True) -> str:
    return Expander(text, variables, escape, quotes).until()


def split(text: str, escape: str = "\\") -> list[str]:
    """At white space, except within quotes and ${...}. The words keep their quotes."""
    mark = re.escape(escape)
    word = rf"""(?:{mark}.|"(?:{mark}.|[^"{mark}])*"|'[^']*'|\$\{{[^}}]*\}}|\S)+"""
    return re.findall(word, text, re.DOTALL)
