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
        sandbox = client.create()

        def measure(name):
            command = installed.command("bench", sandbox.id, name)
            return json.loads(
                output(*command, env=variables(stack, client), cwd=home, timeout=3600)
            )

        sdk, plain, keyed = measure("run")
        show('run("true")', sdk)
        show("a bare fetch of POST .../run", plain)
        show("the same with an Idempotency-Key", keyed)
        yield judge("TypeScript: run / bare", median_ratio(sdk, plain), at_most=1.1)
        yield judge("TypeScript: share of 200 commands that succeed", measure("many"), at_least=1)

        small, large = measure("memory")
        print(f"most memory after 128 MiB and after 1 GiB: {small:.0f} and {large:.0f} MiB")
        yield judge("TypeScript: memory at 1 GiB / at 128 MiB", large / small, at_most=1.25)


if __name__ == "__main__":
    sys.exit(False in list(main()))
