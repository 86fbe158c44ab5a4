bulkhead(1)

# NAME

bulkhead - run untrusted code in microVM sandboxes

# SYNOPSIS

*bulkhead* _COMMAND_ [_OPTION_]... [_OPERAND_]...

# DESCRIPTION

A sandbox is a virtual machine with its own kernel and disk, in which commands
run as root. *bulkhead* is a client of the HTTP API that makes and uses
sandboxes, and the tool that administers the installation on this host.

Commands use *BULKHEAD_URL* and *BULKHEAD_API_KEY*. Without those, they use the
current context. Without that too, or with *--state-dir*, root uses the installation on this host.

The commands under "This host", *pool set*, *project rm* and *organisation limit*
work only on the host, where *bulkhead-host*(8) runs them. They never use
*BULKHEAD_URL*. If that variable names any API but the local installation's, they
fail and change nothing; unset it, or give *--state-dir*. A stopped installation has
no address to compare, so with a URL on this machine they name the state directory
and go on. *env* and *restore --check* ignore the variable.

A sandbox's _ID_ may also be its name, four or more letters from the start of its
id, or the long id that the E2B SDKs show.

Root on the host may give the whole id of any project's sandbox. With *--project* and
*--organisation*, root runs *ls*, *events*, *audit*, *pool ls* and the commands on
existing snapshots, templates, uploads and volumes in that project. Each such
command is in that project's records, under the key *root*. A login, or a key whose
role holds in every project, may give *--project* to the same commands.

# COMMANDS

## A repository

If root runs these, it first becomes the owner of the repository.

*init* [*--force*]
	Write a *bulkhead.yaml*(5) for what is in this repository.

*work* [_NAME_] [_OPTION_]... [*--* _COMMAND_...]
	Run the command, or a shell, on this repository in the sandbox _NAME_, which stays
	afterwards. If there is none, make it as *bulkhead.yaml*(5) and the options of
	*create* say, and send it the history and every file that git does not ignore.
	The commands *claude*, *codex* and *opencode* get the template *agents* and their
	service's secret. With *--count* _N_, make the forks _NAME_-1 to _NAME_-_N_, and
	start the command in each in the background. *--no-cache* runs setup again.

*diff* _ID_ [*--stat*]
	Show how the sandbox's files differ from those that were sent.

