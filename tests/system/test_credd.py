"""credd's keeping: where a secret is and is not, its seal, its keys, its record and crashes."""

import base64
import contextlib
import datetime
import hmac
import json
import os
import re
import secrets
import subprocess
import threading

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rig import hpke
from rig.api import API
from rig.egress import curl, records, set_secret
from rig.host import GONE
from rig.metrics import operator
from rig.outside.pages import Response
from rig.tenant import Tenant
from rig.waiting import SHORT, wait_until
from test_secrets import Line

# Only ASan's map of the memory is so large.
SHADOW = 1 << 40


def spellings(value):
    """Plain, and in base64 at each of the three alignments."""
    encoded = [base64.b64encode(bytes(shift) + value.encode())[4:-4] for shift in range(3)]
    return [value.encode(), *encoded]


def span_has(file, start, end, needles):
    """Reads it in pieces that overlap. mmap.find reads beyond its end before Python 3.11.5."""
    piece = 1 << 24
    for at in range(start, end, piece):
        data = os.pread(file.fileno(), min(end - at, piece + 256), at)
        if any(needle in data for needle in needles):
            return True
    return False


def memory_has(process, needles):
    """Searches the resident pages of every mapping that can have been written."""
    with contextlib.suppress(*GONE), open(process.proc / "mem", "rb", buffering=0) as memory:
        regions = re.findall(
            r"^(\w+)-(\w+) rw.*\n(?:.*\n)*?Rss: +(\d+)",
            (process.proc / "smaps").read_text(),
            re.MULTILINE,
        )
        for start, end, resident in ((int(a, 16), int(b, 16), int(c)) for a, b, c in regions):
            with contextlib.suppress(OSError):
                if resident and end - start < SHADOW and span_has(memory, start, end, needles):
                    return True
    return False


def holders_of(needles, stack, sandbox, url):
    """An idle injector ends after ten seconds, so the guest keeps using it during the search."""
    user = sandbox.detach("sh", "-c", f"while sleep 1; do curl -s {url} >/dev/null; done")
    curl(sandbox, url)
    names = {each.name for each in stack.processes() if memory_has(each, needles)}
    sandbox.command("DELETE", user).expect(204)
    return names


def file_has(path, needles):
    """Skips the holes. PostgreSQL removes some of its files as it runs."""
    with contextlib.suppress(*GONE), open(path, "rb") as file, contextlib.suppress(OSError):
        end = 0
        while True:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            if span_has(file, start, end, needles):
                return True
    return False


@pytest.mark.parametrize("way", ["sealed", "plain"])
def test_a_canary_is_nowhere_but_in_credd(stack, outside, way):
    canary, marker = f"canary-{secrets.token_hex(16)}", f"marker-{secrets.token_hex(16)}"
    client = stack.client()
    if way == "plain":
        set_secret(client, "canary", canary, "api.test").expect(200)
    else:
        exports = stack.exports() | {"BULKHEAD_API_KEY": client.key}
        stack.output(
            "secret", "set", "canary", "--host", "api.test", input=canary.encode(), env=exports
        )
    sandbox = client.create(secrets=["canary"], env={"MARKER": marker})
    sandbox.sh(
        "curl -sSi https://api.test >echo; curl -sSi --http1.1 https://api.test >>echo; "
        "echo $MARKER >>echo; sync"
    )
    assert [request.get("Authorization") for request in outside.ok.requests] == [
        f"Bearer {canary}"
    ] * 2

    needles = spellings(canary)
    holders = holders_of(needles, stack, sandbox, "https://api.test")
    assert "credd-injector" in holders
    assert holders <= {"credd-injector", "bulkhead-credd"}
    assert memory_has(stack.vmm(sandbox), spellings(marker))

    # The other sandboxes, the bases and the template were all made before the canary was.
    disk = stack.state_dir / "storage/sandboxes" / sandbox.id / "disk"
    places = [
        stack.runtime_dir,
        disk.parent,
        *(each for each in stack.state_dir.iterdir() if each.is_dir() and each.name != "storage"),
    ]
    files = [path for place in places for path in place.rglob("*") if path.is_file()]
    assert [path for path in files if file_has(path, needles)] == []
    assert file_has(disk, spellings(marker))
    dump = stack.dump_database()
    assert (any(needle in dump for needle in needles), marker.encode() in dump) == (False, True)
    sandbox.delete()


