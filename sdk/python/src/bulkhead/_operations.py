# Written by `scripts/python-sdk generate` from services/api/openapi.json. Do not edit.
"""For each operation of the API, a function that describes its request."""

from typing import Any, Literal

from bulkhead import types
from bulkhead._call import Call, present, segment


def get_health() -> Call[types.GetHealthResult]:
    """Check that the API serves."""
    return Call("GET", "/api/v1/health")


def get_open_api() -> Call[dict[str, Any]]:
    """Get this document."""
    return Call("GET", "/api/v1/openapi.json")


def get_installation() -> Call[types.Installation]:
    """Describe the installation."""
    return Call("GET", "/api/v1/installation")


def list_hosts() -> Call[types.ListHostsResult]:
    """List the hosts, with their engines and their last checks."""
    return Call("GET", "/api/v1/hosts")


def get_summary() -> Call[types.GetSummaryResult]:
    """Count the sandboxes in each state."""
    return Call("GET", "/api/v1/summary")


def get_activity(
    *, steps: int | None = None, step_seconds: int | None = None
) -> Call[types.Activity]:
    """Count the gateway's decisions and the uses of secrets over time."""
    return Call("GET", "/api/v1/activity", query=present(steps=steps, step_seconds=step_seconds))


def get_project() -> Call[types.Project]:
    """Get the key's project."""
    return Call("GET", "/api/v1/project")


def list_sandboxes(
    *,
    limit: int | None = None,
    cursor: str | None = None,
    state: str | None = None,
    label: list[str] | None = None,
    newest_first: bool | None = None,
    search: str | None = None,
    forked_from: str | None = None,
    match: str | None = None,
    owner: str | None = None,
    mine: bool | None = None,
) -> Call[types.ListSandboxesResult]:
    """List sandboxes, oldest first."""
    return Call(
        "GET",
        "/api/v1/sandboxes",
        query=present(
            limit=limit,
            cursor=cursor,
            state=state,
            label=label,
            newest_first=newest_first,
            search=search,
            forked_from=forked_from,
            match=match,
            owner=owner,
            mine=mine,
        ),
    )


def create_sandbox(
    *,
    template: str | None = None,
    name: types.SandboxName | None = None,
    cpus: int | None = None,
    memory_mib: int | None = None,
    env: types.Environment | None = None,
    labels: types.Labels | None = None,
    egress: types.Policy | None = None,
    secrets: list[str | types.Attachment] | None = None,
    secret_rate_per_minute: int | None = None,
    disk_mib: int | None = None,
    snapshot: str | None = None,
    boot: bool | None = None,
    unattended_timeout_ms: int | None = None,
    idle_timeout_ms: int | None = None,
    idle_action: Literal["pause", "suspend", "delete"] | None = None,
    auto_wake: bool | None = None,
    lifetime_action: Literal["pause", "suspend", "delete"] | None = None,
    max_lifetime_ms: int | None = None,
    volumes: list[types.Mount] | None = None,
) -> Call[types.Sandbox]:
    """Create a sandbox."""
    return Call(
        "POST",
        "/api/v1/sandboxes",
        body=present(
            template=template,
            name=name,
            cpus=cpus,
            memory_mib=memory_mib,
            env=env,
            labels=labels,
            egress=egress,
            secrets=secrets,
            secret_rate_per_minute=secret_rate_per_minute,
            disk_mib=disk_mib,
            snapshot=snapshot,
            boot=boot,
            unattended_timeout_ms=unattended_timeout_ms,
            idle_timeout_ms=idle_timeout_ms,
            idle_action=idle_action,
            auto_wake=auto_wake,
            lifetime_action=lifetime_action,
            max_lifetime_ms=max_lifetime_ms,
            volumes=volumes,
        ),
        keyed=True,
    )


def get_sandbox(id: str) -> Call[types.Sandbox]:
    """Get a sandbox."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}")


def delete_sandbox(id: str) -> Call[None]:
    """Delete a sandbox and its disk."""
    return Call("DELETE", f"/api/v1/sandboxes/{segment(id)}")


def update_sandbox(
    id: str,
    *,
    unattended_timeout_ms: int | None = None,
    idle_timeout_ms: int | None = None,
    idle_action: Literal["pause", "suspend", "delete"] | None = None,
    auto_wake: bool | None = None,
    lifetime_action: Literal["pause", "suspend", "delete"] | None = None,
    max_lifetime_ms: int | None = None,
    name: types.SandboxName | None = None,
    labels: types.LabelChanges | None = None,
) -> Call[types.Sandbox]:
    """Change a sandbox's name, labels or timers."""
    return Call(
        "PATCH",
        f"/api/v1/sandboxes/{segment(id)}",
        body=present(
            unattended_timeout_ms=unattended_timeout_ms,
            idle_timeout_ms=idle_timeout_ms,
            idle_action=idle_action,
            auto_wake=auto_wake,
            lifetime_action=lifetime_action,
            max_lifetime_ms=max_lifetime_ms,
            name=name,
            labels=labels,
        ),
    )


