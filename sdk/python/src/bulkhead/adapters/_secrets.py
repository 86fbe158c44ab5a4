"""Attaching a secret allows its hosts. So a task's list of hosts decides which secrets it gets."""

from collections.abc import Iterable, Sequence

from bulkhead import AsyncClient, errors


def is_listed(bound: str, hosts: Sequence[str]) -> bool:
    """Whether the hosts cover all of a binding's, which is HOST, HOST:PORT or *.HOST."""
    name = bound.rpartition(":")[0] or bound
    return any(name.endswith(each[1:]) if each.startswith("*.") else name == each for each in hosts)


async def bound_hosts(secrets: Iterable[str]) -> dict[str, list[str]]:
    """Takes NAME or NAME=VARIABLE, and finds each in the nearest scope, as attaching it does."""
    missing, found = set(secrets), {}
    async with AsyncClient() as client:
        # The default scope is the user's, if the key has one.
        for scope in (None, "project", "organisation"):
            if not missing:
                break
            async for secret in client.secrets.list(scope=scope):
                for each in [each for each in missing if each.split("=")[0] == secret["name"]]:
                    found[each] = [binding["host"] for binding in secret["bindings"]]
                    missing.remove(each)
    if missing:
        raise errors.SecretNotFound(f"there is no secret {', '.join(sorted(missing))}")
    return found