def test_keys_are_in_locked_memory_that_is_not_dumped(stack):
    credd = stack.daemon("credd")
    if "libasan" in (credd.proc / "maps").read_text():
        pytest.skip("ASan replaces mlock() with nothing")
    flags = re.findall(r"VmFlags:(.*)", (credd.proc / "smaps").read_text())
    assert any({"lo", "dd"} <= set(each.split()) for each in flags)
    assert (credd.proc / "mem").stat().st_uid == 0
    assert (stack.state_dir / "credd/master.key").stat().st_mode & 0o777 == 0o600
    assert b"PRIVATE KEY" not in (stack.state_dir / "credd/store").read_bytes()


# Sealing


def envelope(stack, client, name, age=0, **definition):
    owner = client.request("GET", f"{API}/project").expect(200)
    when = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=age)
    sealed = hpke.seal(
        bytes.fromhex(stack.exports()["BULKHEAD_SEAL_KEY"]),
        b"bulkhead secret 1",
        f"{owner['organisation']}/{owner['project']}//{name}".encode(),
        json.dumps({"value": "sealed-value", "sealed_at": when.isoformat(), **definition}).encode(),
    )
    return {"sealed": base64.b64encode(sealed).decode()}


def test_api_can_only_relay_an_envelope(stack, api):
    """The envelopes come from a second implementation of the documented format."""
    bound = {"bindings": [{"host": "api.test"}]}
    good = envelope(stack, api, "token", **bound)
    for client, name, body, cause in [
        (api, "another", good, "not sealed"),
        (stack.client(), "token", good, "not sealed"),
        (
            api,
            "token",
            {"sealed": good["sealed"][:60] + "AAAA" + good["sealed"][64:]},
            "not sealed",
        ),
        (api, "token", envelope(stack, api, "token"), "bindings too"),
        (api, "token", envelope(stack, api, "token", age=3600, **bound), "ten minutes"),
    ]:
        client.request("PUT", f"{API}/secrets/{name}", body).expect_error(
            400, "invalid_argument", cause
        )
    api.request("PUT", f"{API}/secrets/token", good | {"bindings": [{"host": "no.test"}]}).expect(
        400
    )
    assert (
        api.request("PUT", f"{API}/secrets/token", good).expect(200)["bindings"]
        == bound["bindings"]
    )
    api.request("PUT", f"{API}/secrets/token", {"bindings": [{"host": "no.test"}]}).expect_error(
        400, "invalid_argument", "value"
    )


def test_the_cli_does_not_take_the_key_from_api(stack):
    unpinned = {name: value for name, value in stack.exports().items() if "SEAL" not in name}
    result = stack.cli("secret", "set", "name", "--host", "api.test", input=b"value", env=unpinned)
    assert (result.returncode, b"BULKHEAD_SEAL_KEY" in result.stderr) == (1, True)


def test_the_operator_can_forbid_plain_values(spare):
    spare.up({"secrets.plain_values": "forbid"})
    set_secret(spare.client(), "name", "value", "api.test").expect_error(
        403, "permission_denied", "sealed"
    )
    spare.output("secret", "set", "name", "--host", "api.test", input=b"value")


# Keys


def test_both_keys_rotate_while_a_sandbox_runs(stack, api, outside):
    def issuer(host):
        return sandbox.sh(f"curl -sSfv https://{host} 2>&1 | grep issuer:")

    set_secret(api, "token", "the-value", "*.test").expect(200)
    sandbox = api.create(secrets=["token"])
    key_file = stack.state_dir / "credd/master.key"
    before = issuer("api.test"), key_file.read_text()

    stack.output("rotate", "ca")
    stack.output("rotate", "master-key")
    assert issuer("ok.test") != before[0]
    assert before[1].strip() not in key_file.read_text()
    stack.daemon("credd").kill()
    wait_until(lambda: curl(sandbox, "https://shared.test")[0] == 200, "credd is back")
    assert {request.get("Authorization") for request in outside.ok.requests} == {"Bearer the-value"}


def open_box(key, context, box):
    return AESGCM(key).decrypt(box[:12], box[12:], context)


