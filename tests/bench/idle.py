#!/usr/bin/python3
"""Measures the memory of a sandbox, with its VMM, two minutes after it has read 200 MiB of files,
beside that of a fresh one. Run it as root."""

import re
import sys
import time

from harness import judge, running_stack
from rig import host

READ = "tar -cf - /usr 2>/dev/null | head -c 200M | wc -c"


def main():
    def held_mib(sandbox):
        return int(host.read_status(stack.vmm(sandbox).proc)["RssAnon"].split()[0]) / 1024

    def guests_mib(sandbox):
        """Without the VMM's own, which by emulation is mostly translated code."""
        maps = re.split(r"\n(?=\w+-\w+ )", (stack.vmm(sandbox).proc / "smaps").read_text())
        own = [each for each in maps if "/vm/memory" in each]
        return sum(int(re.search(r"Anonymous: +(\d+)", each)[1]) for each in own) / 1024

    with running_stack() as (stack, _):
        client = stack.client()
        fresh, reader = client.create(), client.create()
        fresh.sh("true")
        assert int(reader.sh(READ)) == 200 << 20
        print(f"at once: {held_mib(reader):.1f} MiB")
        time.sleep(120)
        baseline, ours = held_mib(fresh), held_mib(reader)
        print(f"the guests' memory alone: {guests_mib(reader):.1f} and {guests_mib(fresh):.1f} MiB")

    print(f"after two minutes: {ours:.1f} MiB, and a fresh sandbox {baseline:.1f} MiB")
    return judge("MiB that an idle sandbox keeps of what it read", ours - baseline, at_most=16)


if __name__ == "__main__":
    sys.exit(not main())
