#!/usr/bin/python3
"""Times the rebuild of an unchanged template beside its first build. Run it as root."""

import sys

from harness import alternate, judge, median_ratio, running_stack, show
from rig.templates import build

ROUNDS = 3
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
        with watch:
            build(clients[-1], "app", DOCKERFILE, {"app.py": "print(42)\n"}).succeeded()

    with running_stack() as (stack, _):
        print(f"engine {stack.engine}, {ROUNDS} rounds")
        clients = []
        firsts, rebuilds = alternate(ROUNDS, first, again)

    show("first build", firsts)
    show("unchanged rebuild", rebuilds)
    return judge("median rebuild beside the first", median_ratio(rebuilds, firsts), at_most=0.1)


if __name__ == "__main__":
    sys.exit(not main())