*pull* _ID_ [*--force*]
	Bring the sandbox's commits and uncommitted work here, as the branch
	*bulkhead/*_NAME_. No working file changes. Without *--force*, it drops no commit
	of the branch that came from elsewhere.

*push* _ID_
	Send this branch's commits, and merge them into the sandbox's work. On a conflict
	it fails, and leaves them there as *host/*_BRANCH_.

## Sandboxes

*run* [_OPTION_]... *--* _COMMAND_...
	Create a sandbox, run the command in it, and delete it. Takes the options
	of both *create* and *exec*. If *run* is killed or disconnected, the host deletes
	the sandbox 35 seconds later.

*create* [*--name* _NAME_] [*--file* _FILE_ [*--trust*]] [*--template* _NAME_ | *--snapshot* _NAME_ [*--boot*]] [*--cpus* _N_] [*--memory* _SIZE_] [*--disk* _SIZE_] [*--label* _KEY_=_VALUE_]... [*--env* _NAME_=_VALUE_]... [_POLICY_] [*--secret* _NAME_[=_VAR_]]... [*--volume* _NAME_:_PATH_[*:ro*]]... [_TIMERS_]
	Create a sandbox and print its id. Without a policy it can reach nothing.

*ls* [*--label* _KEY_=_VALUE_]... [*--state* _STATES_] [*--user* _NAME_] [*--all-projects*] [*-q* | *--quiet*] [*--json*]
	List the project's sandboxes that have all those labels and one of those
	states, and that are that user's. With *-q*, print only their ids.

*inspect* _ID_ [*--json*]
	Describe a sandbox.

*usage* _ID_ [*--json*]
	Show the use of CPU, memory and disk that its guest reports.

*reboot* _ID_
	Boot a sandbox again from its disk, even if it has failed or is suspended.
	Its memory is lost.

*resize* _ID_ [*--cpus* _N_] [*--memory* _SIZE_] [*--disk* _SIZE_]
	Reboot a sandbox at another size. A disk can only grow.

*rm* _ID_... | *--label* _KEY_=_VALUE_...
	Delete sandboxes, or all that have those labels, with their disks.

## Lifecycle

_TIMERS_ are any of *--idle-timeout*, *--idle-action*, *--auto-wake*,
*--max-lifetime* and *--lifetime-action*.

*pause* _ID_
	Stop a sandbox's CPUs. Its memory stays on the host, and is lost if the host
	goes down.

*suspend* _ID_... | *--label* _KEY_=_VALUE_...
	Store a sandbox's disk and memory durably, and end its VM. This needs as much
	free storage as the sandbox has memory, beyond *storage.reserve*.

*resume* _ID_
	Continue a paused or suspended sandbox. If its memory cannot be restored, it
	stays suspended, and *reboot* boots it from its disk.

*set* _ID_ [*--name* _NAME_] [*--label* _KEY_=_VALUE_]... [*--remove-label* _KEY_]... [_TIMERS_]
	Change what is given, and leave the rest as it is.

*fork* _ID_ [*--count* _N_] [*--name* _NAME_] [*--label* _KEY_=_VALUE_]... [*--env* _NAME_=_VALUE_]... [_TIMERS_]
	Copy a sandbox with its running processes, and print the ids. Each copy has
	the parent's environment, labels, policy, secrets and timers, with those that are
	given set over them. Several are named _NAME_-1, _NAME_-2 and so on. Either all the
	copies are made, or none.

*rollback* _ID_ _SNAPSHOT_ [*--boot*] [*--with-volumes*]
	Replace a sandbox's disk and memory with those of a snapshot of the same size.
	The sandbox keeps its id, environment, policy and secrets. If the snapshot has
	volumes, its memory is restored only when the volumes are rolled back too.
	Otherwise the sandbox boots from the snapshot's disk.

*quarantine* _ID_
	Cut off a sandbox's egress and secrets, take a snapshot and print its id. The
	sandbox then neither wakes nor expires, its tokens stop working, and it
	cannot be deleted, rebooted, rolled back or forked. Root on the host may name
	a sandbox of any project.

*changes* _ID_ [_PATH_] [*--snapshot* _NAME_] [*--patch*] [*--skip* _N_]
	List the files at or below _PATH_ that differ from the sandbox's template, or
	from the snapshot. A separate VM reads the disks, so the sandbox is not woken,
	and may be in quarantine. Contents are compared, and times are ignored. Volumes
	are left out. *--patch* shows the changed lines of text files. At most 1000
	changes are listed, and *--skip* leaves out the first _N_. If the sandbox's file
	system is damaged, files may be hidden from the list, and the exit status is 1.

*release* _ID_
	End a quarantine. This needs an admin. If the sandbox's lifetime would have
	deleted it in the meantime, it is suspended instead, and gets a new lifetime of
	24 hours. The snapshot stays.

*widen* _ID_
	Lift the marks that have narrowed a sandbox's egress. This needs an admin.

*events* [*--sandbox* _ID_] [*--since* _WHEN_] [*--follow*] [*--json*]
	Show how the project's sandboxes and snapshots have changed, oldest first.
	*--follow* without *--since* shows only what happens from now on.

*pool ls* [*--json*]
	List the host's warm pools, with the reason for any that is not full.

*pool set* _TEMPLATE_ _N_ [*--cpus* _N_] [*--memory* _SIZE_] [*--disk* _SIZE_] [*--project* _NAME_] [*--organisation* _NAME_]
	Keep _N_ sandboxes of that template and size ready, from 0 to 1000. Only root
	on the host may run this. A template other than *base* is looked up in the
	given project.

## Snapshots

A _SNAPSHOT_ is a name or an id.

*snapshot* _ID_ [*--name* _NAME_] [*--expires* _WHEN_]
	Store a sandbox's disk, memory and volumes, and print the snapshot's id. The
	sandbox stays in its state.

*snapshot ls* [*--sandbox* _ID_] [*--json*], *snapshot inspect* _SNAPSHOT_ [*--json*]
	List the project's snapshots, or describe one.

*snapshot rm* _SNAPSHOT_...
	Delete snapshots. Sandboxes that were created from them are not affected.

*snapshot export* _SNAPSHOT_ _FILE_
	Write a snapshot to a file, or with *-* to standard output. It is not
	encrypted.

*snapshot import* _FILE_ [*--name* _NAME_] [*--expires* _WHEN_]
	Read an exported snapshot from a file, or with *-* from standard input, and
	print its id. It keeps its memory only if this installation exported it.

## Templates and volumes

*template build* _NAME_[:_TAG_] [_DIR_] [*-f* | *--file* _FILE_] [*--build-arg* _NAME_=_VALUE_]... [*--target* _STAGE_] [_BUILD OPTIONS_]
	Build a template from a Dockerfile, with the directory's files as its
	context. _FILE_ may be *-*. Without _DIR_ and _FILE_, _NAME_ must be *agents*, *docker*, *desktop* or
	*code-interpreter-v1*, for which Bulkhead has a recipe. The Dockerfile is read
	as BuildKit reads it. *RUN --mount=type=secret* gets a placeholder for the
	*--secret* that its id names.

*template build* _NAME_[:_TAG_] *--image* _REFERENCE_ | *--archive* _FILE_ | *--from-sandbox* _ID_ [_BUILD OPTIONS_]
	Build a template from an image in a registry, from the output of *docker save* or an
	OCI archive, or from a sandbox's disk.

	_BUILD OPTIONS_ are *--tag*, *--start*, *--ready*, *--registry-secret*,
	*--secret*, *--no-cache*, *--timeout*, the sizes and a _POLICY_. With *-d* it
	prints the build's id and does not wait; otherwise an interrupt cancels it.
	A project runs four builds at once, and further ones wait their turn.

*template ls* [_NAME_] [*--json*]
	List the templates' versions and tags.

*template tag* _NAME_[:_TAG_|:_VERSION_] _TAG_
	Give that version the tag. If another version has the tag, it is moved.

*template rm* _NAME_[:_TAG_]...
	Delete templates, or only a tag. Existing sandboxes are not affected.

*template prune* [*--all-projects*] [*--json*]
	Remove the versions that have neither a tag nor a sandbox, the cache of steps
	and the uploads, and print how many. A running build keeps its uploads.

*template builds* [_NAME_] [*--json*], *template logs* _BUILD_, *template cancel* _BUILD_
	List the last 100 builds, follow a build's log to its end, or cancel a build.

*upload ls* [*--json*], *upload rm* _DIGEST_...
	List or delete the contexts and archives that were uploaded for builds.

*volume create* _NAME_ [*--size* _SIZE_], *volume ls* [*--json*], *volume rm* _NAME_...
	Create, list and delete volumes. A volume cannot be deleted while a sandbox
	mounts it.

*volume narrow* _NAME_ _PROFILE_, *volume widen* _NAME_
	Mark a volume, so that each sandbox which mounts it is narrowed to the profile, or as an
	admin lift its marks. No sandbox may have the volume at the time.

## Working in a sandbox

*exec* [*-itd*] [*--user* _NAME_] [*--cwd* _DIR_] [*--env* _NAME_=_VALUE_]... [*--timeout* _TIME_] _ID_ *--* _COMMAND_...
	Run a command in a sandbox, print its output, and exit with its status. Signals
	are forwarded to the command, and the third interrupt kills it. With *--label* in
	place of _ID_, it runs in each such sandbox in turn, and exits with the last status
	that was not 0.

*shell* _ID_
	Open a login shell. To disconnect, type Enter, *~* and *.*, as in *ssh*(1).

*ssh* [*-t*] [*--user* _NAME_] _ID_ [*--* _COMMAND_...]
	Connect with *ssh*(1), through the API. The sandbox needs no server.

*ssh-config*
	Print the lines for _~/.ssh/config_ by which ssh, scp, sftp, rsync and editors reach
	each sandbox as _NAME_*.bulkhead*. Its *ProxyCommand* is *ssh* with *--stdio*. The
	user *default* is the template's own.

*ps* _ID_ [*--json*]
	List the running commands, and those that have ended recently.

*attach* [*-i*] _ID_ _PID_, *wait* _ID_ _PID_
	Print a command's output from its start and follow it, or only wait for it.

*kill* [*--signal* _NAME_] _ID_ _PID_
	Kill a command and all that it has started, or send it that signal.

*cp* [*--user* _NAME_] [*--unsafe-links*] [*--no-landlock*] [*--exclude* _PATTERN_]... [_ID_:]_FROM_... [_ID_:]_TO_
	Copy files and trees, with their modes and times, into a sandbox, or out of one. If _TO_ is a directory,
	the copy goes into it, and a _FROM_ that ends in */.* stands for its contents.
	Devices, sockets and FIFOs are never copied. If anything is skipped, *cp* copies
	the rest and then fails. In place of the local path, *-* is a stream of tar.

	A _PATTERN_ is as the shell's. It is for a name at any depth or, with a slash before
	its end, for the path from _FROM_. With a slash at its end it is only for directories.

	When it copies out of a sandbox, *cp* drops all capabilities and can write only
	below _TO_. If root starts it, it runs as the owner of _TO_. It keeps holes, and
	cuts a file off at the size that the sandbox announced. It skips links that
	point outside the copy. It also skips anything that would change an existing
	git repository's _.git_ directory, or create another inside that repository.

