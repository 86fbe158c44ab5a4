bulkhead-setup(8)

# NAME

bulkhead-setup - prepare a host for Bulkhead's daemons

# SYNOPSIS

*bulkhead-setup* _VERB_ [*--config* _FILE_] [*--state-dir* _DIR_] [*--runtime-dir* _DIR_]

# DESCRIPTION

These are the steps that Bulkhead's systemd units and *bulkhead up* run. Each
may be repeated, and may be killed at any point.

*configure*
	Check *bulkhead.conf*(5), and give each service its copy. Runs before each
	start and reload.

*engines*
	Copy the Firecracker that the settings name into _engines_ in the state directory,
	and choose the version for new sandboxes. Runs before vmd's start and reload.

*storage*, *release*
	*storage* makes the state directory and, unless that is on btrfs, mounts the
	sparse file _storage.img_ at _storage_. *release* unmounts it. They run when
	_bulkhead-storage.service_ starts and stops.

*seal*
	On a host with a TPM, make credd's master key and seal it with *systemd-creds*(1).
	Does nothing if credd has started before, other than before a restore, or if
	*secrets.tpm* is *off*. Runs after *storage*, under systemd only.

*database*
	Make the private PostgreSQL cluster if need be, and become its server, which
	listens only in _/run/bulkhead/db_. Does nothing if *database.url* is set.
	This is _bulkhead-database.service_.

*template*
	Have *bulkhead-image*(8) build the base template, load it into api, and make
	root's API key. This is _bulkhead-template.service_.

*suspend*
	Have api suspend every sandbox, unless _bulkhead.target_ is active or is being
	restarted. This runs when _bulkhead-suspend.service_ stops, which is before the
	daemons stop.

*halt*
	Kill every VM, without suspending its sandbox. This runs when
	_bulkhead-vms.service_ stops.

# FILES

_/etc/apt/apt.conf.d/02bulkhead-postgresql_
	Keeps apt from removing a PostgreSQL server as unneeded.

_/etc/credstore.encrypted/bulkhead-master-key_
	The sealed master key. Without it, or without the TPM, only a backup has the secrets.

_/var/lib/bulkhead/database_
	The private cluster.

_/var/lib/bulkhead/e2b.key_
	The user's key that *bulkhead env* prints for the E2B SDKs.

_/var/lib/bulkhead/root.key_
	The API key that *bulkhead*(1) uses for root.

_/var/lib/bulkhead/storage_
	Disks and snapshots.

# SECURITY

*database* runs as *bulkhead-db*. The other verbs run as root and then end. None
reads anything that a guest wrote.

# SEE ALSO

*bulkhead*(1), *bulkhead.conf*(5), *bulkhead-supervisor*(8)
