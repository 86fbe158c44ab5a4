#!/usr/bin/python3
"""Usage: sdk.py [latency | burst | transfer]...

The Python SDK: a command against a bare HTTP request, 200 at once, and a transfer's memory.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import judge, median_ratio, running_stack, show
from rig.stack import image_cache

TOP = Path(__file__).resolve().parents[2]
BARE, KEYED = "POST /run", "POST /run with a key"


def measure(client, *arguments):
    """The SDK's dependencies are not this interpreter's, so another one does the measuring."""
    program = [
        image_cache() / "python-sdk/bin/python",
        TOP / "tests/sdk/python/programs/measure.py",
    ]
    settings = {"BULKHEAD_URL": client.url, "BULKHEAD_API_KEY": client.key}
    environment = os.environ | settings | {"PYTHONPATH": str(TOP / "sdk/python/src")}
    return json.loads(subprocess.check_output([*program, *arguments], env=environment))


def latency(client, sandbox):
    """Without a shell the guest has far less to do, and storing the idempotency key shows.

    That is the server's work, so there the bare request has a key too.
    """
    for command, rounds, bare in [('"true"', "100", BARE), ('["true"]', "200", KEYED)]:
        times = measure(client, "latency", sandbox.id, command, rounds)
        for name, samples in times.items():
            show(f"{command}: {name}", samples)
        for name in ("run()", "await run()"):
            ratio = median_ratio(times[name], times[bare])
            yield judge(f"{name[:-1]}{command}) / {bare}", ratio, at_most=1.1)


def burst(client, sandbox):
    found = measure(client, "burst", sandbox.id)
    print(f"200 commands at once: {found['seconds']:.1f} s; client's CPU {found['cpu']:.2f} s")
    yield judge("share of 200 commands at once that succeed", found["succeeded"] / 200, at_least=1)


def transfer(client, sandbox):
    for mode in ("blocking", "asynchronous"):
        small, large = measure(client, f"transfer_{mode}", sandbox.id)
        print(f"{mode} client's peak: {small} MiB after 64 MiB each way, {large} MiB after 1 GiB")
        yield judge(f"{mode} client's memory, 1 GiB / 64 MiB", large / small, at_most=1.2)


def main():
    parts = {part.__name__: part for part in (latency, burst, transfer)}
    chosen = [parts[name] for name in sys.argv[1:] or parts]
    with running_stack() as (stack, _):
        client = stack.client()
        sandbox = client.create(**{"disk_mib": 4096} if transfer in chosen else {})
        met = [each for part in chosen for each in part(client, sandbox)]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
