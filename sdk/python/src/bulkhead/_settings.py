"""Which installation a client talks to, and with which key. The rules are the CLI's."""

from __future__ import annotations

import functools
import ipaddress
import json
import os
import re
import ssl
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from bulkhead.errors import InvalidArgument, NotFound, Unauthenticated

URL, KEY, ROOTS, SEAL = "BULKHEAD_URL", "BULKHEAD_API_KEY", "BULKHEAD_CA_CERT", "BULKHEAD_SEAL_KEY"
HINT = 'run `bulkhead login`, or on the host `eval "$(sudo bulkhead env)"`'


@dataclass(frozen=True)
class Settings:
    url: str
    api_key: str | None = field(repr=False)
    ca_cert: str | None = field(repr=False)
    seal_key: str | None
    project: str | None
    reason: str | None

    def headers(self) -> dict[bytes, bytes]:
        given = {
            b"Authorization": self.api_key and f"Bearer {self.api_key}",
            b"X-Bulkhead-In-Project": self.project,
            b"X-Bulkhead-Reason": re.sub(r"[\x00-\x1f\x7f]", " ", self.reason or "").strip(),
        }
        return {name: value.encode(errors="replace") for name, value in given.items() if value}

    def tls(self) -> ssl.SSLContext:
        return _tls(self.ca_cert, self.url.startswith("https:"))

    def proxy(self) -> str | None:
        url = httpx.URL(self.url)
        proxies = urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        if not proxy or _is_loopback(url.host) or urllib.request.proxy_bypass(url.host):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def _is_address(url: str) -> bool:
    if not re.fullmatch(r"https?://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(/[\w./~%-]*)?", url):
        return False
    try:
        return (httpx.URL(url).port or 0) < 65536
    except httpx.InvalidURL:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@functools.lru_cache(maxsize=8)
def _tls(roots: str | None, needed: bool) -> ssl.SSLContext:
    """Loading the system's roots takes longer than most requests."""
    if not needed:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        # ssl refuses all that is not ASCII, such as a BOM or a comment between the certificates.
        pem = roots and re.sub(r"[^\x00-\x7f]", "\n", roots)
        return ssl.create_default_context(cadata=pem)
    except (ssl.SSLError, TypeError):
        raise InvalidArgument(f"{ROOTS} must hold a certificate in PEM, not a path") from None


def user_file(name: str) -> Path:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(home, "bulkhead", name)


def _load_contexts() -> tuple[str | None, dict[str, dict[str, str]]]:
    path = user_file("contexts.json")
    if not os.path.exists(path):
        return None, {}
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] != 1:
            raise ValueError("its format is not 1")
        return saved.get("current"), {
            name: {variable: text for variable, text in context.items() if isinstance(text, str)}
            for name, context in saved["contexts"].items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InvalidArgument(f"cannot read the contexts in {path}: {error}") from None


def _context(name: str | None, url: str | None) -> dict[str, str]:
    """The one of that name, or else with that address, or else the current one."""
    current, contexts = _load_contexts()
    if not name and url:
        same = [n for n in contexts if contexts[n].get(URL, "").rstrip("/") == url.rstrip("/")]
        name = current if current in same else next(iter(same), None)
    elif not name:
        name = current
    if name and not contexts.get(name, {}).get(URL):
        raise NotFound(f"there is no context {name!r}; `bulkhead context ls` lists them")
    return contexts[name] if name else {}


def _variables(url: str | None, api_key: str | None, context: str | None) -> dict[str, str]:
    """A key that was set or saved for one installation is never sent to another."""
    found = {name: text for name in (URL, KEY, ROOTS, SEAL) if (text := os.environ.get(name))}
    name = context or (None if url else os.environ.get("BULKHEAD_CONTEXT"))
    if name and name != "none":
        found = _context(name, None)
    if url and url.rstrip("/") != found.get(URL, "").rstrip("/"):
        found = {URL: url} if URL in found else {**found, URL: url}
    local = URL not in found and os.environ.get("BULKHEAD_STATE_DIR")
    if name or KEY in found or local or (api_key and URL not in found):
        return found
    return {**_context(None, found.get(URL)), **found}


def find(
    *,
    url: str | None = None,
    api_key: str | None = None,
    context: str | None = None,
    ca_cert: str | None = None,
    seal_key: str | None = None,
    project: str | None = None,
    reason: str | None = None,
    anonymous: bool = False,
) -> Settings:
    found = _variables(url, api_key, context)
    url = found.get(URL, "").rstrip("/")
    api_key = None if anonymous else api_key or found.get(KEY)
    project = project or os.environ.get("BULKHEAD_PROJECT")
    if not url:
        raise Unauthenticated(f"{URL} is not set, and no context is in use; {HINT}")
    if not _is_address(url):
        # Anything else may be the key in the wrong place, or hold a password.
        shown = f", not {url!r}" if re.search(r"[:.]", url) and "@" not in url else ""
        raise InvalidArgument(f"{URL} must be like http://HOST:PORT or https://HOST{shown}")
    if not api_key and not anonymous:
        raise Unauthenticated(f"there is no {KEY} for {url}; {HINT}")
    if api_key and not re.fullmatch(r"[!-~]+", api_key):
        raise Unauthenticated(f"{KEY} holds a space or a character that no key has")
    if project and not re.fullmatch(r"[!-~]+", project):
        raise InvalidArgument(f"{project!r} is not the name of a project")
    return Settings(
        url=url,
        api_key=api_key,
        ca_cert=ca_cert or found.get(ROOTS) or None,
        seal_key=seal_key or found.get(SEAL) or None,
        project=project,
        reason=reason or os.environ.get("BULKHEAD_REASON"),
    )
