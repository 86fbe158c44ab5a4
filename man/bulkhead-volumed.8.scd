bulkhead-volumed(8)

# NAME

bulkhead-volumed - keep the disks and snapshots of sandboxes

# SYNOPSIS

*bulkhead-volumed* [*--config* _FILE_] [*--state-dir* _DIR_] [*--runtime-dir* _DIR_]

# DESCRIPTION

*bulkhead-volumed* owns the btrfs tree _/var/lib/bulkhead/storage_. Each
template, base, snapshot and sandbox is a subvolume there, with a disk image of
fixed size. A sandbox starts as a copy-on-write snapshot. A _disk_ is a
subvolume with one file: a user's volume or a copy of one, a step of a build, or
an upload.

It inherits _/run/bulkhead/volumed.sock_, on which api may create and delete
each of the five, and root may call *status*. api also has these methods:

*storage.check*, *storage.list*
	Check for free space, and list the subvolumes of one kind.

*storage.measure*
	Count the blocks that each subvolume adds to the older ones.

*snapshot.verify*
	Compare a snapshot with the seal that its creation gave, and read its memory
	so that btrfs tests the checksums. Blocks that were read within a day are left out.

*snapshot.open*
	Open a snapshot's files for reading, for an export.

*sandbox.blank*, *sandbox.clear*
	Make empty files and open them for writing, for an import; and blank a
	sandbox's memory and device state.

*sandbox.trim*
	Drop the dump of memory that an unfinished save has left. Only a Firecracker
	that an earlier release started writes one.

*replica.open*, *replica.stage*, *replica.commit*
	In a cluster: open the files of a snapshot, a template or a layer for the
	object store; make files for one that comes from there; and seal those.

*disk.seal*
	Flush a disk, and make it read-only.

*disk.revert*
	Give a writable disk the contents of another in one step, for a rollback.

*sandbox.names*
	Open a sandbox's table of stand-in addresses.

*mover.start*
	Start a mover, which answers api on the socket that comes with the call.

# PROCESSES

*volumed-mover*
	Does one job and ends: an export, an import, sending or fetching one snapshot,
	template or disk, copying audit records, or deleting a list of objects. It
	reads and writes the exported file's format, speaks TLS and HTTP to the object
	store, and compresses and encrypts the objects. api takes it through the job
	step by step, and gives it the open files, the connected sockets, the keys and
	a signature for each request. volumed kills it when api closes its socket.

*volumed-spawner*
	Forks the movers. It is started before the storage is opened.

# FILES

_/var/lib/bulkhead/storage/KIND/ID_
	The subvolumes. _KIND_ is *templates*, *bases*, *snapshots*, *disks* or
	*sandboxes*. Only the last, and disks that are not sealed, are writable.

_/var/lib/bulkhead/storage/owner_
	The id of the database that the storage belongs to. volumed lists nothing for
	another, so that one does not take the contents for garbage. Removing this
	file gives up whatever the present database does not know.

# SIGNALS

SIGHUP reloads the live settings of *bulkhead.conf*(5). SIGTERM ends the daemon
at once, as it has nothing to save, and the jobs of its movers fail. Sandboxes
keep running either way.

# SECURITY

It runs as *bulkhead-volumed* with no capability and no network. It takes ids
and descriptors, never paths. It copies, compares and hashes disks, memory and
device state, but does not mount or parse them. It can open nothing but its
settings and its tree.

Whoever takes it over can read, alter and delete every disk and snapshot, and so
control the guests that start later and give their VMMs a hostile snapshot. They
cannot put a file of the host into a jail, since the launcher follows no link in
the tree.

A mover reads imported files and the object store's replies. It cannot open a
file or a socket, start a program or signal a process. It has no database and no
credential of the store, and it can call nothing: it only answers api, which
checks each answer. volumed reads nothing from it.

Whoever takes a mover over has that job. They can read its files, or fill those
of an import or a fetch with anything, past the project's quota too, until the
job ends. An import or an export ends when its client leaves, or when the mover
stalls for an hour. api then refuses an import whose files are larger than its
description says, or take more room than was uploaded.

api hashes an upload itself, and keeps its memory and device state only if credd
vouches for that hash. So a file that was made to take a mover over loses both.
A fetch has no such check: a jailed VMM restores whatever its mover wrote.

A mover that sends to the store can store wrong chunks, which later snapshots of
the same project may share. Those of the template *base* are shared by all
projects.

A mover that fetches gets the keys of the copy's chunks, and those of the
template and the layer that the copy is built on. One that sends a snapshot gets
the keys and the files of its parent: an earlier snapshot that the sandbox comes
from, or its template. In both cases that includes *base*. A
fetched chunk is checked against its key, not against a digest of its contents.
So whoever takes over one such mover, and can also write to the bucket or forge
the store's replies, can replace those chunks and their manifests. Through
*base*, that reaches the sandboxes of every project on each host that fetches it
afterwards.

# SEE ALSO

*bulkhead*(1), *bulkhead.conf*(5), *bulkhead-api*(8), *bulkhead-setup*(8),
*bulkhead-vmd*(8)
