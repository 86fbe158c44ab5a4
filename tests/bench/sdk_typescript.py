#!/usr/bin/python3
"""Times the TypeScript SDK's run() beside a bare fetch, and reads its memory. Run it as root.

The rounds alternate within one Node process, in tests/sdk/typescript/programs/bench.ts.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import judge, median_ratio, running_stack, show
from test_sdk_typescript import Installed, output, variables


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home, running_stack() as (stack, _):
        installed = Installed(Path(home, "project"))
        client = stack.client()
        command = installed.command("bench", client.create(disk_mib=4096).id)
        found = json.loads(output(*command, env=variables(stack, client), cwd=home, timeout=3600))

    show('run("true")', found["sdk"])
    show("a bare fetch of POST .../run", found["plain"])
    show("the same with an Idempotency-Key", found["keyed"])
    small, large = found["memory"]
    print(f"most memory after transfers of 256 MiB and of 1 GiB: {small:.0f} and {large:.0f} MiB")
    return [
        judge("TypeScript: run / bare", median_ratio(found["sdk"], found["plain"]), at_most=1.1),
        judge(
            "TypeScript: share of 200 commands that succeed", found["succeeded"] / 200, at_least=1
        ),
        judge("TypeScript: memory at 1 GiB / at 256 MiB", large / small, at_most=1.25),
    ]


if __name__ == "__main__":
    sys.exit(not all(main()))
