#!/usr/bin/python3
"""Times the rebuild of an unchanged template beside its first build. Run it as root."""

import hashlib
import sys

from harness import alternate, judge, median_ratio, running_stack, show
from rig.api import API
from rig.images import tar
from rig.templates import build, upload

ROUNDS = 3
CONTEXT = tar({"app.py": "print(42)\n"}, 0o644)
DIGEST = hashlib.sha256(CONTEXT).hexdigest()
DOCKERFILE = """FROM base
COPY app.py /srv/
RUN python3 -m compileall /srv
RUN echo 1 >/srv/version
"""


def main():
    def first(watch):
        clients.append(stack.client())  # a new project's cache is empty
        again(watch)

    def again(watch):
        """Like the CLI, it uploads the context only if the project does not have it."""
        client = clients[-1]
        with watch:
            if client.request("GET", f"{API}/uploads/{DIGEST}").status == 404:
                upload(client, CONTEXT)
            build(client, "app", DOCKERFILE, context=DIGEST).succeeded()

    with running_stack() as (stack, _):
        print(f"engine {stack.engine}, {ROUNDS} rounds")
        clients = []
        firsts, rebuilds = alternate(ROUNDS, first, again)

    show("first build", firsts)
    show("unchanged rebuild", rebuilds)
    return judge("median rebuild beside the first", median_ratio(rebuilds, firsts), at_most=0.1)


if __name__ == "__main__":
    sys.exit(not main())
