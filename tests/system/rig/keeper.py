"""Usage: keeper.py CLEANUP-COMMAND...

Runs the commands that it is sent, and adopts whatever they leave behind. A stack's processes are
therefore exactly this one's descendants, whatever Bulkhead's own records say. When its input ends,
even because the tests were killed, it runs the cleanup command.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys

PR_SET_CHILD_SUBREAPER = 36


def run(command, timeout):
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired as expired:
        return [None, "", f"no end after {timeout} s: {expired.stderr}"]
    return [result.returncode, result.stdout.decode(), result.stderr.decode(errors="replace")]


def serve():
    try:
        print(os.getpid(), flush=True)
        for line in sys.stdin:
            print(json.dumps(run(*json.loads(line))), flush=True)
    finally:
        run(sys.argv[1:], None)


def reap():
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0:
        sys.exit("keeper: cannot become a subreaper")
    # Apart, because waiting for any child would take the commands' statuses too.
    if os.fork():
        reap()
    else:
        serve()
