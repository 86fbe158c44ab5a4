bulkhead-volumed(8)

# NAME

bulkhead-volumed - keep the disks and snapshots of sandboxes

# SYNOPSIS

*bulkhead-volumed* [*--config* _FILE_] [*--state-dir* _DIR_] [*--runtime-dir* _DIR_]

# DESCRIPTION

*bulkhead-volumed* owns the btrfs tree _/var/lib/bulkhead/storage_. Each
template, base snapshot and sandbox is a subvolume there, with a disk image of
fixed size. A sandbox starts as a copy-on-write snapshot.

It inherits _/run/bulkhead/volumed.sock_, on which api may create and delete
each of the three, and root may call *status*.

# SIGNALS

SIGHUP reloads the live settings of *bulkhead.conf*(5). SIGTERM ends the daemon
at once, as it has nothing to save. Sandboxes keep running either way.

# SECURITY

It runs as *bulkhead-volumed* with no capability and no network. It takes ids
and descriptors, never paths. It does not mount or parse a disk image, and it
can open nothing but its settings and its tree.

Whoever takes it over can read, alter and delete every disk and snapshot, and so
control the guests that start later and give their VMMs a hostile snapshot. They
cannot put a file of the host into a jail, since the launcher follows no link in
the tree.

# SEE ALSO

*bulkhead*(1), *bulkhead.conf*(5), *bulkhead-setup*(8), *bulkhead-vmd*(8)