def run_to_end(
    id: str,
    *,
    argv: list[str] | None = None,
    shell: str | None = None,
    user: str | None = None,
    cwd: str | None = None,
    env: types.Environment | None = None,
    timeout_ms: int | None = None,
    output_limit: int | None = None,
) -> Call[types.Result]:
    """Run a command and return its output."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/run",
        body=present(
            argv=argv,
            shell=shell,
            user=user,
            cwd=cwd,
            env=env,
            timeout_ms=timeout_ms,
            output_limit=output_limit,
        ),
        keyed=True,
    )


def run_command(
    id: str,
    *,
    argv: list[str] | None = None,
    shell: str | None = None,
    user: str | None = None,
    cwd: str | None = None,
    env: types.Environment | None = None,
    timeout_ms: int | None = None,
    stdin: bool | None = None,
    terminal: types.CommandTerminal | None = None,
    background: bool | None = None,
    kill_on_disconnect: bool | None = None,
) -> Call[types.Start]:
    """Run a command and stream its output."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/commands",
        body=present(
            argv=argv,
            shell=shell,
            user=user,
            cwd=cwd,
            env=env,
            timeout_ms=timeout_ms,
            stdin=stdin,
            terminal=terminal,
            background=background,
            kill_on_disconnect=kill_on_disconnect,
        ),
        keyed=True,
    )


def list_commands(id: str) -> Call[types.ListCommandsResult]:
    """List running and recently ended commands."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}/commands")


def list_projects() -> Call[types.ListProjectsResult]:
    """List the organisation's projects."""
    return Call("GET", "/api/v1/projects")


def create_project(name: str) -> Call[types.Project]:
    """Make a project, unless it exists."""
    return Call("PUT", f"/api/v1/projects/{segment(name)}")


def get_storage() -> Call[types.Storage]:
    """Show what uses the project's storage."""
    return Call("GET", "/api/v1/storage")


def get_quota(name: str) -> Call[types.Quota]:
    """Get a project's limits and use."""
    return Call("GET", f"/api/v1/projects/{segment(name)}/quota")


def set_quota(
    name: str,
    *,
    sandboxes: int | None = None,
    cpus: int | None = None,
    memory_mib: int | None = None,
    storage_mib: int | None = None,
) -> Call[types.Quota]:
    """Replace a project's limits."""
    return Call(
        "PUT",
        f"/api/v1/projects/{segment(name)}/quota",
        body=present(
            sandboxes=sandboxes, cpus=cpus, memory_mib=memory_mib, storage_mib=storage_mib
        ),
    )


def list_keys(*, cursor: str | None = None) -> Call[types.ListKeysResult]:
    """List the keys that the caller manages."""
    return Call("GET", "/api/v1/keys", query=present(cursor=cursor))


def create_key(
    *,
    name: str,
    organisation: str | None = None,
    project: str | None = None,
    role: types.Role | None = None,
    user: str | None = None,
    trust: types.Trust | None = None,
    reads_values: bool | None = None,
    expires_at: str | None = None,
) -> Call[types.Key]:
    """Make a key."""
    return Call(
        "POST",
        "/api/v1/keys",
        body=present(
            name=name,
            organisation=organisation,
            project=project,
            role=role,
            user=user,
            trust=trust,
            reads_values=reads_values,
            expires_at=expires_at,
        ),
    )


def revoke_key(id: str, *, keep_children: bool | None = None) -> Call[None]:
    """Revoke a key, its tokens and the keys that it has made."""
    return Call("DELETE", f"/api/v1/keys/{segment(id)}", query=present(keep_children=keep_children))


def get_caller() -> Call[types.GetCallerResult]:
    """Say whose key this is, and what it opens."""
    return Call("GET", "/api/v1/whoami")


def get_login_methods() -> Call[types.GetLoginMethodsResult]:
    """Say whether people can log in through a provider."""
    return Call("GET", "/api/v1/login")


def begin_login(
    *, redirect_uri: str | None = None, code_challenge: str | None = None, state: str | None = None
) -> Call[types.BeginLoginResult]:
    """Begin a login at the OpenID provider."""
    return Call(
        "POST",
        "/api/v1/login",
        body=present(redirect_uri=redirect_uri, code_challenge=code_challenge, state=state),
    )


def finish_login(
    *,
    handle: str,
    code: str | None = None,
    code_verifier: str | None = None,
    project: str | None = None,
) -> Call[types.Login | types.FinishLoginResult1]:
    """Finish a login, and get its key."""
    return Call(
        "POST",
        "/api/v1/login/finish",
        body=present(handle=handle, code=code, code_verifier=code_verifier, project=project),
    )


def trade_token(*, key_id: str, token: str) -> Call[types.Login]:
    """Trade a CI job's OIDC token for a key."""
    return Call("POST", "/api/v1/login/trade", body=present(key_id=key_id, token=token))


def create_session_link() -> Call[types.CreateSessionLinkResult]:
    """Make a link that opens a browser's session once."""
    return Call("POST", "/api/v1/sessions/links")


