bulkhead-gatewayd(8)

# NAME

bulkhead-gatewayd - answer sandboxes' DNS, and enforce their egress policies

# SYNOPSIS

*bulkhead-gatewayd* [*--config* _FILE_] [*--state-dir* _DIR_] [*--runtime-dir* _DIR_]

# DESCRIPTION

Everything that a guest sends arrives at *bulkhead-gatewayd*, which checks the
sandbox's policy and opens a new connection on the guest's behalf. It has five kinds
of process:

*bulkhead-gatewayd*
	The parent. It keeps each sandbox's policy and sockets, opens the
	connections that leave, and queues the records of decisions for api.

*gatewayd-worker*
	One for each sandbox that has sent anything. It answers DNS, terminates TLS,
	checks each request against the policy, and serialises it again.

*gatewayd-zygote*
	Forks the workers.

*gatewayd-dialer*
	Resolves names, including those in deny rules and secrets' bindings, and speaks to
	the upstream proxy, unless that has a password. Then credd does.

*gatewayd-forker*
	Forks a new dialer when _/etc/resolv.conf_ or _/etc/hosts_ has changed. It may
	read any file that its user can, while a dialer may read only those two.

It inherits _/run/bulkhead/gatewayd.sock_, on which api attaches sandboxes,
replaces policies, asks whether an address is internal (*address.check*) and reads
records, and root may call *status*. With *errand.connect*, api gets a connection
on which credd mints a token; the ceiling and *egress.internal* apply. With
*selftest.connect*, root gives one sandbox a socket to *bulkhead selftest*.

With *questions.open*, api opens the channel on which gatewayd asks for approvals. While api
is down, what needs a new approval waits for two minutes and is then refused.

On that channel it also reports a sandbox that has tripped, which has no egress until api has
stored that. With *tripwire.read*, api asks for the same report. A request that narrows its
sandbox waits there until api has stored the mark.

When gatewayd exits, every connection is closed. After it restarts, api attaches
the sandboxes again, and their stand-in addresses stay valid.

In a cluster, api tells it how long the host's lease lasts (*lease.renew*). When
the lease runs out, gatewayd closes every connection, and passes nothing until the
lease is renewed.

The file that *egress.policy_file* names is JSON, with comments if you like:

```
{
  "ceiling": {"internet": true, "deny": ["*.corp.example.com"]},
  "profiles": {"reading": {"allow": ["GET https://docs.example.com/*"]}}
}
```

A ceiling that denies a name lets only HTTP and HTTPS pass, except where one of
its own allow rules, such as *0.0.0.0/0:22*, lets a connection pass uninspected.

For a sandbox that has a secret, HTTP and HTTPS are inspected even where the policy
alone would not require it, unless a rule allows exactly that host. Every connection
to an address of the secret's host goes through credd, which masks the responses.

# FILES

_/var/lib/bulkhead/gatewayd/_
	The records that api has yet to store, and how many each sandbox, project and
	organisation has made lately. A decision is written here before it is acted
	on, and the next start passes on whatever is left. Each sandbox that has tripwires
	also has a file here, with its trip and its count of bytes.

# SIGNALS

SIGHUP reloads the live settings of *bulkhead.conf*(5). The settings for egress are
not live, and need a restart. SIGTERM ends the daemon at once. Sandboxes keep running
either way.

# SECURITY

All of it runs as *bulkhead-gatewayd* with no capability, and holds no secret.

A worker reads hostile bytes from its guest and from servers. It cannot open a
socket or a file, signal or trace. The parent checks each connection that it
asks for, and credd records each certificate for a denied host. Whoever takes one over can speak freely to
the hosts and ports that its sandbox's policy allows, keep those connections
when the policy changes, and falsify that sandbox's records of requests. If the
internet is allowed, they can also reach a denied host under another name, because
the worker is what checks servers' certificates.

The parent reads only messages, and the dialer only DNS and a proxy's answer.
Whoever takes either over can connect anywhere from the host. From the parent
they can also read every sandbox's traffic, and use its secrets at their bound
hosts. They cannot read the secrets.

# SEE ALSO

*bulkhead*(1), *bulkhead.conf*(5), *bulkhead-credd*(8), *bulkhead-netd*(8)
