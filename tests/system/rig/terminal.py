"""A terminal for the CLI."""

import fcntl
import os
import pty
import select
import struct
import termios

from rig.waiting import SHORT


class Terminal:
    """The CLI on a terminal, at which the test sits."""

    def __init__(self, stack, *arguments, env=None, **options):
        self.master, self.slave = pty.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.resize(33, 111)
        self.process = stack.spawn(
            *arguments,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={"TERM": "xterm"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **options,
        )

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys, *, until):
        seen = b""
        os.write(self.master, keys)
        while until not in seen:
            assert select.select([self.master], [], [], SHORT)[0], seen
            seen += os.read(self.master, 4096)
        return seen

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
