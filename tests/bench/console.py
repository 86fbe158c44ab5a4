#!/usr/bin/python3
"""Opens the console's list with 10,000 sandboxes, and a timeline with 100,000 records, each beside
an empty one. Run it as root."""

import contextlib
import pwd
import sys

from harness import alternate, judge, median_ratio, running_stack, show
from rig import ipc
from rig.console import Visitor, chromium
from scale import SETTINGS, STORED, store

RECORDS, BATCH, ROUNDS, ROWS_MAX = 100_000, 200, 15, 60
# Playwright's own waits look only now and then.
SHOWN = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector) ? resolve() : requestAnimationFrame(look);
    look();
})"""
SENT = """performance.getEntries()
    .filter(({name}) => name.includes("/console/")).reduce((sum, it) => sum + it.transferSize, 0)"""


def add_records(stack, sandbox):
    """Half are the gateway's, and are inserted. The others are handed to credd as api does it."""
    stack.sql(
        "INSERT INTO egress_records (origin, time, project_id, sandbox, kind, allowed, host, "
        "reason, count) SELECT gen_random_uuid(), now(), project_id, id, 'lookup', false, "
        "n || '.test', 'no rule allows it', 1 FROM sandboxes, "
        f"generate_series(1, {RECORDS // 2}) n WHERE id = '{sandbox.id}'; ANALYZE egress_records"
    )
    record = {"action": "file.read", "result": "ok", "sandbox": sandbox.id}
    record |= {"organisation": "tests", "project": "full", "details": {"path": "/etc/hostname"}}
    user = pwd.getpwnam("bulkhead-api")
    with ipc.connect(stack.socket("credd"), user.pw_uid, user.pw_gid) as credd:
        for _ in range(RECORDS // 2 // BATCH):
            assert "result" in ipc.call(credd, "audit.append", records=[record] * BATCH)


def opening(visitor, view):
    def trial(watch):
        visitor.page.goto("about:blank")
        with watch:
            visitor.go(view)
            visitor.page.evaluate(SHOWN, "tbody tr, .empty")
        assert visitor.page.locator("tbody tr").count() < ROWS_MAX

    return trial


def main():
    with running_stack(SETTINGS) as (stack, _), contextlib.ExitStack() as parts:
        full, empty, quiet = (stack.client(name) for name in ("full", "empty", "quiet"))
        busy, idle = full.create(), quiet.create()
        for sandbox in (busy, idle):
            sandbox.pause()
        store(stack, full, STORED - 2)
        add_records(stack, busy)

        browser = parts.enter_context(chromium())
        crowded, bare, calm = (
            parts.enter_context(Visitor(browser, stack.url, each)) for each in (full, empty, quiet)
        )
        met = judge("KiB of the console's first load", bare.page.evaluate(SENT) / 1024, at_most=300)
        for name, *pair in [
            (f"{STORED} sandboxes", opening(bare, "sandboxes"), opening(crowded, "sandboxes")),
            (
                f"{RECORDS} records",
                opening(calm, f"sandboxes/{idle.id}"),
                opening(crowded, f"sandboxes/{busy.id}"),
            ),
        ]:
            baseline, ours = alternate(ROUNDS, *pair)
            show(f"the console without {name}", baseline)
            show(f"the console with {name}", ours)
            met &= judge(f"the console with {name}", median_ratio(ours, baseline), at_most=2)
    return met


if __name__ == "__main__":
    sys.exit(not main())
