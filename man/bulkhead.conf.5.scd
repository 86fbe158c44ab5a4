bulkhead.conf(5)

# NAME

bulkhead.conf - Bulkhead's settings

# SYNOPSIS

_/etc/bulkhead/bulkhead.conf_

# DESCRIPTION

Each line is _KEY_ *=* _VALUE_. A value may be quoted with *"* or *'*. A *#*
starts a comment at the beginning of a line or after a space. An unknown key or
a bad value is an error that names the line. The file is optional. An
installation in another state directory reads _bulkhead.conf_ in that directory.

Only root needs to read the file. Each service gets a copy in
_/run/bulkhead/services_, and only api's copy has the value of *database.url*.

A size is a number with a unit, such as *512M* or *2G*; units are powers of 1024.
A time is a number with *ms*, *s*, *m*, *h* or *d*. A ratio is a number
such as *4* or *1.5*.

*systemctl reload bulkhead.target* applies the settings marked _live_.
*systemctl restart bulkhead.target* applies the others and leaves sandboxes
running. Stop the target before changing *storage.size*, *vm.cgroup*,
*vm.engine*, *vm.uid_base* or *confinement.waive*.

# SETTINGS

*api.listen* = _HOST_:_PORT_
	The API's address under *bulkhead up*. The default is *cluster.address*, or
	else 127.0.0.1:8470. Under systemd it is refused: set *ListenStream=* in _bulkhead-http.socket_.

*api.names* = _LIST_ (live)
	The host names and addresses by which other machines reach the API. They go
	into the certificate that credd makes, beside this host's own name and
	loopback.

*api.plain_http* = *local* | *anywhere* (live)
	Who may use the API without TLS, which the same port always offers. The
	default, *local*, is this host alone. *anywhere* is for a proxy on another
	machine that adds TLS.

*audit.days* = _N_ (live)
	For how many days the records of actions, egress and secrets, and lifecycle
	events, are kept. The default is 30.

*audit.journal* = *records* | *heads* (live)
	What goes to the journal under systemd: every record and the chain's heads,
	which is the default, or only the heads.

*audit.records* = _N_ (live)
	How many records of each kind (actions, egress and secrets) a project may make
	in *audit.days* before it is slowed down. One key or sandbox may make half as
	many, and an organisation four times as many. No record is dropped to make
	room. The default, 0, means 5242 for each GiB of the state directory's disk, up
	to 10000000. That is reduced when less than a tenth of the disk is free.

*cluster.address* = _HOST_:_PORT_
	Where the other hosts of a cluster reach this one's API. Setting it makes the
	host part of a cluster, which also requires *database.url*, *s3.url* and
	*bulkhead node join*.

*cluster.lease* = _DURATION_
	How long a host that cannot reach the database goes on running its sandboxes.
	Then it pauses them, and five seconds later other hosts may take over. It must
	be at least 5s, and the same on every host. The default is 60s.

*cluster.node* = _NAME_
	This host's name in the cluster. The default is its hostname.

