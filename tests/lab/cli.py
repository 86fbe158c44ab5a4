"""Runs commands as root on a disposable Debian host that has systemd and no network.

A command starts in /root, with no input. Its output and status pass through; the status is 124
after a timeout, and 125 if the lab itself failed. The cache is $BULKHEAD_LAB_CACHE_DIR, or
/var/cache/bulkhead-lab.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath

import machines
import supervisor
from host import Host, LabError, started
from transfer import Copy

TIMED_OUT = 124
LAB_FAILED = 125
KINDS = {
    "vm": "an emulated machine with its own kernel and a working /dev/kvm",
    "container": "systemd-nspawn on this kernel, with btrfs at /var/lib/bulkhead",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/lab/run", description=__doc__)
    parser.set_defaults(timeout=0, keep=None, memory="8G", cpus=1)
    verbs = parser.add_subparsers(dest="verb", required=True)

    def verb(name: str, text: str) -> argparse.ArgumentParser:
        takes_command = name in (*KINDS, "exec")
        epilog = "The command comes last, after --." if takes_command else None
        sub = verbs.add_parser(name, help=text, description=text, epilog=epilog)
        if name not in KINDS:
            sub.add_argument("directory", type=Path, metavar="DIR")
        if takes_command:
            sub.add_argument("--timeout", type=int, metavar="SECONDS", help="for the command")
        return sub

    for kind, text in KINDS.items():
        option = verb(kind, text).add_argument
        option("--copy", action="append", default=[], metavar="HOST_PATH:GUEST_PATH")
        option("--release", default="", help="bookworm or trixie; by default this machine's")
        option("--with", action="append", default=[], dest="packages", metavar="PKG,...")
        option("--keep", type=Path, metavar="DIR", help="leave the host up, in this new directory")
        if kind == "vm":
            option("--memory", default="8G", metavar="SIZE", help="default: %(default)s")
            option("--cpus", type=int, default=1, metavar="N", help="default: %(default)s")
    verb("exec", "run a command on a kept host")
    put = verb("put", "copy a file or a directory to a kept host")
    put.add_argument("source", metavar="HOST_PATH")
    put.add_argument("destination", metavar="GUEST_PATH")
    verb("cut", "cut the power of a kept VM, and boot it again")
    verb("reboot", "shut a kept VM down in order, and boot it again")
    verb("stop", "throw a kept host away, and its directory")
    return parser


def make_copy(source: str, destination: str) -> Copy:
    if not source or not destination.startswith("/"):
        raise LabError("a copy needs a HOST_PATH and an absolute GUEST_PATH")
    if not os.path.exists(source):
        raise LabError(f"cannot copy {source}: it does not exist")
    return Copy(Path(source).resolve(), PurePosixPath(destination))


def build_image(release: str, package_lists: list[str]) -> Path:
    packages = [name for names in package_lists for name in names.split(",")]
    command = ["setpriv", "--pdeathsig=TERM", str(machines.LAB / "build-host"), release, *packages]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as build:
        try:
            path, _ = build.communicate()
        finally:
            build.terminate()
    if build.returncode:
        raise LabError
    return Path(path.rstrip("\n"))


def run_command(host: Host, command: list[str], timeout: int | None) -> int:
    def expire(*_: object) -> None:
        print(f"lab: the command did not end within {timeout} s", file=sys.stderr)
        sys.exit(TIMED_OUT)

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(timeout or 0)
    try:
        return host.run(command)
    finally:
        signal.alarm(0)


def boot(options: argparse.Namespace, command: list[str]) -> int:
    copies = [make_copy(*text.rpartition(":")[::2]) for text in options.copy]
    for copy in copies:
        if options.verb == "vm" and copy.destination.parts[1:2] in [("run",), ("dev",)]:
            raise LabError(f"the boot would hide {copy.destination}; copy to another place")
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        raise LabError(f"{options.keep} is not empty; stop its host, or name a new directory")
    image = build_image(options.release, options.packages)
    if options.keep:
        directory = options.keep.resolve()
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o700)
    else:
        directory = Path(tempfile.mkdtemp(prefix="run.", dir=image.parent))
    settings = machines.Settings(options.verb, image, copies, options.memory, options.cpus)
    with started(directory, settings, keep=bool(options.keep)) as host:
        return run_command(host, command, options.timeout) if command else 0


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = make_parser()
    options, command = parser.parse_args(arguments[:split]), arguments[split + 1 :]
    if not command and options.verb not in ("put", "cut", "reboot", "stop") and not options.keep:
        parser.error("give a command after --")
    if os.geteuid() != 0:
        raise LabError("the lab needs root; run this with sudo")
    for number in supervisor.SIGNALS:
        signal.signal(number, supervisor.leave)

    if options.verb in KINDS:
        return boot(options, command)
    host = Host(options.directory)
    if options.verb == "exec":
        return run_command(host, command, options.timeout)
    if options.verb == "put":
        host.put(make_copy(options.source, options.destination))
    elif options.verb in ("cut", "reboot"):
        host.boot_again(cut_power=options.verb == "cut")
    else:
        host.stop()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (LabError, OSError) as error:
        if error.args:
            print(f"lab: {error}", file=sys.stderr)
        sys.exit(LAB_FAILED)
