#!/usr/bin/python3
"""Usage: embed.py OUTPUT NAME FILE...

Writes C source that defines NAME as the files' texts, in an array that ends with NULL.
"""

import sys
from pathlib import Path


def literal(path: Path) -> str:
    lines = path.read_bytes().splitlines(keepends=True)
    return "\n".join('"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in lines)


def main(output: str, name: str, *files: str) -> None:
    items = "".join(literal(Path(file)) + ",\n" for file in files)
    Path(output).write_text(f"const char *const {name}[] = {{\n{items}0}};\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
