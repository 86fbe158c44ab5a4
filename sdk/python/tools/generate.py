"""Usage: generate.py [--check]

Writes the SDK's generated files: types, errors and requests from the OpenAPI document, and the
blocking calls from the asynchronous ones. With --check it only names the files that are stale.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from from_openapi import Translator

TOP = Path(__file__).resolve().parents[3]
PACKAGE = TOP / "sdk/python/src/bulkhead"
TABLES = ("services/common/egress/profiles.json", "cli/commands/services.json")
NOTICE = "# Written by `scripts/python-sdk generate` from {}. Do not edit.\n"

BLOCKING = {
    r"\basync (def|with|for)\b": r"\1",
    r"\bawait ": "",
    r"\bAsync(?=[A-Z])": "",
    r"\b__a(enter|exit|iter)__\b": r"__\1__",
    r"\ba(close|closing|next|read|iter_bytes)\b": r"\1",
    r"\basynccontextmanager\b": "contextmanager",
    r"\bhandle_async_request\b": "handle_request",
    r"\b_tasks\b": "_threads",
    r"\b_async\b": "_sync",
}


def blocking(source: str) -> str:
    for pattern, replacement in BLOCKING.items():
        source = re.sub(pattern, replacement, source)
    return source


def tidy(path: Path, source: str) -> str:
    for command in (
        ["check", "--select=I,F401,UP028,C416", "--unsafe-fixes", "--fix-only"],
        ["format"],
    ):
        source = subprocess.run(
            [sys.executable, "-m", "ruff", *command, "-q", "--no-cache", "--stdin-filename", path],
            input=source,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
        ).stdout
    return source


def generated() -> dict[Path, str]:
    document = "services/api/openapi.json"
    files = {
        PACKAGE / name: NOTICE.format(document) + source
        for name, source in Translator(json.loads((TOP / document).read_bytes())).modules().items()
    }
    profiles, services = (json.loads((TOP / table).read_bytes()) for table in TABLES)
    files[PACKAGE / "_built_in.py"] = NOTICE.format("the CLI's tables") + (
        '"""The profiles and the services that come with Bulkhead."""\n'
        "from typing import Any\n"
        f"PROFILES = {sorted(profiles)!r}\n"
        f"SERVICES: dict[str, Any] = {services!r}\n"
    )
    for path in sorted(PACKAGE.glob("_async/*.py")):
        source = blocking(path.read_text("utf-8"))
        files[PACKAGE / "_sync" / path.name] = NOTICE.format(f"_async/{path.name}") + source
    return {path: tidy(path, source) for path, source in files.items()}


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    files = generated()
    stale = [path for path in files if not path.exists() or path.read_text("utf-8") != files[path]]
    stale += [path for path in PACKAGE.glob("_sync/*.py") if path not in files]
    if stale and sys.argv[1:]:
        names = ", ".join(str(path.relative_to(PACKAGE)) for path in stale)
        sys.exit(f"stale: {names}; run scripts/python-sdk generate")
    for path in stale:
        if path in files:
            path.parent.mkdir(exist_ok=True)
            path.write_text(files[path], "utf-8")
        else:
            path.unlink()


if __name__ == "__main__":
    main()
