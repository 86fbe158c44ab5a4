"""A sandbox client for the OpenAI Agents SDK."""

import uuid
from contextlib import suppress
from typing import Literal

from agents.sandbox import Manifest
from agents.sandbox.errors import MountConfigError
from agents.sandbox.session.dependencies import Dependencies
from agents.sandbox.session.manager import Instrumentation
from agents.sandbox.session.sandbox_client import BaseSandboxClient, BaseSandboxClientOptions
from agents.sandbox.session.sandbox_session import SandboxSession
from agents.sandbox.session.sandbox_session_state import SandboxSessionState
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot

from bulkhead import AsyncClient, AsyncSandbox, errors
from bulkhead.adapters._openai_session import BulkheadSandboxSession, BulkheadSandboxSessionState
from bulkhead.adapters._settings import SandboxSettings

__all__ = [
    "BulkheadSandboxClient",
    "BulkheadSandboxClientOptions",
    "BulkheadSandboxSession",
    "BulkheadSandboxSessionState",
]


class BulkheadSandboxClientOptions(SandboxSettings, BaseSandboxClientOptions):
    """A session's sandbox. By default it has no network."""

    type: Literal["bulkhead"] = "bulkhead"
    exposed_ports: tuple[int, ...] = ()
    #: A domain whose subdomains lead to the API, if those of its own name do not.
    port_domain: str | None = None


class BulkheadSandboxClient(BaseSandboxClient[BulkheadSandboxClientOptions | None]):
    """Makes sessions, each of which gets its sandbox when it starts.

    Without a `client`, it finds the API as the CLI does.
    """

    backend_id = "bulkhead"
    supports_default_options = True

    def __init__(
        self,
        client: AsyncClient | None = None,
        *,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
    ) -> None:
        self._client = client
        self._instrumentation = instrumentation
        self._dependencies = dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: BulkheadSandboxClientOptions | None = None,
    ) -> SandboxSession:
        manifest, options = manifest or Manifest(), options or BulkheadSandboxClientOptions()
        _refuse_mounts(manifest)
        session_id = uuid.uuid4()
        state = BulkheadSandboxSessionState(
            session_id=session_id,
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            manifest=self._validate_manifest_for_create(manifest),
            exposed_ports=options.exposed_ports,
            port_domain=options.port_domain,
            settings=SandboxSettings.model_validate(options.model_dump(), extra="ignore"),
        )
        return self._session(state, None)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, BulkheadSandboxSessionState):
            raise TypeError(f"Bulkhead cannot resume a session of the type {state.type}")
        state.assert_path_grants_rebound()
        _refuse_mounts(state.manifest)
        sandbox = None
        if state.sandbox_id:
            with suppress(errors.NotFound):
                sandbox = await AsyncSandbox.get(state.sandbox_id, client=self._client)
        if sandbox and sandbox.state == "failed":
            # Its disk may hold work that is newer than the snapshot.
            await sandbox.reboot()
        return self._session(state, sandbox)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        inner = session._inner
        if not isinstance(inner, BulkheadSandboxSession):
            raise TypeError(f"Bulkhead cannot delete a session of the type {session.state.type}")
        await inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, BulkheadSandboxSessionState)

    def _session(
        self, state: BulkheadSandboxSessionState, sandbox: AsyncSandbox | None
    ) -> SandboxSession:
        inner = BulkheadSandboxSession(state, sandbox, self._client)
        return self._wrap_session(inner, instrumentation=self._instrumentation)


def _refuse_mounts(manifest: Manifest) -> None:
    if manifest.mount_targets() or any(each.host_path for each in manifest.extra_path_grants):
        raise MountConfigError(
            message="Bulkhead mounts neither cloud storage nor the host's paths; copy the files in"
        )
