#!/usr/bin/python3
"""The Python SDK: a command against a bare HTTP request, 200 at once, and a transfer's memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import judge, median_ratio, running_stack, show
from rig.stack import image_cache

TOP = Path(__file__).resolve().parents[2]


def measure(client, *arguments):
    """The SDK's dependencies are not this interpreter's, so another one does the measuring."""
    program = [
        image_cache() / "python-sdk/bin/python",
        TOP / "tests/sdk/python/programs/measure.py",
    ]
    settings = {"BULKHEAD_URL": client.url, "BULKHEAD_API_KEY": client.key}
    environment = os.environ | settings | {"PYTHONPATH": str(TOP / "sdk/python/src")}
    return json.loads(subprocess.check_output([*program, *arguments], env=environment))


def main():
    with running_stack() as (stack, _):
        client = stack.client()
        sandbox = client.create(disk_mib=4096)

        times = measure(client, "latency", sandbox.id)
        for name, samples in times.items():
            show(name, samples)
        bare = times.pop("POST /run, with http.client")
        met = [
            judge(f"{name} / POST /run", median_ratio(samples, bare), at_most=1.1)
            for name, samples in times.items()
            if "run(" in name
        ]

        burst = measure(client, "burst", sandbox.id)
        print(f"200 commands at once: {burst['seconds']:.1f} s; client's CPU {burst['cpu']:.2f} s")
        met.append(judge("share of them that succeed", burst["succeeded"] / 200, at_least=1))

        for mode in ("blocking", "asynchronous"):
            peaks = measure(client, f"transfer_{mode}", sandbox.id)
            print(f"{mode}: peak MiB after 64 MiB and after 1 GiB, up and down: {peaks}")
            met.append(
                judge(f"{mode} client's memory, 1 GiB / 64 MiB", peaks[1] / peaks[0], at_most=1.2)
            )
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