*forward* _ID_ [[_HOST_:]_LOCAL_:]_PORT_
	Listen on 127.0.0.1, print the address, and pass each connection to the
	sandbox's port. A _LOCAL_ of 0 is any free port.

*url* [*--renew*] [*--expires* _WHEN_] [*--frame* _ORIGIN_] [*--host-header* _HOST_] _ID_ _PORT_
	Print an address at which a browser reaches the sandbox's HTTP port. Its
	token opens that sandbox's HTTP ports, until it expires or is renewed, or the
	API key that got it ends. *--frame* lets the pages of one origin show it in a
	frame. The server in the sandbox is told the host *localhost:*_PORT_, or _HOST_,
	in which *${PORT}* stands for the port. With *keep* it is told the address's own.

*mcp* [*--sandboxes* _N_] [_OPTION_]...
	Serve the Model Context Protocol on standard input and output. The server
	creates up to _N_ sandboxes, 4 by default, and deletes them when it exits. It
	takes the options of *create*, and applies them to each sandbox.

## Egress

A _POLICY_ is any of *--allow*, *--deny*, *--ask*, *--tripwire*, *--egress-budget*,
*--narrow*, *--internet*, *--profile* and *--policy*.

*policy show* _ID_
	Print a sandbox's policy.

*policy set* _ID_ [_POLICY_]
	Replace a sandbox's policy, and return once the connections that the new policy
	forbids are closed.

*policy add* _ID_ _POLICY_, *policy rm* _ID_ _POLICY_
	Add rules or remove them, and keep the others.

*policy check* [_POLICY_] [*--sandbox* _ID_] [_METHOD_] _URL_
	Explain whether a policy allows a request, without sending any traffic. Fails
	if the request would be denied.

*policy suggest* _ID_
	Print, for review, the narrowest rules that allow what a sandbox has tried.
	The sandbox may have been deleted.

*policy ca*
	Print the root certificate that sandboxes trust.

*audit* [*--sandbox* _ID_] [*--since* _WHEN_] [*--until* _WHEN_] [*--denied*] [*--user* _NAME_] [*--key* _KEY_] [*--secret* _NAME_] [*--all-projects*] [*--follow*] [*--json*]
	Show the project's records of actions, egress and secrets, oldest first. The
	JSON is one object a line. _WHEN_ is a duration before now, *today*, *yesterday*, a
	local date with or without a time, or RFC 3339. *--until* includes a whole day.
	_KEY_ is an id from *key ls*.

*audit verify*
	Verify credd's audit chain. Fails if a record is altered or missing. Needs root, or a
	key of the organisation *default*.

## Evidence

*evidence export* _ID_ *-o* _FILE_ | *--output* _FILE_
	Write the sandbox's history as signed JSON lines, or with *-* to standard output.
	A sandbox that has been deleted needs its whole id. The file has the text of
	commands only if your key reads values.

*evidence verify* _FILE_ *--key* _KEYFILE_ [*--json*]
	Check such a file against the public keys in _KEYFILE_. It needs no root, no
	installation and no network. The exit status is 1 if the file has been changed, and
	3 if it is authentic but says that a host did not answer or a chain was damaged.

*evidence key* [*--json*]
	Print the installation's public keys in PEM. The first signs new files.

## Sinks

