"""A range of a file that has a secret is a slice of the masked file."""

import email
import gzip
import re

import pytest

import test_masking
from rig.outside import pages
from rig.outside.pages import Response
from test_masking import MASK, PROTOCOLS, TOKEN, fetch, get

secret, tenant = test_masking.secret, test_masking.tenant

FILE = pages.noise(100_000) + TOKEN + pages.noise(50_000)
MASKED_FILE = FILE.replace(TOKEN, MASK)


def ranged(data, most=None, **fields):
    """A page that serves the first range that it is asked for, up to so many bytes of it."""

    def page(request):
        asked = re.match(r"bytes=(\d*)-(\d*)", request.get("Range") or request.get("X-Slice"))
        if not asked:
            return Response(data, fields=fields)
        first = int(asked[1]) if asked[1] else max(0, len(data) - int(asked[2]))
        end = int(asked[2]) + 1 if asked[1] and asked[2] else len(data)
        if not (part := data[first:end][:most]):
            return Response(b"", 416, {"content-range": f"bytes */{len(data)}"})
        extent = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        return Response(part, 206, fields | {"content-range": extent})

    return page


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("most", [None, 2000])
def test_ranges_are_slices_of_the_masked_file(tenant, outside, protocol, most):
    outside.ok.pages["/v1/file"] = ranged(FILE, most)
    wanted = {
        "99990-100009": slice(99990, 100010),
        "100010-100100": slice(100010, 100101),
        "100005-100005": slice(100005, 100006),
        "0-9": slice(10),
        "100003-": slice(100003, None),
        "-50007": slice(-50007, None),
        "150000-999999": slice(150000, None),
    }
    for text, part in wanted.items():
        assert get(tenant, protocol, "/v1/file", {"range": f"bytes={text}"}) == (
            206,
            MASKED_FILE[part],
        )
    for first in (len(FILE), 10 * len(FILE)):
        assert get(tenant, protocol, "/v1/file", {"range": f"bytes={first}-"})[0] == 416
    assert not [each for each in outside.ok.requests if each.get("Bulkhead-Refetch")]


def test_a_slice_costs_one_request_and_little_more_than_itself(tenant, outside):
    outside.ok.pages["/v1/file"] = ranged(FILE)
    fields = {"Range": "bytes=100000-100009"}
    response = fetch(tenant, "/v1/file", fields)
    assert (response.headers["Content-Range"], response.body) == (
        f"bytes 100000-100009/{len(FILE)}",
        MASK[:10],
    )
    ((first, last),) = [each.get("Range")[6:].split("-") for each in outside.ok.requests]
    assert int(last) - int(first) < 5000
    assert fetch(tenant, "/v1/file", fields, host="ok.test").body == TOKEN[:10]


def test_several_ranges_come_as_parts(tenant, outside):
    outside.ok.pages["/v1/file"] = ranged(FILE, **{"content-type": "a/b"})
    response = fetch(tenant, "/v1/file", {"Range": "bytes=99995-100004, 100005-100040, -3"})
    head = f"Content-Type: {response.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + response.body).get_payload()
    assert [
        (each["Content-Type"], each["Content-Range"], each.get_payload(decode=True))
        for each in parts
    ] == [
        ("a/b", f"bytes {first}-{last}/{len(FILE)}", MASKED_FILE[first : last + 1])
        for first, last in ((99995, 100004), (100005, 100040), (len(FILE) - 3, len(FILE) - 1))
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_range_of_a_file_that_is_always_compressed_gets_all_of_it(tenant, outside, protocol):
    outside.ok.pages["/v1/file"] = ranged(
        gzip.compress(FILE + bytes(100_000)), **{"content-encoding": "gzip"}
    )
    for text in ("0-", "0-9", "70000-", "200000-"):
        assert get(tenant, protocol, "/v1/file", {"range": f"bytes={text}"}) == (
            200,
            MASKED_FILE + bytes(100_000),
        )


def test_a_slice_that_was_asked_for_in_another_way_is_refused(tenant, outside):
    outside.ok.pages["/v1/file"] = ranged(FILE)
    response = fetch(tenant, "/v1/file", {"X-Slice": "bytes=100000-100009"})
    assert (response.status, b"a part of a file" in response.body) == (502, True)
    assert response.headers["Bulkhead-Refetch"] is None


def test_a_206_that_is_no_slice_of_a_file_passes(tenant, outside):
    for extent in (None, "items 0-9/50", "bytes 0-999/5000"):
        page = Response(TOKEN, 206, {"content-range": extent} if extent else {})
        outside.ok.pages["/v1/list"] = lambda _, page=page: page
        response = fetch(tenant, "/v1/list", {"Range": "items=0-9"}, "POST")
        assert (response.status, response.body) == (206, MASK)
    assert [each.get("Range") for each in outside.ok.requests] == ["items=0-9"] * 3