def open_session(
    *,
    ticket: str | None = None,
    handle: str | None = None,
    code: str | None = None,
    code_verifier: str | None = None,
) -> Call[types.OpenSessionResult]:
    """Open a browser's session."""
    return Call(
        "POST",
        "/api/v1/sessions",
        body=present(ticket=ticket, handle=handle, code=code, code_verifier=code_verifier),
    )


def log_out() -> Call[None]:
    """End the login whose key this is."""
    return Call("POST", "/api/v1/logout")


def list_users(*, cursor: str | None = None) -> Call[types.ListUsersResult]:
    """List users."""
    return Call("GET", "/api/v1/users", query=present(cursor=cursor))


def add_user(
    *,
    name: str,
    project: str | None = None,
    role: types.Role | None = None,
    restore: bool | None = None,
) -> Call[types.User]:
    """Add a user."""
    return Call(
        "POST",
        "/api/v1/users",
        body=present(name=name, project=project, role=role, restore=restore),
    )


def grant_role(user: str, name: str, *, role: types.Role) -> Call[types.User]:
    """Give a user a role in a project."""
    return Call(
        "PUT", f"/api/v1/users/{segment(user)}/grants/{segment(name)}", body=present(role=role)
    )


def remove_role(user: str, name: str) -> Call[None]:
    """Take a user's role in a project away."""
    return Call("DELETE", f"/api/v1/users/{segment(user)}/grants/{segment(name)}")


def get_user_quota(user: str) -> Call[types.Quota]:
    """Get a user's limits and use, in all projects."""
    return Call("GET", f"/api/v1/users/{segment(user)}/quota")


def set_user_quota(
    user: str,
    *,
    sandboxes: int | None = None,
    cpus: int | None = None,
    memory_mib: int | None = None,
) -> Call[types.Quota]:
    """Replace a user's limits."""
    return Call(
        "PUT",
        f"/api/v1/users/{segment(user)}/quota",
        body=present(sandboxes=sandboxes, cpus=cpus, memory_mib=memory_mib),
    )


def get_holdings(user: str) -> Call[types.Holdings]:
    """Show what an offboarding would do."""
    return Call("GET", f"/api/v1/users/{segment(user)}/holdings")


def offboard_user(user: str) -> Call[types.Holdings]:
    """Offboard a user."""
    return Call("POST", f"/api/v1/users/{segment(user)}/offboard")


def list_groups() -> Call[types.Groups]:
    """List the provider's groups that have roles."""
    return Call("GET", "/api/v1/groups")


def map_group(
    *, group: str, project: str | None = None, role: types.Role | None = None
) -> Call[types.Groups]:
    """Give a group a role in a project."""
    return Call("PATCH", "/api/v1/groups", body=present(group=group, project=project, role=role))


def get_tripwires(name: str) -> Call[types.Tripwires]:
    """Get a project's tripwires."""
    return Call("GET", f"/api/v1/projects/{segment(name)}/tripwires")


def set_tripwires(
    name: str,
    *,
    tripwires: list[str] | None = None,
    budget_bytes: int | None = None,
    decoys: list[str | types.Attachment] | None = None,
) -> Call[types.Tripwires]:
    """Replace a project's tripwires."""
    return Call(
        "PUT",
        f"/api/v1/projects/{segment(name)}/tripwires",
        body=present(tripwires=tripwires, budget_bytes=budget_bytes, decoys=decoys),
    )


def get_ceiling(name: str) -> Call[types.Ceiling]:
    """Get a project's ceiling on egress."""
    return Call("GET", f"/api/v1/projects/{segment(name)}/ceiling")


def set_ceiling(name: str, *, ceiling: types.Policy | None = None) -> Call[types.Ceiling]:
    """Replace or remove a project's ceiling on egress."""
    return Call("PUT", f"/api/v1/projects/{segment(name)}/ceiling", body=present(ceiling=ceiling))


def get_approvers(name: str) -> Call[types.Approvers]:
    """Get who approves in a project."""
    return Call("GET", f"/api/v1/projects/{segment(name)}/approvals")


def set_approvers(name: str, *, owners_approve: bool) -> Call[types.Approvers]:
    """Set who approves in a project."""
    return Call(
        "PUT",
        f"/api/v1/projects/{segment(name)}/approvals",
        body=present(owners_approve=owners_approve),
    )