def read_store(stack):
    """Returns the key that values are wrapped under, and the entries."""
    master = bytes.fromhex((stack.state_dir / "credd/master.key").read_text())
    magic, _, rest = (stack.state_dir / "credd/store").read_bytes().partition(b"\n")
    data_key = open_box(master, magic + b"\nkey", rest[:60])
    entries = json.loads(open_box(master, magic + b"\nentries", rest[60:]))
    return hmac.digest(data_key, b"wrap\0", "sha256"), entries


def test_the_old_data_key_opens_no_value_after_a_rotation(stack, api, keeper):
    old_key, seal_key = read_store(stack)[0], stack.exports()["BULKHEAD_SEAL_KEY"]
    keeper.set("token", "the-value", host="api.test")
    stack.output("rotate", "master-key")
    new_key, entries = read_store(stack)
    path = "{organisation}/{project}//token".format(**api.request("GET", f"{API}/project").json)
    box = base64.b64decode(entries[f"secret/{path}"]["value"])
    assert b"the-value" in open_box(new_key, path.encode(), box)
    with pytest.raises(InvalidTag):
        open_box(old_key, path.encode(), box)

    # What depends on the store from outside goes on.
    stack.daemon("credd").kill()
    stack.describe("credd")
    assert stack.exports()["BULKHEAD_SEAL_KEY"] == seal_key
    assert "are intact" in stack.output("audit", "verify")


@pytest.mark.parametrize(
    ("name", "cause"), [("master.key", "does not open"), ("store", "is damaged")]
)
def test_a_store_that_does_not_open_is_named_and_kept(spare, name, cause):
    spare.up()
    spare.down()
    file = spare.state_dir / "credd" / name
    with altered(
        file, lambda data: data[:-2] + (b"1" if data[-2:-1] == b"0" else b"0") + data[-1:]
    ) as broken:
        assert cause in spare.try_up().stderr
        assert file.read_bytes() == broken
    spare.up()


# The record


@contextlib.contextmanager
def altered(path, change):
    original = path.read_bytes()
    path.write_bytes(changed := change(original))
    try:
        yield changed
    finally:
        # credd may have added records meanwhile.
        path.write_bytes(original + path.read_bytes()[len(changed) :])


def edit_lines(change):
    return lambda data: b"".join(change(data.splitlines(keepends=True)))


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda data: data.replace(b'"secret":"second"', b'"secret":"others"'), "has been altered"),
        (edit_lines(lambda lines: lines[:-2] + lines[-1:]), "is missing"),
        (edit_lines(lambda lines: [*lines[:-2], lines[-1], lines[-2]]), "is missing"),
        (edit_lines(lambda lines: lines[:-2]), "are missing"),
    ],
    ids=["edit", "gap", "swap", "cut"],
)
def test_verify_finds_an_edit_or_a_gap(stack, api, change, finding):
    # Making its key adds a record, which putting the file back would take away.
    auditor = operator(stack)
    for name in ("first", "second", "third"):
        set_secret(api, name, "value", "api.test").expect(200)
    with altered(max((stack.state_dir / "credd/audit").glob("*.log")), change):
        result = stack.cli("audit", "verify")
        assert (result.returncode, finding in result.stderr.decode()) == (1, True), result
        auditor.request("POST", f"{API}/audit/verify").expect_error(409, "audit_damaged", finding)
    assert "are intact" in stack.output("audit", "verify")


def test_records_that_are_cut_off_while_credd_is_down_stay_missed(spare):
    spare.up()
    set_secret(spare.client(), "name", "value", "api.test").expect(200)
    spare.down()
    with altered(
        max((spare.state_dir / "credd/audit").glob("*.log")), edit_lines(lambda lines: lines[:-1])
    ):
        spare.up()
        set_secret(spare.client(), "later", "value", "api.test").expect(200)
        assert b"is missing" in spare.cli("audit", "verify").stderr
    assert "are intact" in spare.output("audit", "verify")


