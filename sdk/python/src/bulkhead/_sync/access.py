# Written by `scripts/python-sdk generate` from _async/access.py. Do not edit.
"""Keys, logins, users, groups and projects."""

from __future__ import annotations

import builtins
from collections.abc import Iterator

from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, _threads, types
from bulkhead._options import Moment, Rules
from bulkhead._sync.http import Resource


class Keys(Resource):
    def create(
        self,
        name: str,
        *,
        role: types.Role | None = None,
        project: str | None = None,
        user: str | None = None,
        expires: Moment | None = None,
        reads_values: bool = False,
        trust: types.Trust | None = None,
    ) -> types.Key:
        """Only this answer has the key itself. It ends with the key that has made it."""
        call = api.create_key(
            name=name,
            role=role,
            project=project,
            user=user,
            expires_at=_options.timestamp(expires),
            reads_values=reads_values or None,
            trust=trust,
        )
        return self._http.call(call)

    def list(self) -> Iterator[types.Key]:
        for page in self._http.pages(api.list_keys()):
            yield from page["keys"]

    def revoke(self, key: str, *, keep_children: bool = False) -> None:
        """Takes the key's id."""
        self._http.call(api.revoke_key(key, keep_children=keep_children or None))


class Login(Resource):
    """Only logout() and console_link() need a key. The server renews a login by itself."""

    def begin(
        self,
        *,
        redirect_uri: str | None = None,
        code_challenge: str | None = None,
        state: str | None = None,
    ) -> types.BeginLoginResult:
        """Show the person its url. Without a redirect_uri, it is the device flow."""
        call = api.begin_login(
            redirect_uri=redirect_uri, code_challenge=code_challenge, state=state
        )
        return self._http.call(call)

    def finish(
        self,
        begun: types.BeginLoginResult,
        *,
        code: str | None = None,
        code_verifier: str | None = None,
        project: str | None = None,
    ) -> types.Login:
        """Waits until the person has logged in, and returns the key."""
        interval = begun.get("interval", 5)
        call = api.finish_login(
            handle=begun["handle"], code=code, code_verifier=code_verifier, project=project
        )
        while True:
            answer = self._http.call(call)
            if "key" in answer:
                return answer
            interval += 5 if answer["slow_down"] else 0
            _threads.sleep(interval)

    def trade(self, key_id: str, token: str) -> types.Login:
        """Trades a CI job's OIDC token for a key that lasts an hour."""
        return self._http.call(api.trade_token(key_id=key_id, token=token))

    def methods(self) -> types.GetLoginMethodsResult:
        return self._http.call(api.get_login_methods())

    def console_link(self) -> str:
        """A link that logs in to the console once, with this key's rights."""
        link = self._http.call(api.create_session_link())
        return f"{self._http.settings.url}/console/#link={link['ticket']}"

    def logout(self) -> None:
        self._http.call(api.log_out())


class Users(Resource):
    def add(
        self,
        name: str,
        *,
        role: types.Role | None = None,
        project: str | None = None,
        restore: bool = False,
    ) -> types.User:
        """`restore` takes back the same person, who was offboarded."""
        call = api.add_user(name=name, role=role, project=project, restore=restore or None)
        return self._http.call(call)

    def list(self) -> Iterator[types.User]:
        for page in self._http.pages(api.list_users()):
            yield from page["users"]

    def grant(self, user: str, project: str, role: types.Role) -> types.User:
        return self._http.call(api.grant_role(user, project, role=role))

    def revoke(self, user: str, project: str) -> None:
        """Takes the user's role in that project away."""
        self._http.call(api.remove_role(user, project))

    def quota(self, user: str) -> types.Quota:
        return self._http.call(api.get_user_quota(user))

    def set_quota(
        self,
        user: str,
        *,
        sandboxes: int | None = None,
        cpus: int | None = None,
        memory_mib: int | None = None,
    ) -> types.Quota:
        """Replaces all the limits. What is left out has none."""
        call = api.set_user_quota(user, sandboxes=sandboxes, cpus=cpus, memory_mib=memory_mib)
        return self._http.call(call)

    def holdings(self, user: str) -> types.Holdings:
        """What an offboarding would end, suspend and keep."""
        return self._http.call(api.get_holdings(user))

    def offboard(self, user: str) -> types.Holdings:
        return self._http.call(api.offboard_user(user), repeatable=True)


class Groups(Resource):
    """The roles of the OpenID provider's groups."""

    def list(self) -> builtins.list[types.GroupsGroupsItem]:
        return (self._http.call(api.list_groups()))["groups"]

    def map(self, group: str, role: types.Role, *, project: str | None = None) -> None:
        self._http.call(api.map_group(group=group, role=role, project=project))

    def unmap(self, group: str, *, project: str | None = None) -> None:
        self._http.call(api.map_group(group=group, project=project))


class Projects(Resource):
    def current(self) -> types.Project:
        return self._http.call(api.get_project())

    def list(self) -> builtins.list[types.Project]:
        return (self._http.call(api.list_projects()))["projects"]

    def create(self, project: str) -> types.Project:
        """Makes it, unless it exists."""
        return self._http.call(api.create_project(project))

    def quota(self, project: str) -> types.Quota:
        return self._http.call(api.get_quota(project))

    def set_quota(self, project: str, **limits: Unpack[types.Limits]) -> types.Quota:
        """Replaces all the limits. What is left out has none."""
        return self._http.call(api.set_quota(project, **limits))

    def ceiling(self, project: str) -> types.Policy | None:
        """The policy that no sandbox of the project can exceed."""
        return (self._http.call(api.get_ceiling(project))).get("ceiling")

    def set_ceiling(self, project: str, **rules: Unpack[Rules]) -> None:
        """Without rules, the project's sandboxes reach nothing."""
        _options.check_names(rules, Rules)
        self._http.call(api.set_ceiling(project, ceiling=_options.policy(rules) or {}))

    def remove_ceiling(self, project: str) -> None:
        self._http.call(api.set_ceiling(project))

    def tripwires(self, project: str) -> types.Tripwires:
        return self._http.call(api.get_tripwires(project))

    def set_tripwires(
        self,
        project: str,
        *,
        tripwires: builtins.list[str] | None = None,
        budget_bytes: int | None = None,
        decoys: _options.SecretNames | None = None,
    ) -> types.Tripwires:
        """Replaces those that hold in all of the project's sandboxes."""
        call = api.set_tripwires(
            project,
            tripwires=_options.texts(tripwires),
            budget_bytes=budget_bytes,
            decoys=_options.attachments(decoys),
        )
        return self._http.call(call)

    def owners_approve(self, project: str) -> bool:
        """Whether a sandbox's owner may grant its requests."""
        return (self._http.call(api.get_approvers(project)))["owners_approve"]

    def set_owners_approve(self, project: str, allowed: bool) -> None:
        self._http.call(api.set_approvers(project, owners_approve=allowed))

    def e2b_defaults(self, project: str) -> types.E2bDefaults:
        return self._http.call(api.get_e2b_defaults(project))

    def set_e2b_defaults(
        self, project: str, **defaults: Unpack[types.E2bDefaults]
    ) -> types.E2bDefaults:
        """Replaces all of them."""
        return self._http.call(api.set_e2b_defaults(project, **defaults))