def list_approvals(
    *,
    sandbox: str | None = None,
    state: Literal["pending", "granted", "used", "denied"] | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Call[types.ListApprovalsResult]:
    """List requests for approvals, oldest first."""
    return Call(
        "GET",
        "/api/v1/approvals",
        query=present(sandbox=sandbox, state=state, limit=limit, cursor=cursor),
    )


def grant_approval(
    approval: str, *, once: bool | None = None, duration_ms: int | None = None
) -> Call[types.Approval]:
    """Let a request pass, and others just like it."""
    return Call(
        "POST",
        f"/api/v1/approvals/{segment(approval)}/grant",
        body=present(once=once, duration_ms=duration_ms),
    )


def deny_approval(approval: str) -> Call[types.Approval]:
    """Refuse a request, or take a grant back."""
    return Call("POST", f"/api/v1/approvals/{segment(approval)}/deny")


def share_sandbox(
    id: str, *, user: str | None = None, project: bool | None = None, shared: bool | None = None
) -> Call[types.Sandbox]:
    """Open a user's sandbox to others, or close it."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/share",
        body=present(user=user, project=project, shared=shared),
    )


def hand_over_sandbox(id: str, *, owner: str) -> Call[types.Sandbox]:
    """Give a user's sandbox to another user."""
    return Call("PUT", f"/api/v1/sandboxes/{segment(id)}/owner", body=present(owner=owner))


def share_snapshot(
    snapshot: str,
    *,
    user: str | None = None,
    project: bool | None = None,
    shared: bool | None = None,
) -> Call[types.Snapshot]:
    """Open a user's snapshot to others, or close it."""
    return Call(
        "POST",
        f"/api/v1/snapshots/{segment(snapshot)}/share",
        body=present(user=user, project=project, shared=shared),
    )


def hand_over_snapshot(snapshot: str, *, owner: str) -> Call[types.Snapshot]:
    """Give a user's snapshot to another user."""
    return Call("PUT", f"/api/v1/snapshots/{segment(snapshot)}/owner", body=present(owner=owner))


def set_egress(
    id: str,
    *,
    allow: list[str] | None = None,
    deny: list[str] | None = None,
    ask: list[str] | None = None,
    tripwires: list[str] | None = None,
    budget_bytes: int | None = None,
    narrow: list[str] | None = None,
    internet: bool | None = None,
    precedence: Literal["deny", "allow"] | None = None,
    profiles: list[str] | None = None,
    within: dict[str, Any] | None = None,
) -> Call[types.Policy]:
    """Replace a sandbox's egress policy."""
    return Call(
        "PUT",
        f"/api/v1/sandboxes/{segment(id)}/egress",
        body=present(
            allow=allow,
            deny=deny,
            ask=ask,
            tripwires=tripwires,
            budget_bytes=budget_bytes,
            narrow=narrow,
            internet=internet,
            precedence=precedence,
            profiles=profiles,
            within=within,
        ),
    )


def change_egress(
    id: str, *, add: types.Policy | None = None, remove: types.Policy | None = None
) -> Call[types.Policy]:
    """Add rules to a sandbox's egress policy, and take rules from it."""
    return Call(
        "PATCH", f"/api/v1/sandboxes/{segment(id)}/egress", body=present(add=add, remove=remove)
    )


def suggest_egress(id: str) -> Call[types.SuggestEgressResult]:
    """Get the narrowest rules that allow what a sandbox has tried."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}/egress/suggestions")


def check_egress(
    *,
    attempt: str,
    sandbox: str | None = None,
    egress: types.Policy | None = None,
    secrets: list[str | types.Attachment] | None = None,
) -> Call[types.CheckEgressResult]:
    """Explain a decision without any traffic."""
    return Call(
        "POST",
        "/api/v1/egress/check",
        body=present(attempt=attempt, sandbox=sandbox, egress=egress, secrets=secrets),
    )


def get_egress_ca() -> Call[types.GetEgressCaResult]:
    """Get the root certificate that sandboxes trust."""
    return Call("GET", "/api/v1/egress/ca")


def list_secrets(
    *,
    scope: Literal["organisation", "project", "user", "sandbox"] | None = None,
    sandbox: str | None = None,
    cursor: str | None = None,
) -> Call[types.ListSecretsResult]:
    """List the secrets of one scope, without their values."""
    return Call(
        "GET", "/api/v1/secrets", query=present(scope=scope, sandbox=sandbox, cursor=cursor)
    )


def set_secret(
    name: str,
    *,
    scope: Literal["organisation", "project", "user", "sandbox"] | None = None,
    sandbox: str | None = None,
    body: types.NewSecret,
) -> Call[types.Secret]:
    """Store or rotate a secret."""
    return Call(
        "PUT",
        f"/api/v1/secrets/{segment(name)}",
        query=present(scope=scope, sandbox=sandbox),
        body=body,
    )


def delete_secret(
    name: str,
    *,
    scope: Literal["organisation", "project", "user", "sandbox"] | None = None,
    sandbox: str | None = None,
) -> Call[None]:
    """Revoke a secret."""
    return Call(
        "DELETE", f"/api/v1/secrets/{segment(name)}", query=present(scope=scope, sandbox=sandbox)
    )


def test_secret(
    name: str,
    *,
    scope: Literal["organisation", "project", "user", "sandbox"] | None = None,
    sandbox: str | None = None,
    path: str | None = None,
) -> Call[types.TestSecretResult]:
    """Try a secret without a sandbox."""
    return Call(
        "POST",
        f"/api/v1/secrets/{segment(name)}/test",
        query=present(scope=scope, sandbox=sandbox),
        body=present(path=path),
    )


def get_issuer() -> Call[types.GetIssuerResult]:
    """Describe the issuer of sandboxes' identity tokens."""
    return Call("GET", "/.well-known/openid-configuration")


def get_issuer_keys() -> Call[types.GetIssuerKeysResult]:
    """Get the keys that verify sandboxes' identity tokens."""
    return Call("GET", "/.well-known/jwks.json")


def attach_secret(
    id: str,
    name: str,
    *,
    scope: Literal["organisation", "project", "sandbox"] | None = None,
    env: str | None = None,
) -> Call[types.Sandbox]:
    """Let a sandbox use a secret."""
    return Call(
        "PUT",
        f"/api/v1/sandboxes/{segment(id)}/secrets/{segment(name)}",
        body=present(scope=scope, env=env),
    )


def detach_secret(id: str, name: str) -> Call[types.Sandbox]:
    """Take a secret from a sandbox."""
    return Call("DELETE", f"/api/v1/sandboxes/{segment(id)}/secrets/{segment(name)}")


def follow_records(
    *,
    kinds: str | None = None,
    sandbox: str | None = None,
    since: str | None = None,
    cursor: str | None = None,
    follow: bool | None = None,
) -> Call[None]:
    """Follow all of the project's records."""
    return Call(
        "GET",
        "/api/v1/records",
        query=present(kinds=kinds, sandbox=sandbox, since=since, cursor=cursor, follow=follow),
    )


def search_records(
    *,
    kinds: str | None = None,
    sandbox: str | None = None,
    text: str | None = None,
    denied: bool | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Call[types.SearchRecordsResult]:
    """Search all of the project's records, newest first."""
    return Call(
        "GET",
        "/api/v1/records/search",
        query=present(
            kinds=kinds,
            sandbox=sandbox,
            text=text,
            denied=denied,
            since=since,
            until=until,
            limit=limit,
            cursor=cursor,
        ),
    )


def read_egress_audit(
    *,
    sandbox: str | None = None,
    since: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> Call[types.ReadEgressAuditResult]:
    """Read the gateway's decisions."""
    return Call(
        "GET",
        "/api/v1/audit/egress",
        query=present(sandbox=sandbox, since=since, cursor=cursor, limit=limit),
    )


def read_secret_audit(
    *,
    sandbox: str | None = None,
    since: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> Call[types.ReadSecretAuditResult]:
    """Read the uses, refusals and changes of secrets."""
    return Call(
        "GET",
        "/api/v1/audit/secrets",
        query=present(sandbox=sandbox, since=since, cursor=cursor, limit=limit),
    )


def read_action_audit(
    *,
    sandbox: str | None = None,
    since: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> Call[types.ReadActionAuditResult]:
    """Read the records of actions."""
    return Call(
        "GET",
        "/api/v1/audit/actions",
        query=present(sandbox=sandbox, since=since, cursor=cursor, limit=limit),
    )


def verify_audit() -> Call[types.VerifyAuditResult]:
    """Verify the audit chain."""
    return Call("POST", "/api/v1/audit/verify")


def export_evidence(id: str) -> Call[None]:
    """Download a sandbox's history as a signed file."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}/evidence")


def list_sinks() -> Call[types.ListSinksResult]:
    """List the project's sinks."""
    return Call("GET", "/api/v1/sinks")


def set_sink(name: str, *, body: types.NewSink) -> Call[types.Sink]:
    """Add a sink, or replace its definition."""
    return Call("PUT", f"/api/v1/sinks/{segment(name)}", body=body)


def delete_sink(name: str) -> Call[None]:
    """Remove a sink and its token."""
    return Call("DELETE", f"/api/v1/sinks/{segment(name)}")


def test_sink(name: str) -> Call[None]:
    """Send a sink a test record."""
    return Call("POST", f"/api/v1/sinks/{segment(name)}/test")


def list_evidence_keys() -> Call[types.ListEvidenceKeysResult]:
    """List the public keys that verify evidence."""
    return Call("GET", "/api/v1/evidence/keys")


def get_metrics() -> Call[None]:
    """Read the host's metrics."""
    return Call("GET", "/api/v1/metrics")


def reboot_sandbox(id: str) -> Call[types.Sandbox]:
    """Boot a sandbox again from its disk."""
    return Call("POST", f"/api/v1/sandboxes/{segment(id)}/reboot")


def resize_sandbox(
    id: str, *, cpus: int | None = None, memory_mib: int | None = None, disk_mib: int | None = None
) -> Call[types.Sandbox]:
    """Reboot a sandbox at another size."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/resize",
        body=present(cpus=cpus, memory_mib=memory_mib, disk_mib=disk_mib),
    )


def get_usage(id: str) -> Call[types.Usage]:
    """Read a sandbox's use of CPU, memory and disk."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}/usage")


def get_command(id: str, pid: int) -> Call[types.Process]:
    """Describe a command."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}")


def kill_command(id: str, pid: int) -> Call[None]:
    """Kill a command and all that it has started."""
    return Call("DELETE", f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}")


def attach_command(id: str, pid: int, *, after: int | None = None) -> Call[None]:
    """Read a command's output and exit."""
    return Call(
        "GET",
        f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}/events",
        query=present(after=after),
    )


def wait_command(id: str, pid: int, *, timeout_ms: int | None = None) -> Call[types.Exit]:
    """Wait for a command to end."""
    return Call(
        "GET",
        f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}/exit",
        query=present(timeout_ms=timeout_ms),
    )


def send_input(id: str, pid: int, *, close: bool | None = None) -> Call[None]:
    """Stream bytes to a command's input."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}/input",
        query=present(close=close),
    )


def signal_command(id: str, pid: int, *, signal: int, tree: bool | None = None) -> Call[None]:
    """Send a signal."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}/signal",
        body=present(signal=signal, tree=tree),
    )


def resize_terminal(id: str, pid: int, *, columns: int, rows: int) -> Call[None]:
    """Resize a command's terminal."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/commands/{segment(pid)}/resize",
        body=present(columns=columns, rows=rows),
    )


def read_file(
    id: str, *, path: str, user: str | None = None, sparse: bool | None = None
) -> Call[None]:
    """Download a file."""
    return Call(
        "GET",
        f"/api/v1/sandboxes/{segment(id)}/files",
        query=present(path=path, user=user, sparse=sparse),
    )


def write_file(
    id: str,
    *,
    path: str,
    user: str | None = None,
    mode: str | None = None,
    offset: int | None = None,
    append: bool | None = None,
) -> Call[types.Entry]:
    """Upload a file."""
    return Call(
        "PUT",
        f"/api/v1/sandboxes/{segment(id)}/files",
        query=present(path=path, user=user, mode=mode, offset=offset, append=append),
    )


def remove_file(
    id: str, *, path: str, user: str | None = None, recursive: bool | None = None
) -> Call[None]:
    """Remove a file, link or directory."""
    return Call(
        "DELETE",
        f"/api/v1/sandboxes/{segment(id)}/files",
        query=present(path=path, user=user, recursive=recursive),
    )


def read_archive(
    id: str,
    *,
    path: str,
    user: str | None = None,
    exclude: str | None = None,
    report: bool | None = None,
) -> Call[None]:
    """Download a tree as tar."""
    return Call(
        "GET",
        f"/api/v1/sandboxes/{segment(id)}/files/archive",
        query=present(path=path, user=user, exclude=exclude, report=report),
    )


def write_archive(id: str, *, path: str, user: str | None = None) -> Call[None]:
    """Unpack tar below a path."""
    return Call(
        "PUT", f"/api/v1/sandboxes/{segment(id)}/files/archive", query=present(path=path, user=user)
    )


def stat_file(id: str, *, path: str, user: str | None = None) -> Call[types.Entry]:
    """Describe a path, without following a link."""
    return Call(
        "GET", f"/api/v1/sandboxes/{segment(id)}/files/stat", query=present(path=path, user=user)
    )


def list_directory(
    id: str, *, path: str, user: str | None = None, depth: int | None = None
) -> Call[types.ListDirectoryResult]:
    """List a directory."""
    return Call(
        "GET",
        f"/api/v1/sandboxes/{segment(id)}/files/list",
        query=present(path=path, user=user, depth=depth),
    )


def watch_directory(
    id: str, *, path: str, user: str | None = None, recursive: bool | None = None
) -> Call[None]:
    """Watch a directory."""
    return Call(
        "GET",
        f"/api/v1/sandboxes/{segment(id)}/files/watch",
        query=present(path=path, user=user, recursive=recursive),
    )


def make_directory(
    id: str, *, path: str, user: str | None = None, mode: str | None = None
) -> Call[types.Entry]:
    """Make a directory and those above it."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/files/mkdir",
        query=present(path=path, user=user, mode=mode),
    )


def move_file(id: str, *, path: str, user: str | None = None, to: str) -> Call[types.Entry]:
    """Rename within one file system."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/files/move",
        query=present(path=path, user=user, to=to),
    )


def make_symlink(id: str, *, path: str, user: str | None = None, target: str) -> Call[types.Entry]:
    """Make a symbolic link."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/files/symlink",
        query=present(path=path, user=user, target=target),
    )


