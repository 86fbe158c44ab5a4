bulkhead.yaml(5)

# NAME

bulkhead.yaml - the sandbox for a repository

# DESCRIPTION

*bulkhead work* reads this file at the top of the repository, and *create* and *run*
read it with *--file*. *bulkhead init* writes one. Options on the command line win
over it, or add to its lists.

Every key is optional, and an unknown one is an error. A list of one item may be
written as that item. Paths are from the top of the repository, and cannot leave it.
Values are taken as they stand: no variable is expanded.

# KEYS

*template*, *cpus*, *memory*, *disk*, *idle-timeout*, *idle-action*, *auto-wake*, *max-lifetime*, *lifetime-action*
	As the options of the same names in *bulkhead*(1).

*dockerfile*: _PATH_
	Build the template from this file, in place of *template*. Its context is the
	repository, less what git ignores.

*allow*, *deny*, *ask*, *profiles*, *secrets*
	Lists, with one item for each *--allow*, *--deny*, *--ask*, *--profile* or *--secret*.

*tripwires*, *egress-budget*
	A list with one item for each *--tripwire*, and a size as for *--egress-budget*.

*narrow*
	A list with one item for each *--narrow*.

*internet*: *true* | *false*
	As *--internet*.

*env*
	A line _NAME_: _VALUE_ for each variable.

*ports*
	A list of HTTP ports. Their addresses are printed when the sandbox is made.

*setup*
	A list of commands for *sh*(1), which run in order in the repository. An item may
	also have *run*, the command, and *files*, a list of paths and patterns.

	The result is kept for seven days, or until one of those files changes, or a file
	that a command names, or the sandbox's description. Setup sees the last commit and
	those files, and no other uncommitted work.

*sinks*
	A list of servers for the project's records. Each has *name* and *type*, and may
	have *url*, *format*, *kinds* and *header*. Only *bulkhead sink add* _NAME_ *--file* reads them.

# SECURITY

The file comes with the repository. If it asks for a secret, the internet, a
wildcard, a range of addresses or one of the operator's profiles, *bulkhead* shows
that and asks, once for each content. Without a terminal it needs *--trust*.

# EXAMPLE

```
template: agents
memory: 4G
allow:
  - GET https://packages.example.com
setup:
  - run: npm ci
    files: [package.json, package-lock.json]
```

# SEE ALSO

*bulkhead*(1)
