"""The host's metrics."""

from rig.api import API


def metrics(client):
    """Each value, by its name and labels."""
    lines = client.request("GET", f"{API}/metrics").expect(200).decode().splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in pairs}