def change_mode(id: str, *, path: str, user: str | None = None, mode: str) -> Call[types.Entry]:
    """Change a mode."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/files/chmod",
        query=present(path=path, user=user, mode=mode),
    )


def connect_port(id: str, port: int) -> Call[None]:
    """Open a tunnel to a TCP port of the guest."""
    return Call("GET", f"/api/v1/sandboxes/{segment(id)}/ports/{segment(port)}")


def get_port_token(
    id: str,
    *,
    renew: bool | None = None,
    expires_at: str | None = None,
    host: str | None = None,
    frame: str | None = None,
) -> Call[types.GetPortTokenResult]:
    """Get the token that opens a sandbox's HTTP ports and nothing else."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/port-token",
        body=present(renew=renew, expires_at=expires_at, host=host, frame=frame),
    )


def pause_sandbox(id: str) -> Call[types.Sandbox]:
    """Stop a sandbox's CPUs."""
    return Call("POST", f"/api/v1/sandboxes/{segment(id)}/pause")


def suspend_sandbox(id: str) -> Call[types.Sandbox]:
    """Store a sandbox durably, and end its VM."""
    return Call("POST", f"/api/v1/sandboxes/{segment(id)}/suspend")


def widen_sandbox(id: str) -> Call[types.Sandbox]:
    """Lift a sandbox's marks."""
    return Call("DELETE", f"/api/v1/sandboxes/{segment(id)}/narrowing")