*sink add* _NAME_ [_TYPE_ [_URL_]] [*--format* _FORMAT_] [*--kinds* _KIND_,...] [*--token*] [*--header* _TEMPLATE_] [*--since* _WHEN_] [*-f* _FILE_ | *--file* _FILE_] [*--json*]
	Send the project's records to a server, in order and at least once. It needs an
	admin. _TYPE_ is *webhook*, *otlp*, *syslog* or *chat*, and _FORMAT_ is *json* or *ocsf*.
	Standard input has a webhook's signing key, or a chat's URL. With *--token* or
	*--header* it has a collector's token, or a client certificate for syslog.
	*--file* takes the sink of that name from a *bulkhead.yaml*(5). A sink that
	exists is replaced, and keeps its place among the records unless you give *--since*.

*sink ls* [*--json*]
	List the sinks, with how many records each has taken, and why one is failing.

*sink test* _NAME_
	Send it one made-up event, and report the outcome.

*sink rm* _NAME_
	Stop sending to it, and delete its token.

## Approvals

*approval ls* [*--sandbox* _ID_] [*-a* | *--all*] [*--json*]
	List the requests that wait for an approval, or also those that have been answered.

*approval grant* _APPROVAL_ [*--once*] [*--for* _TIME_]
	Let the request pass, and others just like it. By default that lasts as long as the sandbox.

*approval deny* _APPROVAL_
	Refuse the request, and equal ones for ten minutes, or take a grant back.

*approval watch* [*--sandbox* _ID_]
	Ask about each request as it arrives. Without a terminal, only print them.

*project approvals* _NAME_ [*--owners* *yes* | *no*] [*--json*]
	Show or change whether owners may grant their own sandboxes' requests.

*project tripwires* _NAME_ [*--tripwire* _RULE_]... [*--egress-budget* _SIZE_] [*--secret* _DECOY_]... [*--reset*] [*--json*]
	Show, replace or remove the tripwires of all of the project's sandboxes. A change needs an admin.

*project ceiling* _NAME_ [_POLICY_ | *--reset*] [*--json*]
	Show, replace or remove the policy that no sandbox of the project can exceed.

## Secrets

*secret set* _NAME_ *--host* _HOST_... [*--header* _TEMPLATE_]... [*--method* _METHOD_]... [*--path* _PREFIX_]... [*--rate* _N_] [*--expires* _WHEN_] [*--widen*] [_OPTION_]...
	Store or rotate a secret. The value is read from standard input, and sealed
	to credd's key. An existing secret keeps its methods, paths, header, kind,
	grants, rate and expiry unless you give new ones. *--rate 0* and *--expires never* remove the
	rate and the expiry.

*secret test* _NAME_ [*--path* _PATH_]
	Try a secret without a sandbox. It mints a new token if its kind has any, and
	then logs in to a bound host or sends it one GET. A failure names its cause.

*secret ls*, *secret rm* _NAME_
	List the secrets and their bindings, or revoke one. Setting or removing a secret
	in a sandbox's own scope does the same in its forks.

*secret attach* _ID_ _NAME_[=_VAR_], *secret detach* _ID_ _NAME_
	Let a running sandbox use a secret, or take the secret away. An attachment never
	moves to another secret of the same name. If its secret is removed, requests to
	that secret's hosts are refused until you detach it. A detached secret is still
	masked in responses. A value that was removed or rotated cannot be masked, so
	revoke it at its issuer.

## People

*login* [_URL_] [*--project* _NAME_] [*--browser*] [*--callback* _PORT_]
	Log in at the organisation's provider, and keep the credential in a context. It prints
	a code to confirm on any device. With *--browser* or *--callback*, or if the provider lacks
	that flow, a browser on this machine comes back to a port on 127.0.0.1.

*login* [_URL_] *--key* _KEY_ [*--json*]
	Trade the OIDC token on standard input for a key that lasts an hour, and print that.

*login* *--exports*
	Print the settings that people need before they log in. They include no key.

*console*
	Print a link that logs in to the web console once, within five minutes. The session
	has the rights of the key in use, and ends with that key or after 12 hours.

*logout*, *whoami* [*--json*]
	End the login, or show whose key is in use and its role in each project.

*user add* _NAME_ [*--project* _NAME_] [*--role* _ROLE_] [*--restore*], *user ls* [*--json*]
	Add a user, or list them. *--restore* takes back someone who was offboarded.

*user grant* _NAME_ [*--project* _NAME_] [*--role* _ROLE_ | *--remove*]
	Give a user a role in a project, or take it away.

*user quota* _NAME_ [*--sandboxes* _N_] [*--cpus* _N_] [*--memory* _SIZE_] [*--json*]
	Like *project quota*, for a user's sandboxes in all projects.

*user offboard* _NAME_ [*--dry-run*] [*-y* | *--yes*] [*--json*]
	Show what the user has, and at a terminal ask. Then end the user's roles, logins, keys,
	tokens and streams, suspend the user's sandboxes, cancel the user's builds, and revoke the user's own secrets.
	No sandbox or snapshot is deleted.

*user handover* _NAME_ *--to* _USER_, *handover* _ID_ *--to* _USER_, *snapshot handover* _SNAPSHOT_ *--to* _USER_
	Give all of a user's sandboxes and snapshots, or one, to another user. This needs an
	admin, and *--reason* unless the owner has been offboarded.

*share* _ID_, *snapshot share* _SNAPSHOT_ [*--with* _USER_]... [*--project*] [*--remove*]
	Open something of yours to other users or to the whole project, or close it again.

*group map* _GROUP_ [*--project* _NAME_] [*--role* _ROLE_ | *--remove*], *group ls* [*--json*]
	Give the members of a group at the provider a role in a project, or list such groups.

## Keys and projects

*key create* _NAME_ [*--project* _NAME_] [*--organisation* _NAME_] [*--role* _ROLE_] [*--user* _NAME_] [*--reads-values*] [*--expires* _WHEN_] [*--exports*]
	Make an API key and print it. It cannot be shown again. *--reads-values* lets
	an auditor read variables' values and commands' arguments. With *--user* it is that
	user's, and by default has the user's project and role. Otherwise it is a service account.

