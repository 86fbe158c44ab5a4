"""Damages a directory on a sandbox's own disk."""

# The first entry gets an inode that does not exist, and rewriting the block mends its checksum.
# Freezing empties the journal, whose replay would otherwise undo this.
HIDE = r"""mkdir /srv/d && touch /srv/d/first && echo text >/srv/d/hidden
fsfreeze -f / && fsfreeze -u /
printf '%s\n' 'zap_block -f /srv/d -o 27 -l 1 -p 127 0' 'ln /srv/d/hidden /srv/d/x' \
    'unlink /srv/d/x' | /sbin/debugfs -nwf- /dev/vda
sync"""


def hide_file(sandbox):
    """/srv/d/hidden then opens by name, but its directory does not list it."""
    sandbox.sh(HIDE, user="root")
