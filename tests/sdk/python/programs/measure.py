"""Usage: measure.py NAME SANDBOX [ARGUMENT]...

Takes one of the measurements of tests/bench/sdk.py, and prints it as JSON.
"""

import asyncio
import http.client
import json
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from bulkhead import AsyncSandbox, Sandbox

SIZES_MIB = (64, 1024)


def latency(id, command, rounds):
    command = json.loads(command)
    body = json.dumps({"shell" if isinstance(command, str) else "argv": command}).encode()
    connection = http.client.HTTPConnection(urlsplit(os.environ["BULKHEAD_URL"]).netloc)
    key = {"Authorization": f"Bearer {os.environ['BULKHEAD_API_KEY']}"}

    def bare(headers):
        connection.request("POST", f"/api/v1/sandboxes/{id}/run", body, headers)
        return json.load(connection.getresponse())["exit_code"]

    loop = asyncio.new_event_loop()
    box, awaited = Sandbox.get(id), loop.run_until_complete(AsyncSandbox.get(id))
    trials = {
        "POST /run": lambda: bare(key),
        "POST /run with a key": lambda: bare(key | {"Idempotency-Key": os.urandom(16).hex()}),
        "run()": lambda: box.run(command).exit_code,
        "await run()": lambda: loop.run_until_complete(awaited.run(command)).exit_code,
    }
    times = {name: [] for name in trials}
    for _ in range(int(rounds) + 1):
        # What a command leaves for the guest to do would always slow the same trial down.
        for name in random.sample(list(trials), len(trials)):
            start = time.perf_counter()
            assert trials[name]() == 0
            times[name].append(time.perf_counter() - start)
    return {name: samples[1:] for name, samples in times.items()}


def burst(id):
    async def main():
        box = await AsyncSandbox.get(id)
        runs = (box.run(["echo", str(n)]) for n in range(200))
        return await asyncio.gather(*runs, return_exceptions=True)

    start, cpu = time.perf_counter(), time.process_time()
    done = asyncio.run(main())
    return {
        "succeeded": sum(getattr(each, "stdout", "") == f"{n}\n" for n, each in enumerate(done)),
        "seconds": time.perf_counter() - start,
        "cpu": time.process_time() - cpu,
    }


def transfer(there_and_back):
    """The peak of this process's memory after a tree of each size has gone in and come out."""
    peaks = []
    for mib in SIZES_MIB:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
            source, copy = Path(name, "source"), Path(name, "copy")
            source.mkdir()
            with (source / "file").open("wb") as file:
                file.writelines([os.urandom(1 << 20)] * mib)
            there_and_back(source, copy)
            assert (copy / "file").stat().st_size == mib << 20
        status = Path("/proc/self/status").read_text()
        peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10)
    return peaks


def transfer_blocking(id):
    def there_and_back(source, copy):
        files = Sandbox.get(id).files
        files.upload(source, "/srv/tree")
        files.download("/srv/tree", copy)
        files.remove("/srv/tree", recursive=True)

    return transfer(there_and_back)


def transfer_asynchronous(id):
    async def there_and_back(source, copy):
        files = (await AsyncSandbox.get(id)).files
        await files.upload(source / "file", "/srv/tree/file")
        await files.download("/srv/tree/file", copy / "file")
        await files.remove("/srv/tree", recursive=True)

    return transfer(lambda *paths: asyncio.run(there_and_back(*paths)))


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