*key create* _NAME_ *--issuer* _URL_ *--audience* _TEXT_ *--claim* _NAME_=_VALUE_... [_OPTION_]...
	Make a key that CI jobs get with *login --key*, and print its id. A job's token must have
	that issuer, that audience and those claims. A _VALUE_ may end in *\**.

*key ls*
	List the API keys, each with the key that made it as its parent.

*key revoke* _KEY_ [*--keep-children*]
	Revoke a key. Its tokens stop working and its open streams are closed. The
	keys that it created are revoked too, and so on down the chain, unless
	*--keep-children* is given.

*project create* _NAME_, *project ls* [*--all-projects*]
	Make a project in the key's organisation, or list them.

*project rm* _NAME_ [*--organisation* _NAME_] [*--force*]
	Remove a project and revoke its keys. Only root on the host may run this. The
	project's records stay readable with *audit --project*, and its name cannot be
	used again.

*project quota* _NAME_ [*--sandboxes* _N_] [*--cpus* _N_] [*--memory* _SIZE_] [*--storage* _SIZE_]
	Change the given limits of a project, and show all its limits and its usage.
	The value *none* removes a limit.

*organisation limit* _NAME_ [*--sandboxes* _N_] [*--cpus* _N_] [*--memory* _SIZE_] [*--storage* _SIZE_]
	Like *project quota*, for all of an organisation's projects together. Only root
	on the host may run this.

*storage* [*--json*]
	Show what each organisation, project and object stores, what is set aside to
	suspend each project's sandboxes, and how much more it may store. Root sees the
	whole host, and a key its own project.

*project e2b* _NAME_ [_POLICY_] [*--secret* _NAME_[=_VAR_]]... [*--cpus* _N_] [*--memory* _SIZE_] [*--disk* _SIZE_] [*--alias* _OLD_=_NEW_]... [*--public-ports* *yes* | *no*] [*--reset*] [*--json*]
	Change and show a project's defaults for sandboxes that the E2B API creates.
	A policy or a list of secrets replaces the earlier one, while aliases are added
	to the earlier ones. A program's own network options can only narrow the
	policy. Without a default policy, these sandboxes may reach the internet.

## Contexts

*context add* _NAME_
	Try the installation that the environment names, and save its address, key and
	roots in _~/.config/bulkhead/contexts.json_. The first becomes the current one.

*context use* _NAME_ | *none*, *context ls* [*--json*], *context rm* _NAME_
	Choose the current context, list them, or forget one.

## This host

*up* [*--listen* _HOST_:_PORT_] [*--config* _FILE_] [*--set* _KEY_=_VALUE_]...
	Start Bulkhead without systemd, and return when it is ready. It uses
	Firecracker if KVM works and Firecracker is installed, otherwise QEMU with
	KVM. Where KVM does not work it exits with 3, unless *vm.engine* is
	*qemu-tcg*: emulation, which is no security boundary. If the settings
	or the programs have changed, it restarts the daemons and leaves sandboxes
	running. Under systemd, use *systemctl start bulkhead.target*.

*down* [*--force*]
	Suspend all sandboxes, and stop what *up* started. The data stays. If a
	sandbox cannot be suspended, or api does not answer while any sandbox has a VM,
	this fails and stops nothing.

*status* [*--json*]
	Show what is running. Fails unless every daemon answers and, after *up*, the
	supervisor is alive.

*doctor* [*--json*]
	Say which engine is in use and why, what the host lacks, and which of its
	settings weaken isolation or slow a VM's start. Fails if Bulkhead cannot run.

*selftest* [*--bench*] [*--json*]
	Test this host in a temporary project. It checks a create, a command, a denied
	request, an injected secret, the suspend of a guest with full memory, a fork, the
	limits and *privileges*. It prints each result and how long it took, and fails
	if any check fails. With *--bench* it measures a create, a burst of creates, a
	suspend, a resume, forks and an idle sandbox's memory instead.

*engine install* [_VERSION_ | _FILE_ | _URL_] [*--sha256* _SUM_]
	Install Firecracker. The default is the upstream release that Bulkhead is tested
	with, whose checksum is built in. _FILE_ is a release's archive or the program.
	Without *--sha256*, the checksum is read from the same name with _.sha256.txt_
	appended. That file is optional for a _FILE_, and required for a _URL_. Earlier
	versions stay installed, and restore their own snapshots.

*engine ls* [*--json*]
	List Firecracker's versions, with the VMs and snapshots of each. New sandboxes
	get the version marked _current_. A version marked _missing_ is needed by
	snapshots, but is not installed.

*engine rm* _VERSION_ [*--force*]
	Remove a version that no VM or snapshot needs. With *--force*, remove it even if
	it is needed. Its snapshots are then restored by another version of the same
	minor release, if there is one.

*privileges* [*--json*]
	For each daemon, its helpers and each VMM, show the declared user,
	capabilities, system calls, paths and peers beside what the kernel reports.
	Fails if any process differs from its declaration, or a daemon does not
	answer. Each process is stopped briefly while its seccomp filters are read.
	In the JSON, the member *policies* is sorted and contains nothing specific to
	the host, so it can be compared between releases.

*check*
	Do what *privileges* and *audit verify* do, and give api the results for its
	metrics. Fails if either finds anything. _bulkhead-check.timer_ runs it hourly.

*backup* _FILE_ [*--key* _FILE_] [*--config* _FILE_]
	Write one encrypted copy of the database, secrets, CAs, audit records,
	templates, volumes, snapshots and sandboxes, while Bulkhead serves. Running
	sandboxes are copied without their memory. _FILE_ may be *-*. Not for a cluster.
	If *database.url* points to a pooler, use *--config* with a file in which it
	points to the server itself. The same applies to *restore*.

