#!/usr/bin/python3
"""Times `cp` beside tar, and a second `work` beside a plain create. Run it as root."""

import contextlib
import itertools
import os
import subprocess
import sys

from harness import alternate, judge, median_ratio, running_stack, show
from rig.developer import Developer

FILES, MANY_FILES = 5000, 50000
numbers = itertools.count()


def make_tree(top, count):
    for number in range(count):
        (directory := top / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (directory / str(number)).write_bytes(os.urandom(500).hex().encode())


def copies(developer, sandbox):
    def trial(script):
        def run(watch):
            sandbox.sh("rm -rf /t; mkdir /t; sync")
            developer.sh("rm -rf back; mkdir back")
            with watch:
                developer.sh(script.format(bulkhead=developer.stack.program, id=sandbox.id))

        return run

    make_tree(developer.home / "tree", FILES)
    met = True
    for way, ours, theirs in (
        ("in", "{bulkhead} cp tree {id}:/t", "tar -c tree | {bulkhead} exec -i {id} tar -xC /t"),
        (
            "out",
            "{bulkhead} cp {id}:/tree back",
            "{bulkhead} exec {id} tar -cC / tree | tar -xC back",
        ),
    ):
        copied, tarred = alternate(5, trial(ours), trial(theirs))
        show(f"cp of {FILES} files, {way}", copied)
        show(f"tar and exec, {way}", tarred)
        met &= judge(f"cp {way} / tar and exec", median_ratio(copied, tarred), at_most=1.3)
        developer.output("cp", "tree", f"{sandbox.id}:/")
    return met


def peak_kib(developer, *arguments):
    """From /proc, since a child's own accounting would begin with this process's memory."""
    peak = 0
    with developer.stack.spawn(*arguments, env=developer.variables, cwd=developer.home) as process:
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = next((int(line.split()[1]) for line in status if "VmHWM" in line), peak)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
        assert process.returncode == 0, process.stderr.read()
    return peak


def memory(developer, sandbox):
    make_tree(developer.home / "many", MANY_FILES)
    peaks = {
        name: [
            peak_kib(developer, "cp", name, f"{sandbox.id}:/{name}-in"),
            peak_kib(developer, "cp", f"{sandbox.id}:/{name}-in", f"{name}-out"),
        ]
        for name in ("tree", "many")
    }
    print(f"the client's peaks in KiB, in and out: {peaks}")
    ratio = max(many / few for few, many in zip(*peaks.values(), strict=True))
    return judge(f"client's memory, {MANY_FILES} files / {FILES}", ratio, at_most=1.1)


def second_task(developer):
    def trial(*arguments, change=None):
        def run(watch):
            developer.write(change or {})
            name = f"task-{next(numbers)}"
            with watch:
                developer.output(*arguments, name)
            developer.output("rm", name)
            developer.sh("git checkout --quiet .")

        return run

    developer.begin("app", {"bulkhead.yaml": "setup: python3 -m venv ~/venv\n", "edited": ""})
    make_tree(developer.directory / "source", 500)
    developer.commit({})
    plain, clean, dirty = alternate(
        15,
        trial("create", "--name"),
        trial("work", "-d"),
        trial("work", "-d", change={"edited": "since setup"}),
    )
    show("create", plain)
    show("work, with setup cached", clean)
    show("the same, with a file changed since", dirty)
    met = judge("second work / create", median_ratio(clean, plain), at_most=2)
    return met & judge("second work with a change / create", median_ratio(dirty, plain), at_most=2)


def main():
    with running_stack() as (stack, _):
        (home := stack.state_dir.parent / "home").mkdir()
        developer = Developer(stack, stack.client(), home)
        print(f"engine {stack.engine}")
        met = second_task(developer)
        developer.directory, sandbox = home, developer.client.create()
        return met & copies(developer, sandbox) & memory(developer, sandbox)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
