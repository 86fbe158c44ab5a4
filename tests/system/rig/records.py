"""Reads the stream of all records."""

from urllib.parse import urlencode

from rig.api import API, Events

RECORDS = f"{API}/records"


def stream(client, headers=None, **query):
    """The stored ones, each as its kind, its data and its cursor."""
    target = f"{RECORDS}?{urlencode({'follow': 'false'} | query)}"
    with Events(client, "GET", target, headers=headers) as events:
        return [(name, data, events.last_id) for name, data in events]