*restore* _FILE_ [*--key* _FILE_] [*--check*] [*--config* _FILE_] [*--set* _KEY_=_VALUE_]...
	Verify a whole backup, and then restore it into an empty state directory. It
	uses the settings *database.url* and *storage.size*.

	First rename the previous state directory by appending _.old_. Keys and secrets
	that were revoked after the backup then stay revoked, and a sandbox that was
	deleted after the backup comes back without its secrets and tokens. Without that
	directory, all keys and secrets are held; see *held ls*. For the next 24 hours,
	no sandbox is deleted because its lifetime has ended.

*held all* [*--config* _FILE_] [*--set* _KEY_=_VALUE_]...
	Hold every key and secret of a cluster whose database has been restored with its
	own tools. Run it on one host, before you start any host. It uses *database.url*.

*database upgrade*
	Upgrade the private database to the newest major version of PostgreSQL that is
	installed, with *pg_upgrade*(1). The old version must still be installed.
	Sandboxes keep running, and requests that need the database get 503 meanwhile.
	The old cluster is kept as _/var/lib/bulkhead/database/data._MAJOR, and stays
	in use if the upgrade fails or is killed.

*held ls* [*--json*], *held rm* _ID_..., *held confirm*
	Keys and secrets that are held after a restore are refused until root confirms
	them. *held ls* lists them, *held rm* revokes or removes some, and
	*held confirm* releases all the rest, which is recorded.

*env*
	Print the lines that export the settings of a client, with root's admin key.
	They include those of the E2B SDKs, with a user's key; see *ENVIRONMENT*.

*node join* _FILE_
	Give this host's credd a cluster's key and its object store's credentials.
	_FILE_ sets *BULKHEAD_CLUSTER_KEY* (64 hexadecimal digits) and, unless *s3.role*
	is set, *AWS_ACCESS_KEY_ID* and *AWS_SECRET_ACCESS_KEY*. The host joins when it starts
	with *cluster.address*, *database.url* and *s3.url*. Run it again to replace
	the store's credentials.

*node ls* [*--json*]
	List the cluster's hosts.

*node drain* [_NAME_] [*--json*], *node admit* [_NAME_]
	*node drain* moves a host's sandboxes to the other hosts, and stops placing new
	ones on it. *node admit* lets it take sandboxes again. The default is this host.
	If a sandbox cannot move, or does not resume on its new host, the drain names
	it and fails.

*node recover* _NAME_ [*--force*] [*--json*]
	Bring the volumes of a lost host to this one, from their copies in the object
	store, with the suspended sandboxes that mount them. If it cannot recover a
	project's volumes, it names the project and fails. With *--force*, a volume that was
	written after its last copy goes back to that copy.

*node audit* _NAME_ [*--json*]
	Fetch the audit record of a host, which may be lost, from the object store into
	_STATE/credd/audit-copies_, and verify its chain.

*rotate ca*, *rotate master-key*, *rotate identity-key*
	Replace the intermediate CA, the keys of credd's store, or the key that signs
	sandboxes' identity tokens. Sandboxes keep running.

*rotate evidence-key*
	Sign evidence with a new key from now on. *evidence key* goes on printing the
	earlier public keys, so earlier files still verify.

*tls import* _CHAIN_ _KEY_, *tls reset*
	Serve the API with the certificate in those PEM files, or with credd's own
	again.

*template export* _FILE_
	Write the base template to a file, building it first if need be.

*template import* _FILE_
	Use such a file as the base template, on a host without package sources. Only
	bundles of format 2 are read; export an older one again.

*help* [_COMMAND_]
	Describe a command.

# OPTIONS

*--template* _NAME_[:_TAG_|:_VERSION_]
	What the sandbox starts from. The default is *base*.

*--volume* _NAME_:_PATH_[*:ro*] | *none*
	Mount a volume. It has one writer, or any number of readers. *none* leaves
	out the volumes of a snapshot.

*--tag* _TAG_
	A tag for the version that is built. Without one, it gets the tag *default*.

*--start* _SCRIPT_ | *none*, *--ready* _SCRIPT_ | *none*
	A command that is already running in each new sandbox, and a check that succeeds
	once it is ready. The defaults are the image's ENTRYPOINT and CMD, and HEALTHCHECK.
	The build fails if the command fails before the check succeeds. Without a check,
	it fails if the command fails within *templates.start_wait*.

*--registry-secret* _NAME_
	A secret for pulling the build's images. For its RUN steps, use *--secret*.

*--no-cache*
	Pull and run every step again, and empty the cache mounts. Without this, a build
	fetches an image, or the URL or repository of an ADD, again only if it has changed.

*--snapshot* _NAME_
	Start from this snapshot instead, by name or id. It sets the sandbox's size.
	The sandbox gets its own copies of the snapshot's volumes. With *--volume* it
	does not get them. If the snapshot has volumes, the sandbox then boots from the
	snapshot's disk, without its memory.

*--boot*
	Boot from the snapshot's disk, without its memory.

*--with-volumes*
	With *rollback*, also roll back the project's volumes that the sandbox mounts
	for writing. They are overwritten with the snapshot's copies.

*--name* _NAME_
	What to call a sandbox or a snapshot. It must be unique among its owner's.

*-f*, *--file* _FILE_, *--trust*
	For *create*, *run* and *work*, a *bulkhead.yaml*(5). With *--trust*, it gets the
	secrets and the wide rules that it asks for without a question.

*--count* _N_
	How many forks to make, up to 64. The default is 1.

*--idle-timeout* _TIME_ | *never*, *--idle-action* *pause* | *suspend* | *delete*
	How long a sandbox may go without a request or work of its own, and what
	happens then. The defaults are the setting *sandbox.idle_timeout* and
	*suspend*.

