bulkhead-api(8)

# NAME

bulkhead-api - serve Bulkhead's HTTP API

# SYNOPSIS

*bulkhead-api* [*--config* _FILE_] [*--state-dir* _DIR_] [*--runtime-dir* _DIR_]

# DESCRIPTION

*bulkhead-api* authenticates clients, keeps the wanted state of each sandbox in
PostgreSQL, and has the other daemons bring it about. It relays commands and
their output between clients and guests, acts on idle timeouts and lifetimes,
fills the warm pools, has templates built in sandboxes of its own, and serves
the E2B API on the same port as its own.

It inherits two sockets, from systemd or from *bulkhead up*: one for HTTP and
HTTPS (_bulkhead-http.socket_, 127.0.0.1:8470) and _/run/bulkhead/api.sock_, on which
root manages keys and the base template, sizes pools (*pool.set*), quarantines a
sandbox (*sandbox.quarantine*, *sandbox.release*), suspends all of them
(*host.suspend*) and reports a check (*host.report*). The API describes itself at
*/api/v1/openapi.json*, and the web console is at */console/*.

It does not start without its database, and reconnects if it loses it later or
the server becomes read-only.
Restarting it breaks clients' streams of output, starts every idle timeout
afresh, and replaces the members of pools. It finishes or undoes whatever
operation was cut short, and removes VMs and storage that the database does not
know.

On the same socket root lists every organisation's sandboxes and projects
(*sandbox.list*, *project.list*), borrows a key of any project for one command
(*project.enter*, *project.leave*), and removes a project (*project.remove*).

After a restore, root lists the keys that are held with *held.list*, and releases
them with *held.confirm*.

It charges each project for its storage, and pauses the sandboxes that write past
a share or a quota. Root sees the accounts with *storage.report*, and sets an
organisation's limits with *organisation.limit*. *engine.usage* counts the snapshots
of each version of Firecracker, and *host.record* records what root's commands
have done to the engine or the database.

In a cluster it also renews the host's lease, passes each request on to the host
that has its sandbox, and has movers of *bulkhead-volumed*(8) send snapshots,
templates, volumes and the audit record to the object store. Root then has
*node.list*, *node.drain*, *node.admit*, *node.recover* and *node.audit* too.

Each export and import has a mover as well. At most 128 run at once, and 96 for
one organisation. Another waits for 30 seconds, and is then refused with 429.

Journal entries about one sandbox carry its id in the field *BULKHEAD_SANDBOX*.

# PROCESSES

*bulkhead-api*
	The controller. It checks every credential, holds the database, and calls the
	other daemons.

*api-front*
	Reads clients' TLS and HTTP, and turns each request into a call of one of the
	controller's methods. If it ends, its connections close and another starts.

*api-peerfront*
	Does the same for the other hosts of a cluster, and forwards requests to them.

*api-guestworker*
	Talks to one sandbox's agent, and answers the requests for that sandbox's
	commands, files and ports. It may use 1 GiB of memory. It ends 5 seconds after
	its last job, unless it holds polled watchers of the E2B API. Four spare ones
	are forked in advance.

*api-forkserver*
	Forks one of those three kinds. Each is started before the database is opened.

*api-starter*, *api-resolver*
	With *database.url*, the starter forks a resolver for each name that is looked
	up. So a change to _/etc/resolv.conf_ or _/etc/hosts_ takes effect at once.

# SIGNALS

SIGHUP reloads the live settings of *bulkhead.conf*(5). SIGTERM ends the daemon
at once, as it has nothing to save. Sandboxes keep running either way.

# SECURITY

All of these run as *bulkhead-api* with no capability, and none can execute a
program. Fronts and workers cannot open a file or connect a socket, and have no
database and no channel to another daemon.

Whoever takes over the front can read and alter the requests that pass meanwhile,
and use the keys, tokens and unsealed secrets in them. They can have handshakes
signed for the listener's certificate, and lie about a client's address. They can
do nothing in a project without one of its credentials.

Whoever takes over the peer front has the same power over forwarded requests, and
can pose as this host to the others. Without a key, they can read the audit
chains, quarantine or release any sandbox, and drain a host.

Whoever takes over a worker has that one sandbox, and can misstate the details in
the audit records of its requests. They do not see the requests' keys or tokens.

The controller can open only its settings and the files that it takes to reach a
database, for reading. It parses its children's JSON and PostgreSQL's replies,
hashes and copies uploads and imports, and splits the logs of builds into lines.
It leaves the parsing of an imported file, and of the object store's replies, to a
mover of volumed's, and reads only that mover's bounded answers.

The starter may read any file that its user can, and reads only api's requests.
A resolver reads DNS replies, and can open only the host's files for names, and
libraries.

Whoever takes over the controller controls every sandbox and the database, sees the
keys that clients present, and can make network connections from the host. They
can read every snapshot, and have a jailed VMM restore memory and device state of
their own making. They cannot open another file of the host, choose what a VMM
executes or mounts, or gain a capability.

They can use any secret at its bound hosts, and see those that clients send
unsealed from then on. They can bind a secret of the E2B API that has not been used
yet to any host within the egress ceiling, and so learn it. They cannot
read any other stored secret or send it beyond its bindings. The listener's TLS
key stays in credd.

In a cluster they can do all of that on every host, and read and delete what is in
the object store. The store's credentials and the host's TLS key stay in credd.

# SEE ALSO

*bulkhead*(1), *bulkhead.conf*(5), *bulkhead-credd*(8), *bulkhead-gatewayd*(8),
*bulkhead-netd*(8), *bulkhead-vmd*(8), *bulkhead-volumed*(8)
