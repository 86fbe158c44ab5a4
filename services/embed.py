#!/usr/bin/python3
"""Usage: embed.py OUTPUT NAME [--named] FILE...

Writes C source that defines NAME as the files' texts, in an array that ends with NULL. With
--named, each file's name comes before its text.
"""

import sys
from pathlib import Path


def literal(path: Path) -> str:
    lines = path.read_bytes().splitlines(keepends=True)
    return "\n".join('"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in lines)


def main(output: str, name: str, *files: str) -> None:
    named = files[0] == "--named"
    items = "".join(
        f'"{path.name}",\n' * named + literal(path) + ",\n" for path in map(Path, files[named:])
    )
    Path(output).write_text(f"const char *const {name}[] = {{\n{items}0}};\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
