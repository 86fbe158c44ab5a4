bulkhead-credd(8)

# NAME

bulkhead-credd - keep Bulkhead's secrets and keys, and use them for others

# SYNOPSIS

*bulkhead-credd* [*--config* _FILE_] [*--state-dir* _DIR_] [*--runtime-dir* _DIR_]

# DESCRIPTION

*bulkhead-credd* stores secrets, adds them to the requests that they are bound
to, and records each use. It is also the CA that guests trust, and signs for the
API's TLS. It has three kinds of process:

*bulkhead-credd*
	The parent, which holds the store and decides whether each request gets a secret.

*credd-injector*
	A worker for all of one sandbox's connections to a host that a secret is bound
	to, on any port. It verifies the server, and adds the header where the binding
	applies. It masks the host's secrets in every response, which it first
	uncompresses if it is in gzip, deflate, zstd or br. Workers of this name also
	log in for one connection by SSH or to PostgreSQL, and mint or revoke one token
	or read one value from Vault. Others make one exchange with an OpenID provider, or
	verify one of its tokens, or send one batch of records to a sink.

*credd-nursery*
	Forks the workers. It is itself forked before any key is read.

It inherits _/run/bulkhead/credd.sock_, on which api sets secrets and registers
sandboxes, and root rotates keys, imports a certificate and verifies the record.
With *selftest.trust*, root names the certificate of _selftest.bulkhead.invalid_.
No method returns a secret's value or a private key. The one exception is
*store.export*, which gives root the store for a backup, encrypted under a key that
root chooses.

At its first start after a restore, credd compares the restored store with the one
that was in use before. It deletes the secrets that had been removed since the
backup, and updates those that had changed. If the earlier store is missing or may
be out of date, every secret is held, and so cannot be used. Root lists, removes and
releases held secrets with
*held.list*, *held.remove* and *held.confirm*. In a cluster, api calls *held.all*
to hold every secret once root has run *bulkhead held all*.

With *courier.open*, api gives it a channel on which to ask for connections to
token endpoints and Vault, and for its turn to mint in a cluster. *secret.test*
tries a secret without a sandbox. *issuer.describe* yields the public keys of
sandboxes' identity tokens, which root replaces with *issuer.rotate*.

With *oidc.begin*, *oidc.finish* and *oidc.renew*, api has it log a person in, and with
*oidc.verify* check a CI job's token. api gets refresh tokens only encrypted. On the channel
from *courier.open*, credd also asks api about each use that a binding wants approved.

With *secret.owned*, api lists the secrets that users have set, to offboard one or to remove a project.

With *audit.append*, api adds records of what its clients have done. They are
marked as api's, and cannot pass for credd's own.

With *evidence.begin*, *evidence.read*, *evidence.text* and *evidence.sign*, api has
it write and sign a sandbox's evidence. credd reads the records from its own chain.
*evidence.keys* yields the public keys, to which root adds one with *evidence.rotate*.

With *sink.set*, *sink.delete* and *sink.list*, api manages sinks' addresses and tokens.
With *sink.send*, it has a worker send records to one of them.

With *secret.copy*, api gives a fork copies of the secrets in its parent sandbox's
scope. The copies follow later changes to the parent's secrets.

With *snapshot.sign* and *snapshot.verify*, api gets and checks the MAC by which
this installation recognises its own exported snapshots. credd sees only the
file's digest.

In a cluster, the credds share secrets and roots as ciphertext, which api carries
through the database (*cluster.found*, *cluster.enter*, *replica.outbox*,
*replica.apply*). api gets the host's certificate (*node.certificate*), the
signature of one request to the object store (*s3.sign*), and the keys of single
objects (*chunk.keys*, *manifest.key*). It passes the signatures and the keys on to
volumed's movers. With *cluster.reload*, root tells credd to
read the key and credentials that *bulkhead node join* has written for it.

api carries the audit record to the object store and back in encrypted pieces
(*audit.export*, *audit.import*), which only the cluster's credds can open.

With *s3.role*, api passes it a socket that is connected to the token service
(*s3.renew*). A worker verifies that server, and trades the web identity token for
temporary credentials, which credd keeps only in memory.

With *egress.proxy_credentials_file*, gatewayd's parent passes it each socket to the
upstream proxy (*proxy.tunnel*). One worker sends CONNECT with the password, and
reads the proxy's answer. The start of that worker is recorded as *proxy.login*.

# FILES

_/var/lib/bulkhead/credd/store_
	The secrets, keys and minted tokens, encrypted.

_/var/lib/bulkhead/credd/master.key_
	The key to the store, unless the unit has the credential *master-key*. Both the
	file and the credential hold keys of 64 hexadecimal digits, one per line. credd
	opens the store with any of them, and encrypts it under the first. On a host
	with a TPM, *bulkhead-setup*(8) makes the credential.

_/var/lib/bulkhead/credd/audit/_
	The audit chain. It has a line for each use, refusal and change of a secret, for
	each value that a worker gets only in order to mask it, for each action, and for
	the facts that evidence needs, such as the gateway's decisions.

_/var/lib/bulkhead/credd/audit-copies/_
	The records that *bulkhead node audit* has fetched. Nothing deletes them.

_/var/lib/bulkhead/credd/web-identity/token_
	The token for *s3.role*, which is read at each renewal.

_/var/lib/bulkhead/credd/allowances_
	How many records each sandbox, project and organisation has made lately.

_/var/lib/bulkhead/credd/rates_
	How often each secret and each sandbox has used a secret in the last minute.

_/var/lib/bulkhead/credd/restored/_
	The earlier store and its master key, if any, from a restore until credd next
	starts.

# SIGNALS

SIGHUP reloads the live settings of *bulkhead.conf*(5). SIGTERM ends the daemon
at once; whatever it has acknowledged is on the disk. Requests that need it fail
until it is back.

# SECURITY

All of it runs as *bulkhead-credd* with no capability, and cannot open a network
socket. It does not start if the master key does not open the store.

A worker reads a server's TLS, HTTP, WebSocket frames and compressed data, and
requests that the gateway has rewritten. It cannot open a socket or a file,
signal or trace. Its decompressors share 128 MiB, and go only as fast as the
guest reads. Whoever takes one over gets its sandbox's secrets that are bound to
that host or to another host at the same address, and no others. A worker is sent a
secret only after that has been recorded.

A worker that logs in reads the guest's and the server's SSH or PostgreSQL. One
that mints reads a token endpoint's answer. Each has the same confinement, is sent
one secret, and verifies the server before it uses that.

Masking finds a secret as it is, in hexadecimal and in base64, with any JSON,
percent or HTML escapes. It cannot find one that the server has transformed in
another way.

The parent reads only messages. Whoever takes it over has every secret, both
CAs and the key of identity tokens, and can vouch for any exported snapshot or evidence. In a cluster, that includes every
host's secrets, the cluster's key and the object store's credentials.

A secret that is made through the E2B API has no binding until the API key that
stored it first uses it in a header rule. credd trusts api to say which key is
calling. Once a secret has bindings, no rule can send it outside their hosts,
methods, paths and header.

# SEE ALSO

*bulkhead*(1), *bulkhead.conf*(5), *bulkhead-gatewayd*(8), *systemd-creds*(1)
