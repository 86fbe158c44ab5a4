"""Defines a secret, and encrypts that to credd's key, so that api relays only ciphertext."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from bulkhead import _built_in, _options, types
from bulkhead.errors import InvalidArgument

INFO = b"bulkhead secret 1"
OWN_SERVICES = "/etc/bulkhead/services.json"


def service(name: str) -> dict[str, Any]:
    """One of Bulkhead's, or of those that this machine adds for the CLI."""
    services = dict(_built_in.SERVICES)
    path = os.environ.get("BULKHEAD_SERVICES") or OWN_SERVICES
    if path != OWN_SERVICES or os.path.exists(path):
        try:
            services.update(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InvalidArgument(f"cannot read the services in {path}: {error}") from None
    if not isinstance(services.get(name), dict):
        known = ", ".join(each for each in services if services[each])
        raise InvalidArgument(f"there is no service {name!r}; there are {known}")
    return dict(services[name])


def bindings(
    known: Mapping[str, Any], hosts: list[str], terms: Mapping[str, object]
) -> list[types.Binding]:
    """One for each host, or for each of a service's. The terms win over the service's."""
    models = [*known.get("bindings", []), *([known["git"]] if "git" in known else [])]
    common = {"remove": known["remove"]} if "remove" in known else {}
    made: list[Any] = []
    for model in models or [{}]:
        for host in hosts or [model.get("host")]:
            if not host:
                raise InvalidArgument("a secret needs hosts, bindings or a service that has hosts")
            binding = {**common, **model, **terms, "host": host}
            if binding not in made:
                made.append(binding)
    return made


def trimmed(value: str) -> str:
    """Without what a file or a variable leaves around it."""
    return value.removeprefix("\ufeff").rstrip("\r\n\t ")


def place(owner: types.Project, name: str, scope: str | None, sandbox: str | None) -> str:
    """What the envelope is bound to, so that it cannot be stored as another secret."""
    is_own = not sandbox and (scope == "user" if scope else "user" in owner)
    project = "" if scope == "organisation" else owner["project"]
    narrowest = f"@{owner['user']}" if is_own and "user" in owner else sandbox or ""
    return f"{owner['organisation']}/{project}/{narrowest}/{name}"


def seal(definition: Mapping[str, object], seal_key: str | None, bound_to: str) -> str:
    # Most programs set no secret, and the import takes longer than a command.
    from pyhpke import AEADId, CipherSuite, KDFId, KEMId

    suite = CipherSuite.new(
        KEMId.DHKEM_X25519_HKDF_SHA256, KDFId.HKDF_SHA256, AEADId.CHACHA20_POLY1305
    )
    try:
        key = suite.kem.deserialize_public_key(bytes.fromhex(seal_key or ""))
        encapsulated, context = suite.create_sender_context(key, info=INFO)
    except ValueError:
        raise InvalidArgument(
            "BULKHEAD_SEAL_KEY must hold credd's public key, to which the value is sealed; "
            "`bulkhead env` on the host prints it"
        ) from None
    plain = json.dumps({**definition, "sealed_at": _options.timestamp(timedelta())}).encode()
    return base64.b64encode(encapsulated + context.seal(plain, aad=bound_to.encode())).decode()
