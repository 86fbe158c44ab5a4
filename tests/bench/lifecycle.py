#!/usr/bin/python3
"""Times a create from the pool beside the bare VMM's restore, and measures what a suspend stores.
Run it as root."""

import contextlib
import statistics
import subprocess
import sys
import time

from bare import BareVmm
from client import LeanClient
from harness import Stopwatch, alternate, judge, median_ratio, p90, running_stack, show
from rig.api import API
from rig.waiting import eventually

ROUNDS = 30
SUSPENDS = 9
COMMAND = ["echo", "x"]
MIB = 1 << 20


def pool(stack, client):
    def ready():
        return client.checked.request("GET", f"{API}/pools").json["pools"][0]["ready"]

    def bare(watch):
        eventually(ready, 2)
        assert vmm.restore_and_run(watch, COMMAND) == b"x\n"

    def bulkhead(watch):
        with watch:
            sandbox = client.create()
        with Stopwatch() as first:
            output, reply = client.first_output(sandbox, COMMAND)
        assert output == b"x\n"
        commands.append(first.seconds)
        reply.read()
        client.delete(sandbox)

    commands, model = [], client.checked.create()
    with contextlib.closing(BareVmm(stack, model)) as vmm:
        model.delete()
        baseline, ours = alternate(ROUNDS, bare, bulkhead)

    show("bare VMM: spawn, restore, first output", baseline)
    show("create from the pool", ours)
    show("its first command, to the output", commands[1:])
    return [
        judge(
            "create from the pool, beside the bare VMM", median_ratio(ours, baseline), at_most=0.05
        ),
        judge(
            "p90 of the create from the pool", p90(ours) / statistics.median(baseline), at_most=0.1
        ),
    ]


def first_command(client):
    """The running sandbox is also from the pool, has run the command once, and is as long idle."""

    def ready():
        return client.checked.request("GET", f"{API}/pools").json["pools"][0]["ready"]

    def run(watch, sandbox=None):
        eventually(ready, 2)
        time.sleep(0.5)
        with watch:
            sandbox = sandbox or client.create()
            output, reply = client.first_output(sandbox, ["bash", "-c", "echo x"])
        assert output == b"x\n"
        reply.read()
        return sandbox

    def pooled(watch):
        made.append(run(watch))

    def running(watch):
        client.delete(run(watch, made.pop()))

    made = []
    ours, baseline = alternate(ROUNDS, pooled, running)
    show("bash in a running sandbox", baseline)
    show("create from the pool, and bash", ours)
    ratio = median_ratio(ours, baseline)
    return [judge("pool to bash's output, beside a running sandbox", ratio, at_most=1.5)]


def used_bytes(stack):
    storage = stack.state_dir / "storage"
    # A deleted subvolume is freed only after a commit, which would otherwise take 30 s to come.
    deleted = ["btrfs", "subvolume", "list", "-d", storage]
    while subprocess.check_output(deleted):
        subprocess.run(["btrfs", "filesystem", "sync", storage], check=True)
        time.sleep(0.2)
    subprocess.run(["btrfs", "filesystem", "sync", storage], check=True)
    rows = subprocess.check_output(["btrfs", "filesystem", "df", "--raw", storage], text=True)
    return sum(int(row.rpartition("used=")[2]) for row in rows.splitlines())


def suspend(stack, client):
    sandbox, growth, suspends, resumes = client.checked.create(), [], [], []
    sandbox.suspend()
    for number in range(SUSPENDS):
        # Keeps what is stored so far from being collected, which would hide the growth.
        sandbox.snapshot()
        before = used_bytes(stack)
        with Stopwatch() as resuming:
            sandbox.resume()
        sandbox.sh(f"head -c 10M /dev/urandom >/dev/shm/{number}")
        with Stopwatch() as suspending:
            sandbox.suspend()
        time.sleep(0.5)
        growth.append((used_bytes(stack) - before) / MIB)
        suspends.append(suspending.seconds)
        resumes.append(resuming.seconds)

    show("suspend after 10 MiB changed", suspends)
    show("resume", resumes)
    print(f"MiB stored by each: median {statistics.median(growth):.1f}")
    return [judge("most MiB that a suspend of 10 MiB stores", max(growth), at_most=20)]


def main():
    with running_stack({"pool.base": "2"}) as (stack, _):
        print(f"engine {stack.engine}, {ROUNDS} rounds")
        client = LeanClient(stack)
        met = pool(stack, client) + first_command(client)
        stack.output("pool", "set", "base", "0")
        return all(met + suspend(stack, client))


if __name__ == "__main__":
    sys.exit(not main())
