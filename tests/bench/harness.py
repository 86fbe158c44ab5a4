"""What the benchmarks share: a stack in the system tests' sealed rig, and paired measurements."""

import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))

from rig import network
from rig.outside import Outside
from rig.stack import Stack, helper_program

engine = None


@contextlib.contextmanager
def running_stack(settings=None):
    """Yields the stack and the test hosts."""
    global engine  # noqa: PLW0603
    subprocess.run([helper_program("bulkhead-image"), "build"], check=True, stdout=sys.stderr)
    network.seal()
    home = Path(
        tempfile.mkdtemp(prefix="bulkhead-bench.", dir=os.environ.get("TMPDIR", "/var/tmp"))
    )
    home.chmod(0o755)
    try:
        outside = Outside(home)
        with contextlib.closing(
            Stack(home / "state", outside.settings | (settings or {}))
        ) as stack:
            stack.up()
            engine = stack.engine
            yield stack, outside
    finally:
        shutil.rmtree(home)


class Stopwatch:
    """Times its `with` block, so that a trial can leave out its own preparation."""

    def __enter__(self):
        self._started = time.perf_counter()
        return self

    def __exit__(self, *exception):
        self.seconds = time.perf_counter() - self._started


def alternate(rounds, *trials):
    """Runs the trials in turn, so that a change of load hits them alike. The first round warms up.

    Each trial is given a Stopwatch. Returns the seconds that each took in each round.
    """
    samples = [[] for _ in trials]
    for _ in range(rounds + 1):
        for trial, times in zip(trials, samples, strict=True):
            trial(watch := Stopwatch())
            times.append(watch.seconds)
    return [times[1:] for times in samples]


def p90(samples):
    return statistics.quantiles(samples, n=10, method="inclusive")[-1]


def show(name, samples):
    median, high = statistics.median(samples) * 1000, p90(samples) * 1000
    print(f"{name:<52} median {median:8.1f} ms   p90 {high:8.1f} ms")


def judge(name, ratio, *, at_most=None, at_least=None):
    """Prints a ratio beside its target, and returns whether that is met."""
    met = ratio <= at_most if at_least is None else ratio >= at_least
    target = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"{name:<52} {ratio:.3f} ({target}: {'met' if met else 'MISSED'})")
    if results := os.environ.get("BULKHEAD_BENCH_RESULTS"):
        bound = {"at_most": at_most} if at_least is None else {"at_least": at_least}
        row = {"measure": name, "value": round(ratio, 3), **bound, "met": met, "engine": engine}
        with open(results, "a") as file:
            print(json.dumps(row), file=file)
    return met


def private_kib(process):
    rollup = (process.proc / "smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Private_\w+: +(\d+)", rollup)))


def median_ratio(samples, baseline):
    return statistics.median(samples) / statistics.median(baseline)
