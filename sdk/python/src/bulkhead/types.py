# Written by `scripts/python-sdk generate` from services/api/openapi.json. Do not edit.
"""The objects of the API, as typed dictionaries."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, final

from typing_extensions import NotRequired, TypedDict


@final
class Error(TypedDict):
    code: Literal[
        "bad_request",
        "invalid_json",
        "invalid_argument",
        "unknown_field",
        "unauthenticated",
        "not_found",
        "template_not_found",
        "method_not_allowed",
        "request_timeout",
        "conflict",
        "too_large",
        "command_not_found",
        "command_not_executable",
        "user_not_found",
        "directory_not_found",
        "internal",
        "not_implemented",
        "guest_failed",
        "unavailable",
        "no_capacity",
        "host_busy",
        "too_many_requests",
        "permission_denied",
        "quota_exceeded",
        "file_not_found",
        "already_exists",
        "bad_range",
        "port_closed",
        "disk_full",
        "secret_not_found",
        "audit_damaged",
        "snapshot_not_found",
        "snapshot_damaged",
        "memory_unusable",
        "volume_not_found",
        "template_failed",
        "tool_failed",
        "secret_failed",
        "sink_failed",
    ]
    message: str


@final
class Project(TypedDict):
    organisation: str
    project: str
    #: The key's user. Absent for a service account.
    user: NotRequired[str]
    role: NotRequired[Role]


@final
class NewSandbox(TypedDict):
    #: NAME, NAME:TAG or NAME:VERSION. A project's template has default sizes of its own. Without
    #: this or snapshot, it is base.
    template: NotRequired[str]
    name: NotRequired[SandboxName]
    #: By default, the setting sandbox.cpus.
    cpus: NotRequired[int]
    #: By default, the setting sandbox.memory.
    memory_mib: NotRequired[int]
    env: NotRequired[Environment]
    labels: NotRequired[Labels]
    egress: NotRequired[Policy]
    secrets: NotRequired[list[str | Attachment]]
    #: How many requests a minute may use a secret. The setting secrets.sandbox_rate caps it.
    secret_rate_per_minute: NotRequired[int]
    #: By default, the setting sandbox.disk. It cannot be less than the template's size.
    disk_mib: NotRequired[int]
    #: The name or id of a snapshot to start from, in place of a template. It sets the sizes. The
    #: sandbox gets copies of its volumes, unless the create names volumes, in which case it
    #: boots from the snapshot's disk.
    snapshot: NotRequired[str]
    #: Boot from the snapshot's disk, without its memory.
    boot: NotRequired[bool]
    #: Delete the sandbox once no request for a command, a file or a port has been open for this
    #: long. A restart of the API resets the timer. 0, the default, means never.
    unattended_timeout_ms: NotRequired[int]
    #: How long the sandbox may be idle before idle_action is taken. 0 means no limit. The
    #: default is the setting sandbox.idle_timeout.
    idle_timeout_ms: NotRequired[int]
    #: What happens at the idle timeout. The default is suspend.
    idle_action: NotRequired[Literal["pause", "suspend", "delete"]]
    #: Whether a request for a command, a file or a port resumes the sandbox. The default is
    #: true.
    auto_wake: NotRequired[bool]
    #: What happens at the end of its lifetime. The default is delete.
    lifetime_action: NotRequired[Literal["pause", "suspend", "delete"]]
    #: The sandbox's lifetime, counted from this request. 0, the default, means no limit.
    max_lifetime_ms: NotRequired[int]
    #: Up to four writable volumes and four read-only ones.
    volumes: NotRequired[list[Mount]]


@final
class Sandbox(TypedDict):
    id: str
    name: NotRequired[SandboxName]
    #: The user to whom it is private. Without one, it is the whole project's.
    owner: NotRequired[str]
    #: Users' names, or * for the whole project.
    shared_with: NotRequired[list[str]]
    #: Its owner has been offboarded. It has no egress, and no timer deletes it, until it is
    #: handed over.
    orphaned: NotRequired[bool]
    state: Literal["creating", "running", "paused", "suspended", "rebooting", "failed", "deleting"]
    #: Why the sandbox is in its state, if no request put it there. After a failure it includes
    #: the console's last lines, if the key may read values.
    reason: NotRequired[str]
    template: str
    #: Whom its commands run as by default, if its template names one.
    user: NotRequired[str]
    cpus: int
    memory_mib: int
    env: Environment
    engine: Literal["firecracker", "qemu-kvm", "qemu-tcg"]
    created_at: str
    #: Present if the VM is emulated, and so no security boundary.
    warning: NotRequired[str]
    labels: NotRequired[Labels]
    egress: NotRequired[Policy]
    secrets: NotRequired[list[Attachment]]
    secret_rate_per_minute: NotRequired[int]
    disk_mib: NotRequired[int]
    #: The id of the sandbox that it is a fork of.
    forked_from: NotRequired[str]
    unattended_timeout_ms: NotRequired[int]
    idle_timeout_ms: NotRequired[int]
    idle_action: NotRequired[Literal["pause", "suspend", "delete"]]
    auto_wake: NotRequired[bool]
    #: The end of its lifetime.
    expires_at: NotRequired[str]
    lifetime_action: NotRequired[Literal["pause", "suspend", "delete"]]
    quarantined_at: NotRequired[str]
    #: What it did, if a tripwire, a decoy or its budget has quarantined it.
    tripped: NotRequired[str]
    #: Its marks. A sandbox has only what each of them allows.
    narrowed: NotRequired[list[Mark]]
    #: The id of the snapshot that the quarantine took.
    quarantine_snapshot: NotRequired[str]
    #: In a cluster, the host that has it now.
    node: NotRequired[str]
    #: The version, if the template is one of the project's.
    template_version: NotRequired[str]
    volumes: NotRequired[list[Mounted]]
    #: The last 20 times that an admin has entered it. Lists leave this out.
    entries: NotRequired[list[AdminEntry]]


#: Run it on a terminal, whose output is all stdout.
@final
class CommandTerminal(TypedDict):
    #: The default is 80.
    columns: NotRequired[int]
    #: The default is 24.
    rows: NotRequired[int]


#: It has exactly one of argv and shell.
@final
class Command(TypedDict):
    #: The program, found on PATH, and its arguments. No shell is involved.
    argv: NotRequired[list[str]]
    #: A command line for bash, or for sh if the template has no bash.
    shell: NotRequired[str]
    #: A name or uid from the guest's /etc/passwd. By default, the template's user, or else root.
    user: NotRequired[str]
    #: By default, the template's working directory, or else the user's home. A relative path
    #: starts at the home.
    cwd: NotRequired[str]
    env: NotRequired[Environment]
    #: After this long the command is killed. 0, the default, means never.
    timeout_ms: NotRequired[int]
    #: Keep its input open for the input route. Otherwise the input is empty.
    stdin: NotRequired[bool]
    #: Run it on a terminal, whose output is all stdout.
    terminal: NotRequired[CommandTerminal]
    #: Answer at once with the pid, and do not stream the output.
    background: NotRequired[bool]
    #: Kill the command once it has had no reader for 10 s.
    kill_on_disconnect: NotRequired[bool]


#: It has exactly one of argv and shell. Its input is empty.
@final
class Run(TypedDict):
    #: The program, found on PATH, and its arguments. No shell is involved.
    argv: NotRequired[list[str]]
    #: A command line for bash, or for sh if the template has no bash.
    shell: NotRequired[str]
    #: A name or uid from the guest's /etc/passwd. By default, the template's user, or else root.
    user: NotRequired[str]
    #: By default, the template's working directory, or else the user's home. A relative path
    #: starts at the home.
    cwd: NotRequired[str]
    env: NotRequired[Environment]
    #: After this long the command is killed. 0, the default, means never.
    timeout_ms: NotRequired[int]
    #: How many bytes to return from the start of stdout, and as many of stderr. The default is
    #: 1048576.
    output_limit: NotRequired[int]


@final
class Start(TypedDict):
    pid: int


@final
class Output1(TypedDict):
    text: str


@final
class Output2(TypedDict):
    base64: str


@final
class Exit(TypedDict):
    #: 128 plus the signal, if one ended the command.
    exit_code: int
    cause: Literal["exit", "signal", "timeout", "out_of_memory"]
    signal: NotRequired[int]


@final
class Result(TypedDict):
    pid: int
    #: 128 plus the signal, if one ended the command.
    exit_code: int
    cause: Literal["exit", "signal", "timeout", "out_of_memory"]
    signal: NotRequired[int]
    #: U+FFFD stands for each byte that is not text.
    stdout: str
    #: U+FFFD stands for each byte that is not text.
    stderr: str
    #: The exact bytes of stdout. Present only if they are not UTF-8, or include NUL.
    stdout_base64: NotRequired[str]
    #: The exact bytes of stderr. Present only if they are not UTF-8, or include NUL.
    stderr_base64: NotRequired[str]
    #: How much output is not in this answer. Attach to the pid to read what the sandbox still
    #: keeps.
    omitted_bytes: int


#: Whatever it does not allow is denied. docs/egress.md has the grammar of rules.
@final
class Policy(TypedDict):
    allow: NotRequired[list[str]]
    deny: NotRequired[list[str]]
    #: Rules for what waits for an approval. They win over allow, and lose to deny. * is all that
    #: no rule decides.
    ask: NotRequired[list[str]]
    #: Rules that match as deny rules do, and quarantine the sandbox.
    tripwires: NotRequired[list[str]]
    #: The sandbox is quarantined before it sends more bytes than this.
    budget_bytes: NotRequired[int]
    #: Each is PROFILE=RULE. What the rule matches first narrows the sandbox to the profile. It
    #: allows nothing.
    narrow: NotRequired[list[str]]
    #: Allows every public host that no rule denies.
    internet: NotRequired[bool]
    #: Which kind of rule wins when both match. The default is deny.
    precedence: NotRequired[Literal["deny", "allow"]]
    #: Names of the operator's policies, which are added to this one.
    profiles: NotRequired[list[str]]
    #: The policy that these E2B options narrow. Both must allow an attempt.
    within: NotRequired[dict[str, Any]]


@final
class AttachmentReservedItem(TypedDict):
    header: str
    rules: list[str]


#: A sandbox's permission to use one secret. It never moves to another secret, even if this
#: one is removed. A name alone means the secret of that name in the nearest scope.
@final
class Attachment(TypedDict):
    name: str
    #: A variable that gets a placeholder in every command.
    env: NotRequired[str]
    scope: NotRequired[Literal["organisation", "project", "user", "sandbox"]]
    #: The secret's id.
    id: NotRequired[str]
    #: The user whose own secret it is. The server sets it.
    user: NotRequired[str]
    #: Further variables that get a placeholder, which the secret named when it was attached. The
    #: server sets it.
    variables: NotRequired[list[str]]
    #: A decoy's value, which stands in place of the placeholder. The server sets it.
    decoy: NotRequired[str]
    #: For a secret of the kind ssh: the lines that the guest's ssh gets, to trust Bulkhead in
    #: the server's place. The server sets it.
    known_hosts: NotRequired[str]
    #: The requests in which no later attachment may fill the header, even after this secret is
    #: narrowed or removed. The server sets it.
    reserved: NotRequired[list[AttachmentReservedItem]]


@final
class Binding(TypedDict):
    #: HOST, HOST:PORT or *.HOST. It is reached over HTTPS, but for the kinds ssh and postgres.
    host: str
    methods: NotRequired[list[str]]
    #: Path prefixes, which match whole segments.
    paths: NotRequired[list[str]]
    #: {} stands for the value. After "Basic ", text with a colon is encoded in base64. If the
    #: binding names no place, it is "Authorization: Bearer {}".
    header: NotRequired[str]
    #: In place of a header: a parameter of the query.
    query: NotRequired[str]
    #: In place of a header: a field of a form.
    form: NotRequired[str]
    #: In place of a header: a member of a JSON body.
    json: NotRequired[str]
    #: Fill it only if the guest has sent a placeholder there.
    only_placeholder: NotRequired[bool]
    #: Headers to remove from each request. A name after ? is a parameter of the query.
    remove: NotRequired[list[str]]
    #: In place of methods and paths: git's requests for this repository, such as team/app.
    repository: NotRequired[str]
    #: With a repository: patterns of the branches, or of whole refs, that git may create or
    #: move.
    push: NotRequired[list[str]]
    #: For ssh: the whole commands that are allowed beside git's. * allows all, and a shell.
    commands: NotRequired[list[str]]
    #: The uses that need an approval: a method such as DELETE, push, or * for every use.
    ask: NotRequired[list[str]]


#: What a kind needs beside the value. None of it is secret. A kind refuses the options of
#: others.
SecretOptions = TypedDict(
    "SecretOptions",
    {
        "token_url": "NotRequired[str]",
        "client_id": "NotRequired[str]",
        "client_auth": "NotRequired[Literal['basic', 'post']]",
        "scope": "NotRequired[str]",
        "audience": "NotRequired[str]",
        "app_id": "NotRequired[str]",
        "installation": "NotRequired[str]",
        "api_url": "NotRequired[str]",
        "repositories": "NotRequired[list[str]]",
        "permissions": "NotRequired[dict[str, Literal['read', 'write', 'admin']]]",
        "access_key_id": "NotRequired[str]",
        "role_arn": "NotRequired[str]",
        "external_id": "NotRequired[str]",
        "user": "NotRequired[str]",
        "host_keys": "NotRequired[list[str]]",
        "database": "NotRequired[str]",
        "from": "NotRequired[str]",
        "vault_url": "NotRequired[str]",
    },
)


#: The plain form. An existing secret keeps every field that is left out, also within a
#: binding. A binding that allows more than before is refused with 409, unless widen is true.
@final
class NewSecret1(TypedDict):
    #: Up to 4096 bytes on one line, unless its kind takes more. Only a secret that uses the
    #: sandbox's identity has none.
    value: NotRequired[str]
    kind: NotRequired[SecretKind]
    options: NotRequired[SecretOptions]
    #: The variables that get a placeholder in a sandbox to which it is attached.
    variables: NotRequired[list[str]]
    #: The projects that may use an organisation's secret, which a new one needs. * stands for
    #: all.
    projects: NotRequired[list[str]]
    bindings: NotRequired[list[Binding]]
    #: Guests get the value, and one that sends it is quarantined. It has 12 to 200 bytes, and no
    #: bindings.
    decoy: NotRequired[bool]
    #: Its first use narrows a sandbox to this profile. It stays, even with widen.
    narrow: NotRequired[str]
    #: Replace the old bindings completely, even if the new ones allow more.
    widen: NotRequired[bool]
    #: 0 takes the limit away.
    rate_per_minute: NotRequired[int]
    expires_at: NotRequired[str | Literal["never"]]


@final
class NewSecret2(TypedDict):
    #: The plain form, encrypted to credd's key as docs/secrets.md describes.
    sealed: str


@final
class Secret(TypedDict):
    #: Stays the same until the secret is removed. Forks' copies have the same id.
    id: str
    name: str
    scope: Literal["organisation", "project", "user", "sandbox"]
    #: The user who made it. Only that user or an admin changes it.
    owner: NotRequired[str]
    #: New each time that it is set.
    version: str
    kind: NotRequired[SecretKind]
    options: NotRequired[SecretOptions]
    #: The variables that get a placeholder in a sandbox to which it is attached.
    variables: NotRequired[list[str]]
    #: The projects that may use an organisation's secret. Without it, all may.
    projects: NotRequired[list[str]]
    #: Empty for one that the E2B API made, until its maker uses it in a header rule. A header
    #: with a rule's literal text reads "NAME: (not shown)".
    bindings: list[Binding]
    #: It is a fake, which quarantines a sandbox that sends it.
    decoy: NotRequired[bool]
    #: The profile to which its first use narrows a sandbox.
    narrow: NotRequired[str]
    #: The id of the API key that stored the secret, while it has no bindings.
    maker: NotRequired[str]
    #: In the response to a change: how many forks' copies were changed too.
    forks: NotRequired[int]
    rate_per_minute: NotRequired[int]
    expires_at: NotRequired[str]
    updated_at: str
    created_at: NotRequired[str]
    #: How many times it has been set.
    serial: NotRequired[int]
    #: A restore has brought it back, and root has yet to confirm it.
    held: NotRequired[bool]
    #: For a header rule from the E2B API: the secret whose value it uses.
    source: NotRequired[str]
    #: For a header rule: its value is too short to be masked in responses.
    unmasked: NotRequired[bool]
    #: As given to the E2B API.
    metadata: NotRequired[dict[str, str]]


@final
class Key(TypedDict):
    id: str
    name: str
    organisation: str
    project: str
    role: Role
    #: Absent for a service account.
    user: NotRequired[str]
    #: Present for a browser's session, or a link to one. Its parent has opened it.
    session: NotRequired[bool]
    #: Present for the key of a login.
    login: NotRequired[bool]
    trust: NotRequired[Trust]
    #: Present for an auditor who may read variables' values and commands' arguments.
    reads_values: NotRequired[bool]
    #: The id of the key that made it.
    parent: NotRequired[str]
    prefix: str
    created_at: str
    expires_at: NotRequired[str]
    #: Only in the answer that creates it.
    key: NotRequired[str]


#: An absent field means no limit. CPUs and memory count while a sandbox has a VM.
@final
class Limits(TypedDict):
    sandboxes: NotRequired[int]
    cpus: NotRequired[int]
    memory_mib: NotRequired[int]
    storage_mib: NotRequired[int]


@final
class StorageObjectsItem(TypedDict):
    organisation: NotRequired[str]
    project: NotRequired[str]
    kind: Literal["sandbox", "snapshot", "volume", "template", "cache", "upload"]
    id: NotRequired[str]
    name: NotRequired[str]
    bytes: int
    owner: NotRequired[str]


@final
class Storage(TypedDict):
    organisation: str
    project: str
    #: What the project stores, on all hosts.
    bytes: int
    #: Its quota, if it has one.
    limit_bytes: NotRequired[int]
    #: Room that is kept to suspend its sandboxes on this host.
    set_aside_bytes: int
    #: How much more the project may store on this host. Negative while it is over its bound.
    left_bytes: int
    #: The project's 1000 largest objects on this host. Shared blocks count for the oldest object
    #: that has them.
    objects: list[StorageObjectsItem]


@final
class Quota(TypedDict):
    sandboxes: NotRequired[int]
    cpus: NotRequired[int]
    memory_mib: NotRequired[int]
    storage_mib: NotRequired[int]
    used: Limits


#: The plain form.
@final
class NewSink1(TypedDict):
    type: SinkType
    #: https://..., or for syslog tls://HOST[:PORT]. A chat has none.
    url: NotRequired[str]
    #: A webhook's signing key, a collector's token, a client certificate for syslog with its
    #: key, or a chat's URL.
    token: NotRequired[str]
    #: For otlp, the header in which {} stands for the token.
    header: NotRequired[str]
    format: NotRequired[Literal["json", "ocsf"]]
    #: By default all of them.
    kinds: NotRequired[list[Literal["action", "lifecycle", "egress", "secret"]]]
    #: The records from then on are sent. A new sink otherwise begins now.
    since: NotRequired[str]


@final
class NewSink2(TypedDict):
    #: The plain form, encrypted to credd's key as docs/sinks.md describes.
    sealed: str


@final
class Sink(TypedDict):
    name: str
    type: NotRequired[SinkType]
    #: Of a chat, only the host.
    url: NotRequired[str]
    format: NotRequired[Literal["json", "ocsf"]]
    #: By default all of them.
    kinds: NotRequired[list[Literal["action", "lifecycle", "egress", "secret"]]]
    header: NotRequired[str]
    has_token: NotRequired[bool]
    created_at: str
    #: The id of the key that added it, unless that was a login's.
    key: NotRequired[str]
    #: The user who added it.
    user: NotRequired[str]
    #: How many records its server has taken.
    delivered: int
    #: How many a collector has rejected for good.
    rejected: NotRequired[int]
    delivered_at: NotRequired[str]
    failing_since: NotRequired[str]
    #: Why it is failing.
    failure: NotRequired[str]


@final
class EvidenceKey(TypedDict):
    #: The Ed25519 public key in hexadecimal, as a file's last line names it.
    key: str
    #: The same in PEM, for `bulkhead evidence verify --key`.
    pem: str
    #: The installation's first key has none.
    created_at: NotRequired[str]


@final
class EgressRecord(TypedDict):
    number: int
    time: str
    sandbox: str
    #: The user to whom the sandbox belonged then.
    owner: NotRequired[str]
    #: An upstream record is of a connection that left the host, or was about to.
    kind: Literal["lookup", "connection", "request", "upstream"]
    allowed: bool
    scheme: NotRequired[str]
    host: NotRequired[str]
    port: NotRequired[int]
    method: NotRequired[str]
    #: Without the query.
    path: NotRequired[str]
    address: NotRequired[str]
    rule: NotRequired[str]
    reason: str
    #: How many equal decisions it stands for.
    count: int


@final
class ActionRecord(TypedDict):
    #: In a cluster, the host whose audit chain holds it.
    node: NotRequired[str]
    #: Actions and records of secrets are numbered in one sequence.
    number: int
    time: str
    #: When the action happened, if its record had to wait for credd.
    happened_at: NotRequired[str]
    action: str
    result: Literal["ok", "refused", "failed", "begun", "unknown"]
    #: The code of the error, or why the result is unknown.
    reason: NotRequired[str]
    organisation: str
    project: str
    sandbox: NotRequired[str]
    #: The user to whom the sandbox belonged then.
    owner: NotRequired[str]
    #: The id of the API key that was used or that the token came from, or root.
    key: NotRequired[str]
    #: The user whose key it was.
    user: NotRequired[str]
    #: The kind of token, if the request used one instead of a key.
    token: NotRequired[
        Literal["sandbox", "signed_url", "port", "long_id", "volume", "upload", "session"]
    ]
    #: The client's address.
    address: NotRequired[str]
    #: Such as path, port or egress. A command has program, pid and digest, and argv or shell for
    #: a key that reads values. Its command.exit has pid, exit_code, cause and duration_ms.
    details: NotRequired[dict[str, Any]]
    #: How many repeats of the same action this record stands for.
    count: NotRequired[int]


@final
class SecretRecord(TypedDict):
    #: In a cluster, the host whose audit chain holds it.
    node: NotRequired[str]
    number: int
    time: str
    event: Literal[
        "use",
        "mask",
        "mint",
        "fetch",
        "revoke",
        "refusal",
        "set",
        "delete",
        "attach",
        "ca.rotate",
        "master.rotate",
        "issuer.rotate",
        "evidence.rotate",
        "cluster.join",
        "cluster.found",
        "cluster.enter",
        "s3.renew",
        "proxy.login",
        "tls.import",
        "tls.reset",
        "backup",
        "restore",
        "held.all",
        "held.confirm",
    ]
    result: Literal["ok", "refused", "failed"]
    reason: NotRequired[str]
    organisation: NotRequired[str]
    project: NotRequired[str]
    sandbox: NotRequired[str]
    #: The user to whom the sandbox belonged then.
    owner: NotRequired[str]
    #: The id of the API key that made the change.
    key: NotRequired[str]
    #: The user who made the change, or whose own secret it is.
    user: NotRequired[str]
    secret: NotRequired[str]
    scope: NotRequired[Literal["organisation", "project", "user", "sandbox", "sink"]]
    version: NotRequired[str]
    bindings: NotRequired[list[Binding]]
    kind: NotRequired[SecretKind]
    options: NotRequired[SecretOptions]
    projects: NotRequired[list[str]]
    #: All the secrets that are attached from now on.
    secrets: NotRequired[list[str]]
    host: NotRequired[str]
    port: NotRequired[int]
    method: NotRequired[str]
    #: Without the query.
    path: NotRequired[str]
    #: Of a login by SSH.
    command: NotRequired[str]
    #: Of a login to PostgreSQL.
    database: NotRequired[str]
    count: NotRequired[int]


#: Output that the sandbox no longer keeps.
@final
class Gap(TypedDict):
    bytes: int


#: The stream has begun.
@final
class Ready(TypedDict):
    pass


@final
class FoundRecord1(TypedDict):
    kind: Literal["action"]
    record: ActionRecord


@final
class FoundRecord2(TypedDict):
    kind: Literal["lifecycle"]
    record: Lifecycle


@final
class FoundRecord3(TypedDict):
    kind: Literal["egress"]
    record: EgressRecord


@final
class FoundRecord4(TypedDict):
    kind: Literal["secret"]
    record: SecretRecord


@final
class ActivityStepsItem(TypedDict):
    #: When it begins.
    time: str
    #: Lookups, connections and requests that have passed.
    allowed: int
    denied: int
    secret_uses: int


@final
class Activity(TypedDict):
    #: Oldest first.
    steps: list[ActivityStepsItem]
    #: In a cluster, the hosts that did not answer. Their records are left out.
    missing: list[str]


@final
class Installation(TypedDict):
    version: str
    #: Whether any host emulates its VMs, which is no security boundary.
    emulated: bool
    #: credd's public key, for the console. Absent while credd is down. A program should get it
    #: from the operator, since whoever has taken over api could give another.
    seal_key: NotRequired[str]


@final
class Load(TypedDict):
    sandboxes: int
    cpus: int
    memory_mib: int
    disk_mib: int


@final
class Host(TypedDict):
    #: In a cluster.
    name: NotRequired[str]
    state: Literal["ready", "draining", "stopping", "silent", "lost"]
    version: NotRequired[str]
    engine: NotRequired[str]
    cpu: NotRequired[str]
    host_kernel: NotRequired[str]
    #: The setting confinement.waive.
    waived: NotRequired[str]
    capacity: NotRequired[Load]
    load: NotRequired[Load]
    check: NotRequired[HostCheck]


#: What `bulkhead check` last found on a host.
@final
class HostCheck(TypedDict):
    checked_at: str
    #: How many processes differed from their declarations.
    drifting: int
    audit_intact: bool
    kinds: list[ProcessKind]


@final
class ProcessKindDeclaredPathsItem(TypedDict):
    path: str
    access: list[str]


@final
class ProcessKindDeclared(TypedDict):
    #: Without one, each process has a uid of its own.
    user: NotRequired[str]
    capabilities: NotRequired[list[str]]
    #: How many its filter allows.
    system_calls: int
    #: Absent if it may open any.
    paths: NotRequired[list[ProcessKindDeclaredPathsItem]]


@final
class ProcessKindObserved(TypedDict):
    #: Up to four.
    uids: list[int]
    capabilities: list[str]
    #: declared, different, or another word if the filter could not be read.
    filters: list[str]
    namespaces: list[str]


@final
class ProcessKind(TypedDict):
    name: str
    processes: int
    #: Up to four of the differences.
    drift: list[str]
    declared: ProcessKindDeclared
    observed: ProcessKindObserved


#: A host of the cluster does not answer. Its records come once it does.
@final
class Missing(TypedDict):
    node: str


@final
class Process(TypedDict):
    pid: int
    #: A long list may be truncated.
    argv: list[str]
    shell: bool
    user: str
    terminal: bool
    started_at: str
    output_bytes: int
    exit: NotRequired[Exit]


#: Its text comes from the guest, and may hold control characters.
@final
class Entry(TypedDict):
    name: str
    path: str
    #: The same bytes, percent-encoded. Present only if they are not UTF-8.
    path_encoded: NotRequired[str]
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    #: Four octal digits.
    mode: str
    owner: str
    group: str
    modified_at: str
    #: Where a symbolic link points.
    target: NotRequired[str]
    #: The same bytes, percent-encoded. Present only if they are not UTF-8.
    target_encoded: NotRequired[str]
    target_type: NotRequired[Literal["file", "directory", "symlink", "other"]]


@final
class FileState(TypedDict):
    type: Literal["file", "directory", "symlink", "device", "other"]
    #: Four octal digits.
    mode: str
    uid: int
    gid: int
    #: Of a file, in bytes.
    size: NotRequired[int]
    #: Of a symbolic link, escaped like a path.
    target: NotRequired[str]


@final
class FileChange(TypedDict):
    #: A backslash is doubled, and each byte of what is not printable UTF-8 is written as a
    #: backslash, an x and two hexadecimal digits.
    path: str
    change: Literal["added", "removed", "modified", "unreadable"]
    #: What has been modified.
    differs: NotRequired[list[Literal["type", "content", "mode", "owner", "xattrs"]]]
    before: NotRequired[FileState]
    after: NotRequired[FileState]
    #: The hunks of a unified diff. It may have any control character.
    patch: NotRequired[str]
    #: Why a patch that was asked for is missing.
    no_patch: NotRequired[Literal["binary", "too_large", "unreadable"]]
    #: Why it is unreadable.
    problem: NotRequired[str]


@final
class FileChanges(TypedDict):
    changes: list[FileChange]
    #: If there are more changes, the skip that yields the next ones.
    next_skip: NotRequired[int]
    #: The id of the snapshot that it was compared with.
    snapshot: NotRequired[str]
    #: The template that it was compared with.
    template: NotRequired[str]
    #: That template's version.
    version: NotRequired[str]
    #: The sandbox's own version is not known or has been deleted, so this is the one that has
    #: the tag default now.
    version_assumed: NotRequired[bool]
    #: The sandbox's file system has failed its check, so files may be hidden from the list.
    damaged: bool
    #: The latest writes may be missing: the sandbox is paused, failed or suspended with its
    #: memory, or its guest did not confirm that it had flushed its disk.
    unflushed: bool


@final
class Change(TypedDict):
    #: After overflow, changes have been missed.
    kind: Literal["create", "write", "remove", "rename", "chmod", "overflow"]
    path: str
    #: The same bytes, percent-encoded. Present only if they are not UTF-8.
    path_encoded: NotRequired[str]


#: As the guest reports it. The CPU times are totals over all CPUs since it booted.
@final
class Usage(TypedDict):
    cpu_busy_ms: int
    cpu_idle_ms: int
    memory_used_bytes: int
    memory_cache_bytes: int
    memory_total_bytes: int
    disk_used_bytes: int
    disk_total_bytes: int


@final
class Snapshot(TypedDict):
    id: str
    name: NotRequired[str]
    #: The user to whom it is private. Without one, it is the whole project's.
    owner: NotRequired[str]
    #: Users' names, or * for the whole project.
    shared_with: NotRequired[list[str]]
    #: The sandbox that it was taken of. Absent for an import.
    sandbox: NotRequired[str]
    template: str
    cpus: int
    memory_mib: int
    disk_mib: int
    #: Whether the snapshot includes memory. If not, sandboxes boot from its disk.
    memory: bool
    #: Why the snapshot has no memory.
    reason: NotRequired[str]
    #: Its marks. A sandbox has only what each of them allows.
    narrowed: NotRequired[list[Mark]]
    volumes: NotRequired[list[Mounted]]
    #: The engine that saved the memory. engine_version and cpu also describe that moment.
    engine: NotRequired[str]
    engine_version: NotRequired[str]
    #: The release of the kernel on the host that saved its memory. An import has none.
    host_kernel: NotRequired[str]
    cpu: NotRequired[str]
    created_at: str
    expires_at: NotRequired[str]
    #: The last 20 times that an admin has entered it. Lists leave this out.
    entries: NotRequired[list[AdminEntry]]


@final
class Pool(TypedDict):
    template: str
    cpus: int
    memory_mib: int
    disk_mib: int
    size: int
    ready: int
    #: Why it is not full.
    problem: NotRequired[str]


@final
class Lifecycle(TypedDict):
    time: str
    type: Literal[
        "sandbox.creating",
        "sandbox.running",
        "sandbox.paused",
        "sandbox.suspended",
        "sandbox.rebooting",
        "sandbox.failed",
        "sandbox.deleting",
        "sandbox.deleted",
        "snapshot.created",
        "snapshot.deleted",
        "sandbox.tripped",
        "sandbox.narrowed",
        "sandbox.widened",
        "sandbox.entered",
        "snapshot.entered",
        "approval.requested",
        "approval.granted",
        "approval.denied",
        "sink.failing",
        "sink.recovered",
    ]
    sandbox: NotRequired[str]
    snapshot: NotRequired[str]
    #: The user to whom the sandbox or the snapshot belonged then.
    owner: NotRequired[str]
    #: For an entry, the admin and the reason. For an approval, its id and its rule.
    reason: NotRequired[str]


@final
class E2bDefaults(TypedDict):
    egress: NotRequired[Policy]
    secrets: NotRequired[list[str | Attachment]]
    #: By default, the setting sandbox.cpus.
    cpus: NotRequired[int]
    #: By default, the setting sandbox.memory.
    memory_mib: NotRequired[int]
    #: By default, the setting sandbox.disk. It cannot be less than the template's size.
    disk_mib: NotRequired[int]
    #: From an E2B template's id to a template or snapshot here.
    aliases: NotRequired[dict[str, str]]
    #: Whether a sandbox's ports are public. A create can make public ports private, but not the
    #: reverse. The default is true.
    public_ports: NotRequired[bool]


@final
class Mount(TypedDict):
    #: The volume's name.
    name: str
    #: An absolute path in the guest.
    path: str
    read_only: NotRequired[bool]


@final
class Mounted(TypedDict):
    name: str
    path: str
    read_only: bool
    #: It is a snapshot's copy of the volume of that name, or comes from one.
    copy: NotRequired[bool]


@final
class Volume(TypedDict):
    id: str
    name: str
    size_mib: int
    #: Its marks. A sandbox has only what each of them allows.
    narrowed: NotRequired[list[Mark]]
    created_at: str
    #: The sandboxes that mount it.
    sandboxes: list[str]


@final
class TemplateVersionImage(TypedDict):
    env: NotRequired[Environment]
    user: NotRequired[str]
    cwd: NotRequired[str]
    start: NotRequired[list[str]]
    ready: NotRequired[list[str]]


@final
class TemplateVersion(TypedDict):
    name: str
    version: str
    tags: list[str]
    created_at: str
    cpus: NotRequired[int]
    memory_mib: NotRequired[int]
    disk_mib: NotRequired[int]
    image: NotRequired[TemplateVersionImage]


#: Give one of dockerfile, image, archive and sandbox. Give none to build a template that
#: Bulkhead has a recipe for.
@final
class NewBuild(TypedDict):
    #: NAME or NAME:TAG.
    template: str
    #: If no tag is given here or in template, the version gets the tag default.
    tags: NotRequired[list[str]]
    #: The Dockerfile's text.
    dockerfile: NotRequired[str]
    #: The digest of an uploaded tar file, for the Dockerfile to copy from.
    context: NotRequired[str]
    build_args: NotRequired[dict[str, str]]
    #: A stage of the Dockerfile.
    target: NotRequired[str]
    #: An image in a registry.
    image: NotRequired[str]
    #: The digest of an upload from `docker save`, or of an OCI archive.
    archive: NotRequired[str]
    #: A sandbox whose disk to take.
    sandbox: NotRequired[str]
    #: In place of ENTRYPOINT and CMD. Empty for none.
    start: NotRequired[list[str]]
    #: In place of HEALTHCHECK. Empty for none.
    ready: NotRequired[list[str]]
    #: By default, the setting sandbox.cpus.
    cpus: NotRequired[int]
    #: By default, the setting sandbox.memory.
    memory_mib: NotRequired[int]
    #: By default, the setting sandbox.disk.
    disk_mib: NotRequired[int]
    egress: NotRequired[Policy]
    #: Secrets for RUN steps. A mount of the type secret gets a placeholder for the one that its
    #: id names.
    secrets: NotRequired[list[str | Attachment]]
    #: Secrets for pulling images.
    registry_secrets: NotRequired[list[str | Attachment]]
    #: Run every step, and empty the cache mounts.
    no_cache: NotRequired[bool]
    #: The default is 3600000.
    timeout_ms: NotRequired[int]


@final
class Build(TypedDict):
    id: str
    template: str
    tags: list[str]
    state: Literal["waiting", "building", "ready", "failed", "cancelled"]
    reason: NotRequired[str]
    created_at: str
    ended_at: NotRequired[str]


@final
class Log(TypedDict):
    time: str
    #: One line.
    text: str


@final
class AdminEntry(TypedDict):
    time: str
    admin: str
    reason: str


#: The rule by which a CI job trades its OIDC token for a child of this key. Nobody gets the
#: key itself.
@final
class Trust(TypedDict):
    issuer: str
    audience: str
    #: Each claim must have this value. A value that ends in * is a prefix.
    claims: dict[str, str]


@final
class UserGrantsItem(TypedDict):
    project: str
    role: Role
    #: The person's groups at the provider give it.
    from_groups: NotRequired[bool]


@final
class User(TypedDict):
    name: str
    created_at: str
    offboarded_at: NotRequired[str]
    grants: list[UserGrantsItem]


@final
class HoldingsKeysItem(TypedDict):
    id: str
    name: str
    project: str
    user: NotRequired[str]


@final
class HoldingsSandboxesItem(TypedDict):
    id: str
    name: NotRequired[str]
    project: str
    state: str


@final
class HoldingsSnapshotsItem(TypedDict):
    id: str
    name: NotRequired[str]
    project: str


@final
class HoldingsSecretsItem(TypedDict):
    name: str
    project: str
    sandbox: NotRequired[str]


@final
class HoldingsSharedSecretsItem(TypedDict):
    name: str
    project: NotRequired[str]


@final
class Holdings(TypedDict):
    user: str
    offboarded_at: NotRequired[str]
    #: An offboarding ends these: the user's keys and logins, and the keys that those have made.
    keys: list[HoldingsKeysItem]
    #: It suspends these.
    sandboxes: list[HoldingsSandboxesItem]
    #: It keeps these.
    snapshots: list[HoldingsSnapshotsItem]
    #: It revokes these, which the user has set in the user's scope or in a sandbox's.
    secrets: list[HoldingsSecretsItem]
    #: It keeps these secrets of projects or of the organisation. The user has set them, so
    #: rotate them.
    shared_secrets: list[HoldingsSharedSecretsItem]


@final
class GroupsGroupsItem(TypedDict):
    group: str
    project: str
    role: Role


@final
class Groups(TypedDict):
    groups: list[GroupsGroupsItem]


@final
class Login(TypedDict):
    #: An API key, which is shown only here.
    key: str
    id: str
    user: NotRequired[str]
    organisation: str
    project: str
    role: Role
    #: The latest time at which it ends.
    expires_at: str


#: Give either user or project.
@final
class Sharing(TypedDict):
    user: NotRequired[str]
    #: With every user and service account of the project.
    project: NotRequired[bool]
    #: False takes it away. The default is true.
    shared: NotRequired[bool]


@final
class Handover(TypedDict):
    #: A user with a role in the project.
    owner: str


@final
class Tripwires(TypedDict):
    #: Rules that match as deny rules do, and quarantine the sandbox.
    tripwires: NotRequired[list[str]]
    #: The sandbox is quarantined before it sends more bytes than this.
    budget_bytes: NotRequired[int]
    #: Secrets that are decoys. Every command gets their variables.
    decoys: NotRequired[list[str | Attachment]]


#: A profile that something has been narrowed to, with the rules that it had then.
@final
class Mark(TypedDict):
    profile: str
    #: The secret, rule or volume that it comes from.
    by: str
    at: str
    rules: Policy


@final
class Ceiling(TypedDict):
    ceiling: NotRequired[Policy]


@final
class Approvers(TypedDict):
    #: Whether a sandbox's owner may grant its requests. An admin always may, except for the
    #: admin's own sandbox while this is false.
    owners_approve: bool


@final
class Approval(TypedDict):
    id: str
    sandbox: str
    sandbox_name: NotRequired[str]
    #: The sandbox's.
    owner: NotRequired[str]
    #: The narrowest rule that allows the request. The guest has chosen its text.
    rule: str
    #: The secret whose binding asks.
    secret: NotRequired[str]
    #: For a login by SSH or to PostgreSQL, the command or the database.
    command: NotRequired[str]
    state: Literal["pending", "granted", "used", "denied"]
    once: NotRequired[bool]
    #: How many equal requests it stands for.
    count: int
    created_at: str
    decided_at: NotRequired[str]
    decided_by: NotRequired[str]
    #: Absent for a grant that lasts as long as the sandbox.
    expires_at: NotRequired[str]


@final
class GetHealthResult(TypedDict):
    status: Literal["ok"]


@final
class ListHostsResult(TypedDict):
    hosts: list[Host]


@final
class GetSummaryResultStatesItem(TypedDict):
    state: str
    count: int


@final
class GetSummaryResult(TypedDict):
    #: A state that no sandbox has is left out.
    states: list[GetSummaryResultStatesItem]


@final
class ListSandboxesResult(TypedDict):
    sandboxes: list[Sandbox]
    #: Absent on the last page. A page may be shorter than the limit and not be the last.
    next_cursor: NotRequired[str]


@final
class ListCommandsResult(TypedDict):
    commands: list[Process]


@final
class ListProjectsResult(TypedDict):
    projects: list[Project]


@final
class ListKeysResult(TypedDict):
    keys: list[Key]
    next_cursor: NotRequired[str]


@final
class GetCallerResultProjectsItem(TypedDict):
    project: str
    role: Role


@final
class GetCallerResult(TypedDict):
    #: Absent for a service account.
    user: NotRequired[str]
    organisation: str
    project: str
    role: Role
    #: The key's id.
    key: str
    key_name: str
    expires_at: NotRequired[str]
    projects: list[GetCallerResultProjectsItem]


@final
class GetLoginMethodsResult(TypedDict):
    single_sign_on: bool


@final
class BeginLoginResult(TypedDict):
    #: To pass to finishLogin.
    handle: str
    #: For the person's browser.
    url: str
    #: In the device flow, the code that the provider's page must show.
    user_code: NotRequired[str]
    #: In the device flow, the seconds between two calls of finishLogin.
    interval: NotRequired[int]
    #: In seconds.
    expires_in: int


@final
class FinishLoginResult1(TypedDict):
    pending: bool
    #: Wait 5 seconds longer between calls.
    slow_down: bool


@final
class CreateSessionLinkResult(TypedDict):
    ticket: str
    #: Five minutes from now.
    expires_at: str


@final
class OpenSessionResult(TypedDict):
    #: Send it as X-Bulkhead-Session with each request, along with the cookie.
    proof: str
    #: The latest time at which it ends.
    expires_at: str


@final
class ListUsersResult(TypedDict):
    users: list[User]
    next_cursor: NotRequired[str]


@final
class ListApprovalsResult(TypedDict):
    approvals: list[Approval]
    next_cursor: NotRequired[str]


@final
class SuggestEgressResultRulesItem(TypedDict):
    rule: str
    #: After a lookup, the port is a guess.
    seen_as: Literal["lookup", "connection", "request"]
    denied: bool


@final
class SuggestEgressResult(TypedDict):
    rules: list[SuggestEgressResultRulesItem]


@final
class CheckEgressResult(TypedDict):
    allowed: bool
    #: If it is not allowed, the narrowest rule that matches it.
    narrowest_rule: NotRequired[str]
    #: It would wait for an approval.
    asks: NotRequired[bool]
    rule: NotRequired[str]
    reason: str
    message: str
    #: Whether the gateway reads the requests on such a connection.
    inspected: NotRequired[bool]
    note: NotRequired[str]


@final
class GetEgressCaResult(TypedDict):
    certificate: str


@final
class ListSecretsResult(TypedDict):
    secrets: list[Secret]
    next_cursor: NotRequired[str]


@final
class TestSecretResult(TypedDict):
    steps: list[str]


@final
class GetIssuerResult(TypedDict):
    issuer: str
    jwks_uri: str
    response_types_supported: NotRequired[list[str]]
    subject_types_supported: NotRequired[list[str]]
    id_token_signing_alg_values_supported: NotRequired[list[str]]
    claims_supported: NotRequired[list[str]]


@final
class GetIssuerKeysResultKeysItem(TypedDict):
    kty: str
    alg: NotRequired[str]
    use: NotRequired[str]
    kid: str
    n: str
    e: str


@final
class GetIssuerKeysResult(TypedDict):
    keys: list[GetIssuerKeysResultKeysItem]


@final
class SearchRecordsResult(TypedDict):
    records: list[FoundRecord]
    #: Absent on the last page.
    next_cursor: NotRequired[str]
    #: On the first page. From this cursor, /records has just the records that are newer.
    follow_cursor: NotRequired[str]
    #: In a cluster, the hosts that did not answer. Their records are left out.
    missing: list[str]


@final
class ReadEgressAuditResult(TypedDict):
    records: list[EgressRecord]
    cursor: str
    more: bool


@final
class ReadSecretAuditResult(TypedDict):
    records: list[SecretRecord]
    cursor: str
    more: bool
    #: In a cluster, the hosts that did not answer. Later pages have their records.
    missing: NotRequired[list[str]]


@final
class ReadActionAuditResult(TypedDict):
    records: list[ActionRecord]
    cursor: str
    more: bool
    #: In a cluster, the hosts that did not answer. Later pages have their records.
    missing: NotRequired[list[str]]


@final
class VerifyAuditResult(TypedDict):
    first: int
    last: int
    #: The last record's MAC.
    head: str


@final
class ListSinksResult(TypedDict):
    sinks: list[Sink]


@final
class ListEvidenceKeysResult(TypedDict):
    keys: list[EvidenceKey]


@final
class ListDirectoryResult(TypedDict):
    entries: list[Entry]


@final
class GetPortTokenResult(TypedDict):
    token: str


@final
class ForkSandboxResult(TypedDict):
    sandboxes: list[Sandbox]


@final
class ListSnapshotsResult(TypedDict):
    snapshots: list[Snapshot]
    #: Absent on the last page.
    next_cursor: NotRequired[str]


@final
class ListPoolsResult(TypedDict):
    pools: list[Pool]


@final
class ListTemplatesResult(TypedDict):
    versions: list[TemplateVersion]


@final
class GetTemplateResult(TypedDict):
    versions: list[TemplateVersion]


@final
class ListBuildsResult(TypedDict):
    builds: list[Build]


@final
class PruneTemplatesResult(TypedDict):
    versions: int
    steps: int
    uploads: int


@final
class ListUploadsResultUploadsItem(TypedDict):
    #: The upload's SHA-256. For an upload from the E2B API it is a name that begins with `e2b:`,
    #: which can be used to delete it.
    digest: str
    bytes: int
    created_at: str
    used_at: str


@final
class ListUploadsResult(TypedDict):
    uploads: list[ListUploadsResultUploadsItem]
    next_cursor: NotRequired[str]


@final
class GetUploadResult(TypedDict):
    bytes: int


@final
class ListVolumesResult(TypedDict):
    volumes: list[Volume]


#: An auditor gets hidden:DIGEST for each value, unless the key has reads_values.
Environment: TypeAlias = dict[str, str]
#: A piece of output: as text if it is UTF-8 by itself, and otherwise as base64.
Output: TypeAlias = Output1 | Output2
Labels: TypeAlias = dict[str, str]
#: Labels to set. A null removes one, and the rest stay.
LabelChanges: TypeAlias = dict[str, str | None]
#: Unique in the project, and not shaped like an id. Paths take only ids; listSandboxes finds
#: one by its name.
SandboxName: TypeAlias = str
#: admin and organisation-auditor hold in every project of the organisation.
Role: TypeAlias = Literal["admin", "project-admin", "user", "auditor", "organisation-auditor"]
#: How the value is used, as docs/credentials.md describes. A secret without one has the kind
#: header.
SecretKind: TypeAlias = Literal[
    "header",
    "oauth-client",
    "oauth-refresh",
    "github-app",
    "gcp",
    "aws",
    "identity",
    "ssh",
    "postgres",
    "client-certificate",
]
NewSecret: TypeAlias = NewSecret1 | NewSecret2
SinkType: TypeAlias = Literal["webhook", "otlp", "syslog", "chat"]
NewSink: TypeAlias = NewSink1 | NewSink2
FoundRecord: TypeAlias = FoundRecord1 | FoundRecord2 | FoundRecord3 | FoundRecord4
