"""Secrets, which Bulkhead adds to a request after it has left the sandbox."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Sequence
from typing import Literal

from bulkhead import _operations as api
from bulkhead import _options, _sealing, errors, types
from bulkhead._async.http import AsyncResource
from bulkhead._call import present
from bulkhead._options import Moment

Scope = Literal["organisation", "project", "user", "sandbox"]


class AsyncSecrets(AsyncResource):
    """The scope is by default the key's user's, or else the project's. `sandbox` is an id."""

    async def set(
        self,
        name: str,
        value: str | None = None,
        *,
        hosts: Sequence[str] | None = None,
        service: str | None = None,
        header: str | None = None,
        methods: Sequence[str] | None = None,
        paths: Sequence[str] | None = None,
        ask: Sequence[str] | None = None,
        bindings: Sequence[types.Binding] = (),
        kind: types.SecretKind | None = None,
        options: types.SecretOptions | None = None,
        variables: Sequence[str] | None = None,
        projects: Sequence[str] | None = None,
        decoy: bool = False,
        narrow: str | None = None,
        widen: bool = False,
        rate_per_minute: int | None = None,
        expires: Moment | None = None,
        scope: Scope | None = None,
        sandbox: str | None = None,
    ) -> types.Secret:
        """Stores or rotates a secret. It is sealed here, with the hosts that it may go to.

        `header`, `methods`, `paths` and `ask` apply to each of `hosts`, or to those of a
        `service` such as "github". `bindings` are further ones, in the API's own form.
        A `decoy` has none: guests get its value, and one that sends it is quarantined.
        With `narrow`, its first use narrows a sandbox to that profile.
        """
        if not isinstance(value, str | None):
            raise errors.InvalidArgument(f"a secret's value is text, not {type(value).__name__}")
        known = _sealing.service(service) if service else {}
        terms = present(
            header=header,
            methods=_options.texts(methods),
            paths=_options.texts(paths),
            ask=_options.texts(ask),
        )
        bound = [*bindings]
        if hosts or known or terms or not (bound or decoy):
            bound += _sealing.bindings(known, _options.texts(hosts) or [], terms)
        definition = present(
            value=value and _sealing.trimmed(value),
            kind=kind,
            options=options,
            variables=_options.texts(variables) or known.get("variables"),
            projects=_options.texts(projects),
            bindings=bound,
            decoy=decoy or None,
            narrow=narrow,
            widen=widen or None,
            rate_per_minute=rate_per_minute,
            expires_at=_options.timestamp(expires),
        )
        place = _sealing.place(await self._http.call(api.get_project()), name, scope, sandbox)
        sealed = _sealing.seal(definition, self._http.settings.seal_key, place)
        call = api.set_secret(name, scope=scope, sandbox=sandbox, body={"sealed": sealed})
        return await self._http.call(call)

    async def list(
        self, *, scope: Scope | None = None, sandbox: str | None = None
    ) -> AsyncIterator[types.Secret]:
        """Yields those of one scope, without their values."""
        async for page in self._http.pages(api.list_secrets(scope=scope, sandbox=sandbox)):
            for secret in page["secrets"]:
                yield secret

    async def test(
        self,
        name: str,
        *,
        path: str | None = None,
        scope: Scope | None = None,
        sandbox: str | None = None,
    ) -> builtins.list[str]:
        """Tries it at its host, and returns the steps. A failure raises SecretFailed."""
        call = api.test_secret(name, scope=scope, sandbox=sandbox, path=path)
        return (await self._http.call(call))["steps"]

    async def delete(
        self, name: str, *, scope: Scope | None = None, sandbox: str | None = None
    ) -> None:
        await self._http.call(api.delete_secret(name, scope=scope, sandbox=sandbox))