*--auto-wake* *yes* | *no*
	Whether a request for a command, a file or a port resumes the sandbox. The
	default is *yes*.

*--max-lifetime* _TIME_ | *never*, *--lifetime-action* *pause* | *suspend* | *delete*
	How long from now a sandbox may last, busy or not, and what happens then. The
	defaults are *never* and *delete*.

*--cpus* _N_, *--memory* _SIZE_, *--disk* _SIZE_
	The sandbox's size, such as *2*, *1G* and *10G*. The defaults are the settings
	*sandbox.cpus*, *sandbox.memory* and *sandbox.disk*.

*-e*, *--env* _NAME_=_VALUE_
	Set a variable for the command or, with *create*, for all of the sandbox's
	commands.

*--env-file* _FILE_
	Set the variables in a file of _NAME_=_VALUE_ lines, which may have comments
	and quotes. *--env* wins.

*-i*, *--interactive*
	Pass standard input on. Otherwise the command's input is empty.

*-t*, *--tty*
	Give the command a terminal.

*-d*, *--background*
	Leave the command running, and print its pid. *run* keeps the sandbox, and
	prints its id.

*--user* _NAME_, *-w*, *--cwd* _DIR_
	The user and the directory in the sandbox. A command's default user is the template's, or else root.

*--timeout* _TIME_
	Kill the command after that long, such as *30s* or *5m*.

*--unsafe-links*
	When copying out, let *cp* create links that point outside the copy. When copying
	in, let it follow a _FROM_ that is a link, even one that points outside its own
	directory.

*--no-landlock*
	Let *cp* copy out on a kernel without Landlock. Only its own checks then keep
	it within _TO_.

*--allow* _RULE_, *--deny* _RULE_
	A rule is *example.com* or *\*.example.com* (HTTP and HTTPS on their usual
	ports), *GET https://example.com/v1/\** (method, port and path),
	*tcp://example.com:22* (any protocol, not inspected), or an address or network
	with an optional port. A deny rule wins over an allow rule. *GET* does not allow
	a body or a WebSocket: use *GET+BODY* or *WS* for those.

*--ask* _RULE_
	Hold what matches until someone approves it. It wins over an allow rule, and loses to a deny
	rule. *\** is all that no rule decides. For *secret set*, it is a method, *push*, or *\**
	for every use.

*--tripwire* _RULE_, *--egress-budget* _SIZE_
	Quarantine the sandbox when it tries what the rule matches, or before it has sent more
	than that in all.

*--narrow* _PROFILE_=_RULE_
	From the first request that matches, allow only what the profile allows too. It allows
	nothing itself. For *secret set* it is a profile alone, and applies from the secret's first use.

*--decoy*
	The secret is a made-up one, without hosts. A sandbox that has it gets the value, and is
	quarantined when it sends that anywhere.

*--internet*
	Allow every public host that no rule denies. If a rule denies a name, this
	covers only HTTP and HTTPS, and another protocol needs an allow rule.

*--profile* _NAME_, *--policy* _FILE_
	Add a named policy, Bulkhead's or the operator's, or start from one in a JSON file.

*--secret* _NAME_[=_VAR_], *--secret-rate* _N_
	*--secret* attaches a secret, allows the requests that it is bound to, and puts
	a placeholder in _VAR_. *--secret-rate* limits the sandbox to _N_ requests with
	a secret a minute.

*--host* _HOST_[:_PORT_], *--header* _TEMPLATE_, *--method* _METHOD_, *--path* _PREFIX_
	A secret's binding. Give one header for all hosts, or one for each. The
	default is "Authorization: Bearer {}". "Authorization: Basic USER:{}" is
	encoded in base64.

*--query* _NAME_, *--form* _FIELD_, *--json* _FIELD_
	For *secret set*: put the value in this parameter of the query, this field of a
	form or this member of a JSON body, and not in a header.

*--only-placeholder*
	Fill the header or member only if the guest has sent a placeholder there.

*--service* _NAME_
	Take the hosts, header and variables of a known service: *anthropic*, *openai*,
	*gemini*, *github*, *gitlab*, or with *--host*, *npm* and *pypi*. The service's
	other ways to send a credential are removed from requests.
	_/etc/bulkhead/services.json_ may add more.

*--repository* _PATH_, *--push* _PATTERN_
	Use the secret only for git, with this repository. git may push only to the
	branches that match a pattern, and may delete none.

*--kind* _KIND_
	How the value is used. *header*, the default, sends it. *client-certificate*
	takes a certificate and its key in PEM, for mutual TLS. The other kinds follow.

*--kind oauth-client* | *oauth-refresh*, *--token-url* _URL_, *--client-id* _ID_ [*--oauth-scope* _SCOPE_]... [*--client-auth* *basic* | *post*] [*--audience* _TEXT_]
	Send an access token. The value is the client's secret, or a refresh token with
	the client's secret, if any, on a second line.

*--kind github-app*, *--app-id* _ID_, *--installation* _ID_, *--repository* _OWNER_/_NAME_... [*--permission* _NAME_=_LEVEL_]... [*--api-url* _URL_]
	Send each sandbox's own token to GitHub's API and git, and revoke it with the
	sandbox. The value is the app's private key.

*--kind gcp* [*--oauth-scope* _SCOPE_]... [*--audience* _URL_]
	Send an access token or, with an audience, an ID token. The value is a service
	account's JSON file.

*--kind aws* [*--access-key-id* _ID_] [*--role-arn* _ARN_ [*--external-id* _ID_] [*--token-url* _URL_]]
	Sign each request, with the value as the secret key of that id, or with a role's
	credentials. Without a key, the role is assumed with the sandbox's identity.

*--kind identity*, *--audience* _TEXT_
	Send a JWT that names the organisation, the project and the sandbox. There is
	no value.

