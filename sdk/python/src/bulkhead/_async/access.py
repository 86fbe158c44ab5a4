"""Keys, logins, users, groups and projects."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator

from typing_extensions import Unpack

from bulkhead import _operations as api
from bulkhead import _options, _tasks, types
from bulkhead._async.http import AsyncResource
from bulkhead._options import Moment, Rules


class AsyncKeys(AsyncResource):
    async def create(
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
        return await self._http.call(call)

    async def list(self) -> AsyncIterator[types.Key]:
        async for page in self._http.pages(api.list_keys()):
            for key in page["keys"]:
                yield key

    async def revoke(self, key: str, *, keep_children: bool = False) -> None:
        """Takes the key's id."""
        await self._http.call(api.revoke_key(key, keep_children=keep_children or None))


class AsyncLogin(AsyncResource):
    """Only logout() and console_link() need a key. The server renews a login by itself."""

    async def begin(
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
        return await self._http.call(call)

    async def finish(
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
            answer = await self._http.call(call)
            if "key" in answer:
                return answer
            interval += 5 if answer["slow_down"] else 0
            await _tasks.sleep(interval)

    async def trade(self, key_id: str, token: str) -> types.Login:
        """Trades a CI job's OIDC token for a key that lasts an hour."""
        return await self._http.call(api.trade_token(key_id=key_id, token=token))

    async def methods(self) -> types.GetLoginMethodsResult:
        return await self._http.call(api.get_login_methods())

    async def console_link(self) -> str:
        """A link that logs in to the console once, with this key's rights."""
        link = await self._http.call(api.create_session_link())
        return f"{self._http.settings.url}/console/#link={link['ticket']}"

    async def logout(self) -> None:
        await self._http.call(api.log_out())


class AsyncUsers(AsyncResource):
    async def add(
        self,
        name: str,
        *,
        role: types.Role | None = None,
        project: str | None = None,
        restore: bool = False,
    ) -> types.User:
        """`restore` takes back the same person, who was offboarded."""
        call = api.add_user(name=name, role=role, project=project, restore=restore or None)
        return await self._http.call(call)

    async def list(self) -> AsyncIterator[types.User]:
        async for page in self._http.pages(api.list_users()):
            for user in page["users"]:
                yield user

    async def grant(self, user: str, project: str, role: types.Role) -> types.User:
        return await self._http.call(api.grant_role(user, project, role=role))

    async def revoke(self, user: str, project: str) -> None:
        """Takes the user's role in that project away."""
        await self._http.call(api.remove_role(user, project))

    async def quota(self, user: str) -> types.Quota:
        return await self._http.call(api.get_user_quota(user))

    async def set_quota(
        self,
        user: str,
        *,
        sandboxes: int | None = None,
        cpus: int | None = None,
        memory_mib: int | None = None,
    ) -> types.Quota:
        """Replaces all the limits. What is left out has none."""
        call = api.set_user_quota(user, sandboxes=sandboxes, cpus=cpus, memory_mib=memory_mib)
        return await self._http.call(call)

    async def holdings(self, user: str) -> types.Holdings:
        """What an offboarding would end, suspend and keep."""
        return await self._http.call(api.get_holdings(user))

    async def offboard(self, user: str) -> types.Holdings:
        return await self._http.call(api.offboard_user(user), repeatable=True)


class AsyncGroups(AsyncResource):
    """The roles of the OpenID provider's groups."""

    async def list(self) -> builtins.list[types.GroupsGroupsItem]:
        return (await self._http.call(api.list_groups()))["groups"]

    async def map(self, group: str, role: types.Role, *, project: str | None = None) -> None:
        await self._http.call(api.map_group(group=group, role=role, project=project))

    async def unmap(self, group: str, *, project: str | None = None) -> None:
        await self._http.call(api.map_group(group=group, project=project))


class AsyncProjects(AsyncResource):
    async def current(self) -> types.Project:
        return await self._http.call(api.get_project())

    async def list(self) -> builtins.list[types.Project]:
        return (await self._http.call(api.list_projects()))["projects"]

    async def create(self, project: str) -> types.Project:
        """Makes it, unless it exists."""
        return await self._http.call(api.create_project(project))

    async def quota(self, project: str) -> types.Quota:
        return await self._http.call(api.get_quota(project))

    async def set_quota(self, project: str, **limits: Unpack[types.Limits]) -> types.Quota:
        """Replaces all the limits. What is left out has none."""
        return await self._http.call(api.set_quota(project, **limits))

    async def ceiling(self, project: str) -> types.Policy | None:
        """The policy that no sandbox of the project can exceed."""
        return (await self._http.call(api.get_ceiling(project))).get("ceiling")

    async def set_ceiling(self, project: str, **rules: Unpack[Rules]) -> None:
        """Without rules, the project's sandboxes reach nothing."""
        _options.check_names(rules, Rules)
        await self._http.call(api.set_ceiling(project, ceiling=_options.policy(rules) or {}))

    async def remove_ceiling(self, project: str) -> None:
        await self._http.call(api.set_ceiling(project))

    async def tripwires(self, project: str) -> types.Tripwires:
        return await self._http.call(api.get_tripwires(project))

    async def set_tripwires(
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
        return await self._http.call(call)

    async def owners_approve(self, project: str) -> bool:
        """Whether a sandbox's owner may grant its requests."""
        return (await self._http.call(api.get_approvers(project)))["owners_approve"]

    async def set_owners_approve(self, project: str, allowed: bool) -> None:
        await self._http.call(api.set_approvers(project, owners_approve=allowed))

    async def e2b_defaults(self, project: str) -> types.E2bDefaults:
        return await self._http.call(api.get_e2b_defaults(project))

    async def set_e2b_defaults(
        self, project: str, **defaults: Unpack[types.E2bDefaults]
    ) -> types.E2bDefaults:
        """Replaces all of them."""
        return await self._http.call(api.set_e2b_defaults(project, **defaults))