def list_changes(
    id: str,
    *,
    snapshot: str | None = None,
    path: str | None = None,
    patch: bool | None = None,
    skip: int | None = None,
) -> Call[types.FileChanges]:
    """List the files that differ from the template or a snapshot."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/changes",
        body=present(snapshot=snapshot, path=path, patch=patch, skip=skip),
    )


def quarantine_sandbox(id: str) -> Call[types.Sandbox]:
    """Quarantine a sandbox."""
    return Call("PUT", f"/api/v1/sandboxes/{segment(id)}/quarantine")


def release_sandbox(id: str) -> Call[types.Sandbox]:
    """End a quarantine."""
    return Call("DELETE", f"/api/v1/sandboxes/{segment(id)}/quarantine")


def resume_sandbox(id: str) -> Call[types.Sandbox]:
    """Continue a paused or suspended sandbox."""
    return Call("POST", f"/api/v1/sandboxes/{segment(id)}/resume")


def roll_back_sandbox(
    id: str, *, snapshot: str, boot: bool | None = None, with_volumes: bool | None = None
) -> Call[types.Sandbox]:
    """Take a sandbox back to a snapshot of the same size."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/rollback",
        body=present(snapshot=snapshot, boot=boot, with_volumes=with_volumes),
    )


def fork_sandbox(
    id: str,
    *,
    count: int | None = None,
    unattended_timeout_ms: int | None = None,
    idle_timeout_ms: int | None = None,
    idle_action: Literal["pause", "suspend", "delete"] | None = None,
    auto_wake: bool | None = None,
    lifetime_action: Literal["pause", "suspend", "delete"] | None = None,
    max_lifetime_ms: int | None = None,
    name: types.SandboxName | None = None,
    labels: types.LabelChanges | None = None,
    env: types.Environment | None = None,
) -> Call[types.ForkSandboxResult]:
    """Copy a sandbox with its running processes."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/fork",
        body=present(
            count=count,
            unattended_timeout_ms=unattended_timeout_ms,
            idle_timeout_ms=idle_timeout_ms,
            idle_action=idle_action,
            auto_wake=auto_wake,
            lifetime_action=lifetime_action,
            max_lifetime_ms=max_lifetime_ms,
            name=name,
            labels=labels,
            env=env,
        ),
        keyed=True,
    )


def create_snapshot(
    id: str, *, name: str | None = None, expires_at: str | None = None
) -> Call[types.Snapshot]:
    """Store a sandbox's disk and memory."""
    return Call(
        "POST",
        f"/api/v1/sandboxes/{segment(id)}/snapshots",
        body=present(name=name, expires_at=expires_at),
        keyed=True,
    )