*--kind ssh*, *--user* _NAME_, *--host-key* _KEY_... [*--command* _TEXT_]...
	Log in with the private key in the value, to a server that has one of those host
	keys. Only git's commands and those given are allowed; *\** allows any.

*--kind postgres*, *--user* _NAME_ [*--database* _NAME_]
	Log in with the value as the password, by SCRAM over verified TLS.

*--from* *vault:*_PATH_#_FIELD_, *--vault-url* _URL_
	Read the secret from OpenBao or Vault when it is used. The value is the token to
	read it with. The default address is *VAULT_ADDR*.

*--grant* _PROJECT_
	A project that may use an organisation's secret, or *\** for all.

*--widen*
	Replace a secret's bindings and options with exactly those given. Without it, a binding
	that allows more than before is refused.

*--rate* _N_, *--expires* _WHEN_
	How often a secret may be used in a minute, and when a secret, a key or a
	snapshot expires, such as *30d* or *2030-01-31T12:00:00Z*.

*--scope* *user* | *project* | *organisation*, *--sandbox* _ID_
	The scope of a secret. The default is the key's user, or else the project. Attaching a name selects the secret
	in the narrowest scope that has one of that name.

*--project* _NAME_, *--organisation* _NAME_
	The project and organisation of a new key, or those in which a command
	runs. They default to the key's, and for root to *default*. When root runs *key create*, they are created
	if they do not exist.

*--all-projects*
	Every project that the key opens. For root on the host, every organisation's.

*--role* *admin* | *project-admin* | *user* | *auditor* | *organisation-auditor*
	What a key or a user may do. The first and the last hold in every project. The default is *user*.

*--reason* _TEXT_
	An admin's reason for entering what is private to a user. It is recorded, and the owner sees it.

*--exports*
	Print all the settings that a client on another machine needs.

*--alias* _OLD_=_NEW_
	Let the E2B template id _OLD_ stand for the template or snapshot _NEW_.

*--public-ports* *yes* | *no*
	Whether the HTTP ports of a sandbox that the E2B API creates are public. With
	*yes*, the default, a create can still make them private. With *no*, a create
	cannot make them public.

*--reset*
	Forget the project's E2B defaults, except those given with it.

*--listen* _HOST_:_PORT_
	The API's address. The default is 127.0.0.1:8470, or a free port if that is
	taken.

*--config* _FILE_
	Read this in place of the usual *bulkhead.conf*(5).

*--set* _KEY_=_VALUE_
	Override a setting until *down*.

*--force*
	With *down*, end sandboxes without suspending them. They keep their disks, and
	are listed as failed until *reboot*. With *project rm*, delete all that the
	project has.

*--key* _FILE_
	The backups' key: 64 hexadecimal digits. The default is
	_/etc/bulkhead/backup.key_, which the first backup makes.

*--check*
	Only check that the backup is complete and undamaged.

*--sha256* _SUM_
	The checksum that the download or the file must have.

*--json*
	Print JSON.

*--state-dir* _DIR_
	The installation to use. Several can run side by side under *up*.

*--context* _NAME_
	The saved installation to use, whatever the environment says.

*--help*, *--version*
	Describe the command, or print the version.

# ENVIRONMENT

*BULKHEAD_URL*, *BULKHEAD_API_KEY*
	The API and the key to use.

*BULKHEAD_CONTEXT*
	The default for *--context*.

*BULKHEAD_PROJECT*, *BULKHEAD_REASON*
	The project to act in, in place of the key's own, and the default for *--reason*.

*BULKHEAD_CA_CERT*
	The only root, in PEM, to trust for the API's certificate.

*BULKHEAD_SEAL_KEY*
	credd's public key, to which *secret set* seals values.

*BULKHEAD_SERVICES*
	The file that adds to those of *--service*; otherwise
	_/etc/bulkhead/services.json_.

*BULKHEAD_STATE_DIR*
	The default for *--state-dir*; otherwise _/var/lib/bulkhead_.

*BULKHEAD_CACHE_DIR*
	Where the base template is built; otherwise _/var/cache/bulkhead_.

*env* and *key create --exports* also print these, which only the E2B SDKs read:

*E2B_API_URL*, *E2B_SANDBOX_URL*, *E2B_VOLUME_API_URL*
	The API's address.

*E2B_API_KEY*
	The same key as *BULKHEAD_API_KEY*, unless that is an admin's. Then it is a
	user's key that was created by the admin's key.

*E2B_DOMAIN*
	The API's host and port, with *localhost* for 127.0.0.1. The host names of
	sandboxes' ports are below it.

# EXIT STATUS

*work*, *run*, *exec*, *shell*, *ssh*, *attach* and *wait* exit with the command's status, or
with 124 for a timeout, 125 for a failure of Bulkhead, 126 if the command cannot
be executed and 127 if it is not found. Other commands exit with 0, with 1 for a
failure, or with 2 for a mistake in their arguments. *up* exits with 3 if KVM
does not work.

# EXAMPLES

```
sudo bulkhead run -- python3 -c 'print(6 * 7)'

eval "$(sudo bulkhead env)"
id=$(bulkhead create --memory 1G)
bulkhead exec "$id" --timeout 30s -- uname -a
bulkhead snapshot "$id" --name clean
bulkhead rollback "$id" clean
bulkhead rm "$id"
```

# SEE ALSO

*bulkhead.conf*(5), *bulkhead.yaml*(5), *bulkhead-api*(8), *bulkhead-credd*(8),
*bulkhead-gatewayd*(8), *bulkhead-netd*(8), *bulkhead-vmd*(8),
*bulkhead-volumed*(8), *bulkhead-host*(8), *bulkhead-setup*(8), *bulkhead-image*(8)
