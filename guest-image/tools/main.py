"""What api runs in a sandbox of its own, to read and write what the host must not.

The request is a JSON object. The first line of standard output is the result, or {"error", "code"}.
Standard error is the build's log.
"""

import importlib
import json

from system import Failure, Json, answer

JOBS = {
    "changes": "changes",
    "check": "sources",
    "plan": "planner",
    "step": "steps",
    "volume": "volumes",
}


def main(text: str) -> None:
    request: Json = json.loads(text)
    try:
        importlib.import_module(JOBS[request["job"]]).work(request)
    except Failure as failure:
        answer({"error": str(failure), "code": failure.code})
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        answer({"error": f"{where}{error.strerror or error}", "code": "failed"})
