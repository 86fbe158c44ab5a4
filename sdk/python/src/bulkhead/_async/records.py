"""What a project has recorded, and the requests that wait for an approval."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Literal

from bulkhead import _operations as api
from bulkhead import _options, _tasks, _unpacking, types
from bulkhead._async.http import AsyncResource
from bulkhead._options import AnyPath, Duration, Moment
from bulkhead._results import Record, RecordOf

Kind = Literal["action", "lifecycle", "egress", "secret"]


class AsyncRecords(AsyncResource):
    """`sandbox` is an id, and the sandbox may have been deleted."""

    async def read(
        self,
        kinds: Kind | Sequence[Kind] | None = None,
        *,
        sandbox: str | None = None,
        since: Moment | None = None,
        cursor: str | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[Record, None]:
        """Yields the records, oldest first. With `follow`, it goes on as new ones come."""
        wanted, start = ",".join(_options.texts(kinds) or []) or None, _options.timestamp(since)
        events = self._http.follow(
            lambda: api.follow_records(kinds=wanted, sandbox=sandbox, since=start, follow=follow),
            after=cursor,
            finite=not follow,
        )
        async with aclosing(events):
            async for event in events:
                kind: Any = event.name
                if kind != "ready":
                    yield RecordOf(kind, event.data, event.id)

    async def search(
        self,
        text: str | None = None,
        *,
        kinds: Kind | Sequence[Kind] | None = None,
        sandbox: str | None = None,
        denied: bool = False,
        since: Moment | None = None,
    ) -> AsyncIterator[Record]:
        """Yields the stored records that match, newest first. They have no cursor."""
        call = api.search_records(
            text=text,
            kinds=",".join(_options.texts(kinds) or []) or None,
            sandbox=sandbox,
            denied=denied or None,
            since=_options.timestamp(since),
        )
        async for page in self._http.pages(call):
            for found in page["records"]:
                each: Any = found
                yield RecordOf(each["kind"], each["record"], None)

    async def activity(self, *, steps: int = 24, step_seconds: int = 3600) -> types.Activity:
        """Counts the gateway's decisions and the uses of secrets over time."""
        return await self._http.call(api.get_activity(steps=steps, step_seconds=step_seconds))

    async def lifecycle(
        self, *, sandbox: str | None = None, since: Moment | None = None, follow: bool = False
    ) -> AsyncIterator[types.Lifecycle]:
        start = _options.timestamp(since) or "1970-01-01T00:00:01Z"
        events = self._http.follow(
            lambda: api.follow_events(sandbox=sandbox, since=start, follow=follow),
            finite=not follow,
        )
        async with aclosing(events):
            async for event in events:
                if event.name == "lifecycle":
                    yield event.data

    async def egress(
        self, *, sandbox: str | None = None, since: Moment | None = None
    ) -> AsyncIterator[types.EgressRecord]:
        """Yields the gateway's decisions."""
        call = api.read_egress_audit(sandbox=sandbox, since=_options.timestamp(since))
        async for page in self._http.pages(call):
            for record in page["records"]:
                yield record

    async def secrets(
        self, *, sandbox: str | None = None, since: Moment | None = None
    ) -> AsyncIterator[types.SecretRecord]:
        """Yields the uses, refusals and changes of secrets."""
        call = api.read_secret_audit(sandbox=sandbox, since=_options.timestamp(since))
        async for page in self._http.pages(call):
            for record in page["records"]:
                yield record

    async def actions(
        self, *, sandbox: str | None = None, since: Moment | None = None
    ) -> AsyncIterator[types.ActionRecord]:
        call = api.read_action_audit(sandbox=sandbox, since=_options.timestamp(since))
        async for page in self._http.pages(call):
            for record in page["records"]:
                yield record

    async def verify(self) -> types.VerifyAuditResult:
        """Verifies the audit chain. A fault raises AuditDamaged."""
        return await self._http.call(api.verify_audit(), repeatable=True)

    async def export_evidence(self, sandbox: str, destination: AnyPath) -> None:
        """Writes the sandbox's signed history to a file, for `bulkhead evidence verify`."""
        path = Path(destination)
        async with aclosing(self._http.chunks(api.export_evidence(sandbox))) as chunks:
            await _tasks.consume(chunks, lambda data: _unpacking.save(data, path, 0o600, None))

    async def evidence_keys(self) -> list[types.EvidenceKey]:
        """The public keys that verify evidence. The first signs new files."""
        return (await self._http.call(api.list_evidence_keys()))["keys"]


class AsyncApprovals(AsyncResource):
    """The guest has chosen the text of an approval's rule, so read it as a stranger's."""

    async def list(
        self,
        *,
        sandbox: str | None = None,
        state: Literal["pending", "granted", "used", "denied"] | None = None,
    ) -> AsyncIterator[types.Approval]:
        async for page in self._http.pages(api.list_approvals(sandbox=sandbox, state=state)):
            for approval in page["approvals"]:
                yield approval

    async def watch(self, *, sandbox: str | None = None) -> AsyncGenerator[types.Approval, None]:
        """Yields each request that is pending now, and then each new one, without end."""
        seen: set[str] = set()
        async with aclosing(
            self._http.follow(lambda: api.follow_events(sandbox=sandbox))
        ) as events:
            async for event in events:
                # Each connection begins with ready, so nothing between two of them is missed.
                if event.name == "ready" or event.data.get("type") == "approval.requested":
                    pending = [each async for each in self.list(sandbox=sandbox, state="pending")]
                    for approval in pending:
                        if approval["id"] not in seen:
                            yield approval
                    seen = {approval["id"] for approval in pending}

    async def grant(
        self, approval: str, *, once: bool = False, duration: Duration | None = None
    ) -> types.Approval:
        """Without terms, equal requests pass for as long as the sandbox lasts."""
        length = _options.milliseconds(duration)
        return await self._http.call(
            api.grant_approval(approval, once=once or None, duration_ms=length)
        )

    async def deny(self, approval: str) -> types.Approval:
        """Also takes a grant back."""
        return await self._http.call(api.deny_approval(approval))
