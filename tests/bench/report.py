"""Usage: report.py RESULTS [--json]

Prints the rows that the benchmarks have written, with the host that they are from.
"""

import json
import os
import re
import sys
from pathlib import Path

rows = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
engines = sorted({row.pop("engine") for row in rows})
host = {
    "cpu": re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1],
    "cores": os.cpu_count(),
    "kernel": os.uname().release,
    "engine": ", ".join(engines),
    "emulated": "qemu-tcg" in engines,
}

if "--json" in sys.argv:
    print(json.dumps(host | {"results": rows}, indent=2))
    sys.exit()
print("{cpu}, {cores} cores, Linux {kernel}, {engine}".format(**host))
if host["emulated"]:
    print("The guests are emulated, so these figures say nothing of KVM's.")
for row in rows:
    target = f"at most {row['at_most']}" if "at_most" in row else f"at least {row['at_least']}"
    print(
        f"{row['measure']:<52}{row['value']:8.3f}  {target:<14}{'met' if row['met'] else 'MISSED'}"
    )
