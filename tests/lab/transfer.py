"""Copies into a lab host. tar carries them, since it keeps holes and hard links."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

# Arguments: the archive, the destination, and the member's name unless a directory is copied.
UNPACK = """
set -e
unpack() { tar -x -p -b 2048 --no-same-owner --keep-directory-symlink -f "$1" -C "$2"; }
if [ -b "$1" ]; then blockdev --flushbufs "$1"; fi
if [ -z "$3" ]; then
    mkdir -p "$2"
    unpack "$1" "$2"
else
    mkdir -p "${2%/*}/"
    staging=$(mktemp -d "$2.XXXXXX")
    trap 'rm -rf "$staging"' EXIT
    unpack "$1" "$staging"
    mv -T "$staging/$3" "$2"
fi
"""


class Copy(NamedTuple):
    """As with `cp -aT`: the destination is the copy's own name, and directories merge."""

    source: Path
    destination: PurePosixPath

    def pack_command(self) -> list[str]:
        """Writes the archive to standard output."""
        what = [str(self.source), "."]
        if not self.source.is_dir():
            what = [str(self.source.parent), f"./{self.source.name}"]
        return ["tar", "-c", "-b", "2048", "--sparse", "-f", "-", "-C", *what]

    def unpack_command(self, archive: str) -> list[str]:
        """Runs within the lab host's root."""
        member = "" if self.source.is_dir() else self.source.name
        return ["sh", "-c", UNPACK, "unpack", archive, str(self.destination), member]
