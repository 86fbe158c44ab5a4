#!/usr/bin/python3
"""Measures what an idle sandbox costs the host, and times a create and a list on a crowded host
beside an empty one. Run it as root, with 12 GiB of memory free."""

import contextlib
import secrets
import subprocess
import sys
import time

from client import LeanClient
from harness import alternate, judge, median_ratio, private_kib, running_stack, show
from rig.stack import VM_UID_BASE, Stack

IDLE, PAUSED, STORED, PAGE, ROUNDS = 20, 200, 10000, 100, 30
SETTINGS = {"sandbox.memory": "128M", "limits.memory": "1T"} | {
    f"limits.{what}_overcommit": "1000" for what in ("cpu", "disk")
}


def idle_memory(stack, client):
    """Each has used TLS through the gateway, and its connections have been closed since."""

    def add():
        sandbox = client.create(egress={"allow": ["ok.test"]})
        sandbox.sh("curl -sSf https://ok.test/noise?size=1000000 >/dev/null")
        return sandbox

    def total_kib():
        time.sleep(40)
        daemons = [each for each in stack.processes() if each.uid < VM_UID_BASE]
        return sum(private_kib(each) for each in daemons if each.name != "postgres")

    made = [add()]
    before = total_kib()
    made += [add() for _ in range(IDLE)]
    each = (total_kib() - before) / IDLE / 1024
    for sandbox in made:
        sandbox.pause()
    return judge("MiB for an idle sandbox, without its VMM", each, at_most=1)


def store(stack, client, count):
    """Copies the rows and the subvolume of one that was really suspended, which is much quicker."""
    model = client.create()
    model.suspend()
    ((original,),) = stack.sql(f"SELECT snapshot_id FROM sandboxes WHERE id = '{model.id}'")
    # Otherwise api would take the subvolumes for garbage before they have their rows.
    with (api := stack.daemon("api")).frozen():
        for first in range(0, count, 1000):
            ids = [secrets.token_hex(10) for _ in range(min(1000, count - first))]
            for each in ids:
                places = (stack.volume(name, "snapshots") for name in (original, each))
                subprocess.run(["btrfs", "-q", "subvolume", "snapshot", "-r", *places], check=True)
            stack.sql(f"""
                CREATE TEMP TABLE new AS SELECT unnest('{{{",".join(ids)}}}'::text[]) AS made;
                INSERT INTO snapshots SELECT copy.* FROM snapshots s, new,
                    json_populate_record(s, json_build_object('id', made)) copy
                    WHERE s.id = '{original}';
                INSERT INTO sandboxes SELECT copy.* FROM sandboxes s, new,
                    json_populate_record(
                        s, json_build_object('id', reverse(made), 'snapshot_id', made)) copy
                    WHERE s.id = '{model.id}'""")
        stack.sql("ANALYZE sandboxes, snapshots, events")
        api.kill()
    client.await_service()


def trials(client):
    def create(watch):
        with watch:
            sandbox = client.create()
        client.delete(sandbox)

    def listing(watch):
        with watch:
            client.send("GET", f"?limit={PAGE}").read()

    return create, listing


def main():
    with running_stack(SETTINGS) as (crowded, _), contextlib.ExitStack() as parts:
        client = LeanClient(crowded)
        met = idle_memory(crowded, client.checked)
        for _ in range(PAUSED - IDLE - 1):
            client.checked.create().pause()
        store(crowded, client.checked, STORED - 1)

        # So that both lists are as long, the other host has one page of stored sandboxes.
        empty = Stack(crowded.state_dir.with_name("empty"), crowded.settings)
        parts.enter_context(contextlib.closing(empty)).up()
        other = LeanClient(empty)
        store(empty, other.checked, PAGE - 1)
        for each in (client, other):
            each.reconnect()
        for name, *pair in zip(("create", "list"), trials(other), trials(client), strict=True):
            baseline, ours = alternate(ROUNDS, *pair)
            show(f"{name} on an empty host", baseline)
            show(f"{name} on a crowded host", ours)
            ratio = median_ratio(ours, baseline)
            met &= judge(f"{name} with {PAUSED} paused and {STORED} stored", ratio, at_most=1.5)
    return met


if __name__ == "__main__":
    sys.exit(not main())