def list_snapshots(
    *, sandbox: str | None = None, limit: int | None = None, cursor: str | None = None
) -> Call[types.ListSnapshotsResult]:
    """List snapshots, oldest first."""
    return Call(
        "GET", "/api/v1/snapshots", query=present(sandbox=sandbox, limit=limit, cursor=cursor)
    )


def import_snapshot(
    *, name: str | None = None, expires_at: str | None = None
) -> Call[types.Snapshot]:
    """Import an exported snapshot."""
    return Call("POST", "/api/v1/snapshots", query=present(name=name, expires_at=expires_at))


def get_snapshot(snapshot: str) -> Call[types.Snapshot]:
    """Get a snapshot."""
    return Call("GET", f"/api/v1/snapshots/{segment(snapshot)}")


def delete_snapshot(snapshot: str) -> Call[None]:
    """Delete a snapshot."""
    return Call("DELETE", f"/api/v1/snapshots/{segment(snapshot)}")


def export_snapshot(snapshot: str) -> Call[None]:
    """Download a snapshot as one file."""
    return Call("GET", f"/api/v1/snapshots/{segment(snapshot)}/export")


def list_pools() -> Call[types.ListPoolsResult]:
    """List the host's warm pools."""
    return Call("GET", "/api/v1/pools")


def follow_events(
    *, sandbox: str | None = None, since: str | None = None, follow: bool | None = None
) -> Call[None]:
    """Follow the project's lifecycle events."""
    return Call("GET", "/api/v1/events", query=present(sandbox=sandbox, since=since, follow=follow))


def get_e2b_defaults(name: str) -> Call[types.E2bDefaults]:
    """Get the project's defaults for the E2B API."""
    return Call("GET", f"/api/v1/projects/{segment(name)}/e2b")


def set_e2b_defaults(
    name: str,
    *,
    egress: types.Policy | None = None,
    secrets: list[str | types.Attachment] | None = None,
    cpus: int | None = None,
    memory_mib: int | None = None,
    disk_mib: int | None = None,
    aliases: dict[str, str] | None = None,
    public_ports: bool | None = None,
) -> Call[types.E2bDefaults]:
    """Replace the project's defaults for the E2B API."""
    return Call(
        "PUT",
        f"/api/v1/projects/{segment(name)}/e2b",
        body=present(
            egress=egress,
            secrets=secrets,
            cpus=cpus,
            memory_mib=memory_mib,
            disk_mib=disk_mib,
            aliases=aliases,
            public_ports=public_ports,
        ),
    )


