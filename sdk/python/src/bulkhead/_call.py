"""A request before it is sent, and the decisions about its answer. Nothing here does I/O."""

from __future__ import annotations

import json
import random
import secrets
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx

from bulkhead import errors

T_co = TypeVar("T_co", covariant=True)

#: The server answers with these before it has done anything.
REFUSALS = (errors.HostBusy, errors.TooManyRequests)
#: After these, the request may or may not have been done.
OUTAGES = (errors.Unavailable, errors.ConnectionFailed)
LONGEST_RETRY_AFTER = 120
RETRIES = 4
#: For an answer, in seconds. A create may have to boot its template first.
TIMEOUT = 1900.0


@dataclass
class Call(Generic[T_co]):
    """A request whose answer is a T. Sending one Call twice uses one idempotency key."""

    method: str
    path: str
    query: dict[str, object] = field(default_factory=dict)
    body: object = None
    keyed: bool = False
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.keyed:
            self.headers["Idempotency-Key"] = secrets.token_hex(16)

    @property
    def repeatable(self) -> bool:
        """Whether doing it twice has the effect of doing it once."""
        in_place = self.method == "PUT" and not self.query.get("append")
        return self.keyed or self.method == "GET" or in_place

    def target(self) -> str:
        query = "&".join(
            f"{name}={escape(item)}"
            for name, value in self.query.items()
            for item in (value if isinstance(value, list) else [value])
        )
        return f"{self.path}?{query}" if query else self.path

    def payload(self) -> bytes | None:
        if self.body is None:
            return None
        try:
            return json.dumps(self.body, ensure_ascii=False, allow_nan=False).encode()
        except UnicodeEncodeError:
            raise errors.InvalidArgument("the request has text that is not Unicode") from None
        except (TypeError, ValueError) as error:
            raise errors.InvalidArgument(f"the request cannot be sent as JSON: {error}") from None


def present(**members: object) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}


def escape(value: object, safe: str = "") -> str:
    """A file's name that is not UTF-8 passes as os.fsdecode() spells it."""
    if isinstance(value, bytes):
        raise errors.InvalidArgument(f"{value!r} is bytes; give text, as os.fsdecode() makes it")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    try:
        return quote(text, safe=safe, errors="surrogateescape")
    except UnicodeEncodeError:
        raise errors.InvalidArgument(f"{text!r} is not Unicode") from None


def segment(value: str | int) -> str:
    """One part of a path. No value can make the request go to another route."""
    if not isinstance(value, str | int) or value in ("", ".", "..") or "/" in str(value):
        raise errors.InvalidArgument(f"{value!r} is not a name or an id")
    return escape(value, safe=":@+")


def error_from(data: Any) -> errors.BulkheadError:
    """A code that is newer than this SDK gives the base class."""
    error = errors.BY_CODE.get(data["code"], errors.BulkheadError)(data["message"])
    error.code = data["code"]
    return error


def not_bulkhead(response: httpx.Response, url: str) -> errors.BulkheadError:
    status = response.status_code
    kind = errors.ConnectionFailed if status in (502, 503, 504) else errors.BulkheadError
    return kind(f"{url} answered with status {status}, but not as Bulkhead does; check the address")


def refusal(response: httpx.Response, url: str) -> errors.BulkheadError:
    try:
        error = error_from(response.json())
    except (ValueError, LookupError, TypeError):
        error = not_bulkhead(response, url)
    error.status = response.status_code
    wait = response.headers.get("Retry-After", "")
    error.retry_after = float(wait) if wait.isdecimal() else None
    return error


def broken(cause: httpx.RequestError, url: str) -> errors.BulkheadError:
    """An untrusted certificate is no ConnectionFailed, since trying again cannot help."""
    detail = str(cause) or type(cause).__name__
    error: errors.BulkheadError
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        error = errors.BulkheadError(
            f"the certificate of {url} is not trusted; BULKHEAD_CA_CERT must hold its root, "
            "and api.names on the host must list that name"
        )
    elif isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
        error = errors.ConnectionFailed(
            f"cannot reach {url}: {detail}; check BULKHEAD_URL, and `bulkhead status` on the host"
        )
    else:
        error = errors.ConnectionFailed(f"the request to {url} failed: {detail}")
    error.__cause__ = cause
    return error


def was_not_done(error: BaseException) -> bool:
    unsent = isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
    return isinstance(error, REFUSALS) or (isinstance(error, errors.ConnectionFailed) and unsent)


def retry_delay(error: errors.BulkheadError, attempt: int, repeatable: bool) -> float | None:
    """The seconds to wait before the next attempt, or None if there must be none."""
    if not was_not_done(error) and not (repeatable and isinstance(error, OUTAGES)):
        return None
    asked = error.retry_after or 0
    if asked > LONGEST_RETRY_AFTER:
        return None
    return asked + min(0.25 * 2.0**attempt, 4) * random.uniform(0.5, 1)