def test_a_use_that_cannot_be_recorded_does_not_happen(stack, api, outside):
    def limit_files(size):
        command = ["prlimit", f"--pid={credd.pid}", f"--fsize={size}:"]
        subprocess.run(command, user="bulkhead-credd", group="bulkhead-credd", cwd="/", check=True)

    set_secret(api, "token", "the-value", "api.test").expect(200)
    credd = stack.daemon("credd")
    with Tenant(stack, api, {}, attached=["token"]) as tenant:
        line = Line(tenant)
        assert line.get("/before").status == 200
        size = max((stack.state_dir / "credd/audit").glob("*.log")).stat().st_size
        limit_files(size + 10)
        try:
            response = line.get("/unrecorded")
            assert (response.status, "audit record" in response.text) == (503, True)
            set_secret(api, "token", "unrecorded").expect_error(503, "unavailable", "audit record")
        finally:
            limit_files("unlimited")
        assert line.get("/after").status == 200
    assert [(each.path, each.get("Authorization")) for each in outside.ok.requests] == [
        (path, "Bearer the-value") for path in ("/before", "/after")
    ]
    assert "are intact" in stack.output("audit", "verify")


# Crashes


def test_kills_during_writes_lose_nothing_that_was_acknowledged(stack, api, outside):
    set_secret(api, "token", "the-value", "api.test").expect(200)
    sandbox = api.create(secrets=["token"])
    acknowledged, stop = [], threading.Event()

    def write(writer):
        for number in range(300):
            if set_secret(api, name := f"s{writer}-{number}", "value", "api.test").status == 200:
                acknowledged.append(name)
            if stop.is_set():
                return

    writers = [threading.Thread(target=write, args=(number,)) for number in range(3)]
    with sandbox.start(
        "sh", "-c", "while :; do curl -s https://api.test/$((i+=1))/[1-50]; done >/dev/null"
    ):
        wait_until(lambda: outside.ok.requests, "uses begin")
        for writer in writers:
            writer.start()
        for _ in range(4):
            before = len(acknowledged)
            wait_until(lambda before=before: len(acknowledged) > before + 5, "writes go on")
            stack.daemon("credd").kill()
        stop.set()
        for writer in writers:
            writer.join(SHORT)
    sandbox.delete()

    listed = json.loads(
        stack.output("secret", "ls", "--json", env=stack.exports() | {"BULKHEAD_API_KEY": api.key})
    )
    served = {request.path for request in outside.ok.requests}
    recorded = records(api, "secrets")
    assert set(acknowledged) <= {each["name"] for each in listed}
    assert set(acknowledged) <= {each.get("secret") for each in recorded}
    assert served <= {each.get("path") for each in recorded}
    assert "are intact" in stack.output("audit", "verify")


def test_while_credd_is_down_requests_that_need_it_fail_clearly(stack, api, outside):
    set_secret(api, "token", "the-value", "api.test").expect(200)
    sandbox = api.create(secrets=["token"], egress={"allow": ["ok.test"]})
    assert curl(sandbox, "https://api.test")[0] == 200
    with stack.process(stack.daemon("api").parent).frozen():
        stack.daemon("credd").kill()
        status, text = curl(sandbox, "https://api.test")
        assert (status, "credd is unavailable" in text) == (503, True)
        assert curl(sandbox, "http://ok.test")[0] == 200
    assert [request.get("Host") for request in outside.ok.requests] == ["api.test", "ok.test"]
    wait_until(lambda: curl(sandbox, "https://api.test")[0] == 200, "credd is back")


def test_an_api_that_starts_without_credd_lets_no_answer_pass_unmasked(stack, api, outside):
    def fetch(sandbox):
        return curl(sandbox, "-k", "https://api.test/log")

    def complaints():
        return len(re.findall(f"{holder.id}.*has no egress yet", stack.log("api")))

    outside.ok.pages["/log"] = lambda _: Response(b"the-value")
    set_secret(api, "token", "the-value", "api.test").expect(200)
    holder = api.create(secrets=["token"], egress={"internet": True})
    plain = api.create(egress={"internet": True})
    assert fetch(holder) == (200, "*" * 9)

    socket = stack.socket("credd")
    hidden = socket.rename(socket.with_suffix(".hidden"))
    try:
        earlier = complaints()
        stack.daemon("api").kill()
        wait_until(lambda: complaints() > earlier, "api has told the gateway what it knows")
        stack.describe("api")
        # Whether it is told so depends on whether the gateway still has a certificate.
        assert fetch(holder)[0] in (0, 403)
        assert fetch(plain) == (200, "the-value")
    finally:
        hidden.rename(socket)
    wait_until(lambda: fetch(holder) == (200, "*" * 9), "api has reached credd")