def list_templates() -> Call[types.ListTemplatesResult]:
    """List the versions of the project's templates, and base."""
    return Call("GET", "/api/v1/templates")


def get_template(template: str) -> Call[types.GetTemplateResult]:
    """List one template's versions."""
    return Call("GET", f"/api/v1/templates/{segment(template)}")


def delete_template(template: str) -> Call[None]:
    """Delete a template."""
    return Call("DELETE", f"/api/v1/templates/{segment(template)}")


def set_tag(template: str, tag: str, *, version: str | None = None) -> Call[None]:
    """Give a version a tag, or move it there."""
    return Call(
        "PUT",
        f"/api/v1/templates/{segment(template)}/tags/{segment(tag)}",
        body=present(version=version),
    )


def delete_tag(template: str, tag: str) -> Call[None]:
    """Take a tag away."""
    return Call("DELETE", f"/api/v1/templates/{segment(template)}/tags/{segment(tag)}")


def list_builds(*, template: str | None = None) -> Call[types.ListBuildsResult]:
    """List the project's last 100 builds."""
    return Call("GET", "/api/v1/builds", query=present(template=template))


def create_build(
    *,
    template: str,
    tags: list[str] | None = None,
    dockerfile: str | None = None,
    context: str | None = None,
    build_args: dict[str, str] | None = None,
    target: str | None = None,
    image: str | None = None,
    archive: str | None = None,
    sandbox: str | None = None,
    start: list[str] | None = None,
    ready: list[str] | None = None,
    cpus: int | None = None,
    memory_mib: int | None = None,
    disk_mib: int | None = None,
    egress: types.Policy | None = None,
    secrets: list[str | types.Attachment] | None = None,
    registry_secrets: list[str | types.Attachment] | None = None,
    no_cache: bool | None = None,
    timeout_ms: int | None = None,
) -> Call[types.Build]:
    """Start building a template."""
    return Call(
        "POST",
        "/api/v1/builds",
        body=present(
            template=template,
            tags=tags,
            dockerfile=dockerfile,
            context=context,
            build_args=build_args,
            target=target,
            image=image,
            archive=archive,
            sandbox=sandbox,
            start=start,
            ready=ready,
            cpus=cpus,
            memory_mib=memory_mib,
            disk_mib=disk_mib,
            egress=egress,
            secrets=secrets,
            registry_secrets=registry_secrets,
            no_cache=no_cache,
            timeout_ms=timeout_ms,
        ),
    )


def get_build(build: str) -> Call[types.Build]:
    """Get a build."""
    return Call("GET", f"/api/v1/builds/{segment(build)}")


def follow_build(build: str) -> Call[None]:
    """Read a build's log, and follow it to its end."""
    return Call("GET", f"/api/v1/builds/{segment(build)}/events")


def cancel_build(build: str) -> Call[types.Build]:
    """Cancel a build."""
    return Call("POST", f"/api/v1/builds/{segment(build)}/cancel")


def prune_templates() -> Call[types.PruneTemplatesResult]:
    """Remove unused versions, cached steps and uploads."""
    return Call("POST", "/api/v1/prune")


def list_uploads(
    *, limit: int | None = None, cursor: str | None = None
) -> Call[types.ListUploadsResult]:
    """List the project's uploads."""
    return Call("GET", "/api/v1/uploads", query=present(limit=limit, cursor=cursor))


def get_upload(digest: str) -> Call[types.GetUploadResult]:
    """Ask whether the project has an upload."""
    return Call("GET", f"/api/v1/uploads/{segment(digest)}")


def delete_upload(digest: str) -> Call[None]:
    """Delete an upload."""
    return Call("DELETE", f"/api/v1/uploads/{segment(digest)}")


def put_upload(digest: str) -> Call[None]:
    """Upload a build's context, or an image's archive."""
    return Call("PUT", f"/api/v1/uploads/{segment(digest)}")


def list_volumes() -> Call[types.ListVolumesResult]:
    """List the project's volumes."""
    return Call("GET", "/api/v1/volumes")


def create_volume(*, name: str, size_mib: int | None = None) -> Call[types.Volume]:
    """Make a volume."""
    return Call("POST", "/api/v1/volumes", body=present(name=name, size_mib=size_mib))


def narrow_volume(volume: str, *, profile: str) -> Call[types.Volume]:
    """Mark a volume with a profile."""
    return Call(
        "PUT", f"/api/v1/volumes/{segment(volume)}/narrowing", body=present(profile=profile)
    )


def widen_volume(volume: str) -> Call[types.Volume]:
    """Lift a volume's marks."""
    return Call("DELETE", f"/api/v1/volumes/{segment(volume)}/narrowing")


def get_volume(volume: str) -> Call[types.Volume]:
    """Get a volume."""
    return Call("GET", f"/api/v1/volumes/{segment(volume)}")


def delete_volume(volume: str) -> Call[None]:
    """Delete a volume that no sandbox mounts."""
    return Call("DELETE", f"/api/v1/volumes/{segment(volume)}")