*confinement.waive* = _LIST_
	Parts of the confinement to do without, on a host that cannot provide them:
	*cgroups* (limits on each VM's CPU, memory and threads) and *landlock*
	(limits on the files that each process opens). Otherwise such a host does
	not start the daemons. The default is empty.

*database.url* = _URL_
	An external PostgreSQL database, as a libpq URL or connection string. By
	default Bulkhead runs a private cluster in _/var/lib/bulkhead/database_.

	It may list several servers. *target_session_attrs* defaults to *read-write*,
	so api uses the one that takes writes, and follows a switchover. It may name
	PgBouncer, in session or transaction mode.

	Over TCP, *sslmode* defaults to *verify-full*, and *sslrootcert* then to the
	system's roots. *sslrootcert*, *sslcert*, *sslkey*, *sslcrl* and *passfile* take
	absolute paths of files that only root needs to read; api gets copies at each
	start and reload. *sslcrldir* is refused.

*egress.ca_file* = _PATH_
	A PEM file of roots that are trusted upstream, beside the system's.

*egress.connection_rate* = _N_
	The most connections that a sandbox may open in a second, which bounds its
	TLS handshakes too. Further ones wait. The default is 500.

*egress.internal* = _LIST_
	Internal addresses and networks that a sandbox may reach if its policy allows
	it, with or without a port, such as *10.1.2.0/24:5432*. Loopback, link-local,
	private and this host's own addresses are otherwise refused. The guests' stand-in
	addresses, 28.198.0.0/15, are refused even if they are listed.

*egress.policy_file* = _PATH_
	A JSON file with the *ceiling* that no sandbox exceeds and with named
	*profiles*. See *bulkhead-gatewayd*(8).

*egress.proxy* = *http://*_HOST_:_PORT_
	An HTTP proxy through which every connection leaves, by CONNECT.

*egress.proxy_credentials_file* = _PATH_
	A file with one line, _USER_:_PASSWORD_, for a proxy that wants Basic
	authentication. Other users must not be able to open it. Only credd gets a copy,
	so no new connection leaves while credd is down.

*egress.proxy_target* = *address* | *name*
	What the gateway names in its CONNECT to *egress.proxy*. With *address*, the
	default, the gateway
	resolves a name and checks the result. With *name* the proxy resolves it, and
	must itself refuse internal addresses.

*egress.resolver* = _ADDRESS_:_PORT_
	The DNS server for allowed names. The default is to follow _/etc/hosts_ and
	_/etc/resolv.conf_.

*limits.cpu_overcommit* = _RATIO_ (live)
	How many virtual CPUs sandboxes may be given for each of the host's. The
	default is 32.

*limits.disk_overcommit* = _RATIO_ (live)
	Sandboxes' disks are sparse, so their sizes may add up to this many times the
	size of the storage. The default is 32.

*limits.memory* = _SIZE_ (live)
	The most memory that all sandboxes together may be given. The default, 0,
	leaves that to *limits.memory_overcommit*.

*limits.memory_overcommit* = _RATIO_ (live)
	Sandboxes together may be given 90% of the host's memory times this ratio. The
	default is 1. With a higher ratio, the host runs out of memory if every sandbox
	uses all of its own.

*limits.queue* = _N_ (live)
	How many creates and resumes may wait for room, up to 4096. The default is 256.

*limits.queue_timeout* = _TIME_ (live)
	How long a create or a resume waits for room, up to 100s. The default is 30s.

*limits.sandboxes* = _N_ (live)
	The most sandboxes on this host. Suspended and failed ones count towards
	neither this nor the limits on CPUs, disk and memory. The default is 1000.

*limits.snapshots* = _N_ (live)
	The most snapshots that each project may have. Those that a suspend or a fork
	makes for itself do not count. The default is 1000.

*log.level* = *error* | *warning* | *info* | *debug* (live)
	The default is *info*.

*oidc.issuer* = _URL_
	The OpenID Connect provider at which people log in. Without it, only *bulkhead login*
	is missing.

*oidc.client_id* = _ID_
	Bulkhead's client at the provider.

*oidc.client_secret_file* = _FILE_
	The client's secret, if it has one. Other users must not be able to open the file.
	Only credd gets a copy.

*oidc.organisation* = _NAME_
	The organisation that people log in to. The default is *default*.

*oidc.groups_claim* = _NAME_ (live)
	The claim with a person's groups. The default is *groups*.

*oidc.name_claim* = _NAME_ (live)
	The claim with the user's name. The default is the first of *email*, *preferred_username*
	and *sub*. Name only a claim that people cannot choose for themselves.

*oidc.scopes* = _WORDS_ (live)
	The scopes to ask for, separated by spaces. The default is *openid*, with those of *email*,
	*profile*, *groups* and *offline_access* that the provider offers.

*oidc.renew_within* = _TIME_ (live)
	How long a login lasts without a renewal. It is renewed after a third of that time.
	The default is 15m.

*oidc.session* = _TIME_ (live)
	How long a login lasts at most. The default is 12h.

*pool.base* = _N_ (live)
	How many sandboxes of the template *base* and the default size are kept ready,
	up to 1000. If you set that pool's size with *bulkhead pool set*, that size
	applies instead. The default is 2.

*s3.ca_file* = _PATH_
	More roots to trust for the object store and its token service, in PEM.
	volumed and credd each get a copy, _s3-roots.pem_, and read it when they start.

*s3.keep_deleted* = _DURATION_ (live)
	How long an object stays in the object store once nothing needs it. This is
	also the age of the oldest database backup that can be restored. Use the same
	value on every host. The default is 2d.

*s3.region* = _NAME_
	The region for which requests are signed. The default is us-east-1.

*s3.role* = _ARN_
	A role whose temporary credentials are used for the object store, in place of
	any from *bulkhead node join*. credd gets them by web identity, with the token
	in _STATE/credd/web-identity/token_. It requires *s3.sts_url*.

*s3.sts_url* = _URL_
	The token service for *s3.role*, as in https://sts.eu-west-1.amazonaws.com.

*s3.url* = _URL_
	Where a cluster keeps snapshots and templates: the store's address, the bucket,
	and an optional prefix, as in https://s3.example/bucket/prefix. If the store
	does not answer, or says that it is busy, a request is retried for ten seconds.

*sandbox.cpus* = _N_ (live)
	A sandbox's default number of virtual CPUs, up to 32. The default is 1.

*sandbox.disk* = _SIZE_ (live)
	A sandbox's default disk size, at least 2G. The default is 8G.

*sandbox.idle_timeout* = _TIME_ (live)
	A new sandbox's default idle timeout, up to 365d, or 0 for
	never. The default is 6h.

*sandbox.memory* = _SIZE_ (live)
	A sandbox's default memory size, from 128M to 256G. The default is 512M.

*sandbox.unusable_memory* = *keep* | *boot* (live)
	What a resume does if this host cannot restore the sandbox's memory, as after
	a change of engine. With *keep*, the default, it fails and says why. With
	*boot* the sandbox is booted from its disk, and its reason says why.

*secrets.issuer* = _URL_ (live)
	The issuer that sandboxes' identity tokens name. Clouds fetch
	_/.well-known/openid-configuration_ below it, so it must lead to the API. The
	default is *https://* and the first of *api.names*, or else the host's name.

*secrets.plain_values* = *allow* | *forbid* (live)
	Whether a secret's value may reach the API without being sealed to credd's
	key. The default is *allow*.

*secrets.sandbox_rate* = _N_ (live)
	The most requests with a credential that one sandbox may make in a minute,
	or 0 for no limit. The default is 12000.

*secrets.tpm* = *auto* | *off*
	Whether the first start under systemd seals credd's master key to the host's
	TPM, if there is one. A later change has no effect. The default is *auto*.

*storage.reserve* = _SIZE_ (live)
	How much of the storage is kept free, in addition to the space that a shutdown
	needs to suspend every sandbox. Projects may not store anything in it, and guests
	that keep writing are paused. The default is 1G.

*storage.share* = _RATIO_ (live)
	An organisation may take this fraction of the storage that other organisations
	are not using. A project without a quota may likewise take this fraction of what
	the other projects leave of its organisation's share. The range is 0.01 to 1, and
	1 lets a single project take everything. The default is 0.8.

*storage.size* = _SIZE_
	The size of the sparse file that holds btrfs, where the state directory is on
	another file system. It can grow but not shrink. The default, 0, takes nine
	tenths of the free space at the first start.

*templates.cache_days* = _N_ (live)
	How long a build's step or upload is kept after its last use, unless a template
	needs it. The default is 14.

*templates.ready_timeout* = _TIME_ (live)
	How long a template's readiness check may go on failing. The default is 5m.

*templates.start_wait* = _TIME_ (live)
	How long a build watches a start command that has no readiness check. If the
	command fails in that time, so does the build. The default is 10s.

*templates.registry* = _HOST_[:_PORT_][/_PATH_] (live)
	Where an image that names no registry is pulled from, such as a mirror. By
	default that is the registry that Docker would use.

*vm.cgroup* = _PATH_
	An empty cgroup v2 with the cpu, memory and pids controllers, below which
	each VM gets its own. By default it is that of _bulkhead-vms.service_, or one
	that *bulkhead up* makes.

*vm.disk_iops* = _N_
	Disk operations a second for each VM, or 0 for no limit. The default is
	20000.

*vm.disk_rate* = _SIZE_
	Bytes a second to and from each VM's disk, or 0 for no limit. The default is
	500M. With Firecracker, this and *vm.disk_iops* also apply to each volume separately.

*vm.engine* = *auto* | *firecracker* | *qemu* | *qemu-kvm* | *qemu-tcg*
	Under systemd, *auto* (the default) means *firecracker* and *qemu* means
	*qemu-kvm*. Under *bulkhead up*, *auto* means *qemu-kvm* if Firecracker is
	not installed, and both fail unless a guest boots under KVM. Only *qemu-tcg*
	emulates, which is for development and is no security boundary. With it,
	*bulkhead up* also waives *cgroups* on a host that lacks them.

*vm.firecracker* = _PROGRAM_
	The Firecracker that new sandboxes get, 1.16 or later, as a path or a name on
	PATH. It is copied to _engines_ in the state directory at each start and reload.
	With the default, *firecracker*, that program is copied if it exists, and new
	sandboxes get the newest version in _engines_. See *engine install* in
	*bulkhead*(1).

*vm.network_rate* = _SIZE_
	Bytes a second that a VM may send, or 0 for no limit. The default is 1G.
	With Firecracker, it also limits what each of the VM's interfaces receives.

*vm.qemu* = _PROGRAM_
	QEMU, as a path or a name on PATH. It must have mode 0755 and, under systemd, be
	outside _/home_, _/root_, _/tmp_ and _/var/tmp_. The default is
	*qemu-system-x86_64*.

*vm.uid_base* = _N_
	A VMM's uid and gid are this number plus its pid, so the 4194304 ids from here
	on must be unused. The number itself is the group that owns the taps. The default is
	1879048192.

# SEE ALSO

*bulkhead*(1), *bulkhead-setup*(8), *bulkhead-vmd*(8)
