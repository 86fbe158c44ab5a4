"""Reads the stream of all records."""

from urllib.parse import urlencode

from rig.api import API, Events

RECORDS = f"{API}/records"


def stream(client, headers=None, **query):
    """The stored ones, each as its kind, its data and its cursor."""
    target = f"{RECORDS}?{urlencode({'follow': 'false'} | query)}"
    with Events(client, "GET", target, headers=headers) as events:
        return [(name, data, events.last_id) for name, data in events]


def search_page(client, **query):
    return client.request("GET", f"{RECORDS}/search?{urlencode(query)}").expect(200)


def search(client, **query):
    """All pages, newest first, each record as its kind and its data."""
    page = search_page(client, **query)
    found = [(each["kind"], each["record"]) for each in page["records"]]
    if "next_cursor" in page:
        found += search(client, **query | {"cursor": page["next_cursor"]})
    return found
