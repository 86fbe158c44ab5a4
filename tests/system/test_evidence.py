"""A sandbox's signed history: what it holds, who gets it, and that every change is found."""

import codecs
import contextlib
import hashlib
import json
import pwd
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import SimpleNamespace

import pytest

from rig import ipc
from rig.api import API, SANDBOXES, SNAPSHOTS
from rig.egress import await_record, curl, records, set_secret
from rig.evidence import Evidence, is_authentic, public_keys
from rig.people import Team, answer, approvals, seen_by
from rig.templates import build
from rig.waiting import wait_until
from test_credd import altered

ARGUMENT = 'an "argument" with ü, \\ and\na second line'


@pytest.fixture(scope="module")
def past(stack, internet):
    """Lee's sandbox has worked, been forked and been deleted, beside a sandbox of Max's."""
    with contextlib.closing(Team(stack)) as team:
        lee, other = team.add("lee"), team.add("max")
        set_secret(team.admin, "token", "the-value", "api.test", where="scope=project").expect(200)
        rules = {"allow": ["ok.test"], "ask": ["shared.test"]}
        box = lee.create(egress=rules, secrets=["token"], env={"PRIVATE": "a-variable"})
        neighbour = other.create()
        neighbour.output("echo", "the-neighbours-word")
        box.output("echo", ARGUMENT)
        with box.start("curl", "https://api.test/hello", "no.test/a", "shared.test/b") as command:
            (asked,) = wait_until(lambda: approvals(lee), "it asks")
            answer(lee, asked).expect(200)
            command.finish()
        await_record(box, host="shared.test", allowed=True, path="/b")
        stack.cli("check")
        box.allow("later.test")
        (fork,) = box.fork()
        stack.sql(
            f"SELECT add_event(project_id, 'sandbox.novel', id, NULL, 'why; the console: printed') "
            f"FROM sandboxes WHERE id = '{box.id}'"
        )
        box.delete()
        yield SimpleNamespace(
            team=team,
            lee=lee,
            other=other,
            box=box,
            fork=fork,
            neighbour=neighbour,
            evidence=Evidence(lee, box),
            keys=public_keys(lee),
        )


@pytest.fixture
def verify(stack, scratch):
    """Runs the CLI as a user who has no rights, no settings and no installation."""

    def run(data, keys):
        (scratch / "keys").write_bytes(keys)
        (scratch / "keys").chmod(0o644)
        command = [stack.program, "evidence", "verify", "-", "--key", scratch / "keys"]
        nobody = {"user": "nobody", "group": "nogroup", "extra_groups": [], "env": {}, "cwd": "/"}
        return subprocess.run(command, input=data, capture_output=True, check=False, **nobody)

    return run


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_it_has_the_whole_history_of_a_deleted_sandbox(stack, past):
    evidence = past.evidence
    first, changed = evidence.facts("sandbox")
    ((digest,),) = stack.sql("SELECT digest FROM templates WHERE id = newest_base()")
    assert (first["owner"], first["template"], first["template_digest"]) == ("lee", "base", digest)
    assert [each["egress"]["allow"] for each in (first, changed)] == [["ok.test"], ["later.test"]]
    machine = evidence.facts("machine")[0]
    assert (machine["engine"], "waived" in machine) == (stack.engine, True)
    assert machine["vmm_sha256"] == sha256(stack.describe("vmd")["binary"])
    assert machine["kernel_sha256"] == sha256(stack.volume(past.neighbour.id) / "kernel")
    assert [each["audit_intact"] for each in evidence.facts("check")] == [True]

    actions = evidence.records("action")
    assert {"command.exit", "approval.request", "approval.grant", "policy.set"} < {
        each["action"] for each in actions
    }
    texts = {line["digest"]: line["command"]["argv"] for line in evidence.of_type("text")}
    commands = [texts[each["details"]["digest"]] for each in actions if each["action"] == "command"]
    assert (commands[0], commands[1][0]) == (["echo", ARGUMENT], "curl")
    assert ("use", "token") in [(e["event"], e.get("secret")) for e in evidence.records("secret")]
    stored = records(past.lee, "egress", past.box)
    assert evidence.decisions() == [
        {name: each[name] for name in each.keys() - {"number", "sandbox", "owner"}}
        for each in stored
    ]
    assert any(each.get("host") == "no.test" and not each["allowed"] for each in stored)

    events = evidence.facts("lifecycle")
    assert {"type": "sandbox.novel", "reason": "why"} in events
    assert (events[0]["type"], events[-1]["type"]) == ("sandbox.creating", "sandbox.deleted")
    assert evidence.facts("fork") == [{"fork": past.fork.id}]
    (copy,) = Evidence(past.lee, past.fork).facts("sandbox")
    assert (copy["forked_from"], copy["template_digest"]) == (past.box.id, digest)


def test_it_shows_each_reader_no_more_than_the_records_do(stack, past):
    for private in (past.neighbour.id, "neighbours-word", "the-value", "a-variable", '"number"'):
        assert private.encode() not in past.evidence.data
    assert b"neighbours-word" in Evidence(past.other, past.neighbour).data

    plain = Evidence(past.team.key(role="auditor"), past.box)
    assert (b"argument" in plain.data, plain.lines[0]["values"]) == (False, False)
    assert plain.decisions() == past.evidence.decisions()
    assert b"argument" in Evidence(past.team.key(role="auditor", reads_values=True), past.box).data

    for stranger in (past.other, stack.client()):
        for path in (past.box.path, past.fork.path, f"{SANDBOXES}/{'a' * 20}"):
            stranger.request("GET", f"{path}/evidence").expect_error(404, "not_found")
    for kind in ("actions", "secrets"):
        assert not any("fact" in each for each in records(past.lee, kind, past.box))


def test_it_names_no_fork_or_snapshot_of_another_users(past):
    box = past.lee.create()
    past.team.output(past.lee, "share", box.id, "--with", "max")
    own, theirs = box.snapshot(), seen_by(past.other, box).snapshot()
    (fork,) = seen_by(past.other, box).fork()
    evidence = Evidence(past.lee, box)
    taken = [each for each in evidence.facts("lifecycle") if each["type"] == "snapshot.created"]
    assert [each.get("snapshot") for each in taken] == [own["id"], None]
    assert evidence.facts("fork") == [{}]
    assert fork.id.encode() not in evidence.data
    # Only the action that took it has the snapshot's id, and the records show that too.
    (action,) = (line["record"] for line in evidence.lines if theirs["id"] in str(line))
    (shown,) = (each for each in records(past.lee, "actions", box) if theirs["id"] in str(each))
    assert (action["action"], action["details"]) == ("snapshot.create", shown["details"])
    fork.delete()
    box.delete()


def test_after_a_rollback_it_names_the_snapshots_template(past):
    def origins(sandbox):
        facts = Evidence(past.lee, sandbox).facts("sandbox")
        return [(each["template"], each.get("template_digest")) for each in facts]

    build(past.lee, "other", "FROM base\nENV A=1").succeeded()
    box, source = (past.lee.create(template=name, memory_mib=128) for name in ("base", "other"))
    own, foreign = box.snapshot()["id"], source.snapshot()["id"]
    (first,), (second,) = origins(box), origins(source)
    assert first[1] != second[1]
    box.act("rollback", snapshot=own).expect(200)
    assert box.act("rollback", snapshot=foreign).expect(200)["template"] == "other"
    (fork,) = box.fork()
    exported = past.lee.request("GET", f"{SNAPSHOTS}/{foreign}/export").expect(200)
    for snapshot in (past.lee.request("POST", SNAPSHOTS, exported).expect(201)["id"], own):
        box.act("rollback", snapshot=snapshot).expect(200)
    assert (origins(box), origins(fork)) == ([first, second, ("other", None), first], [second])
    for each in (box, source, fork):
        each.delete()


def test_it_has_the_projects_rules_and_a_resize_and_shows_where_a_path_is_cut(team, outside):
    admin, user = team.add("ada", "admin"), team.add("one")
    decoy = "a-made-up-value"
    team.output(
        admin, "secret", "set", "bait", "--decoy", "--scope", "project", input=decoy.encode()
    )
    team.output(
        admin, "project", "tripwires", "shop", "--tripwire", "wire.test", "--secret", "bait"
    )
    set_secret(user, "token", "the-value", "api.test").expect(200)
    box = user.create(secrets=["token"])
    team.output(admin, "project", "tripwires", "shop", "--egress-budget", "1M")
    team.output(admin, "project", "ceiling", "shop", "--allow", "api.test")
    whole = "/" + "p" * 299
    box.run("curl", f"no.test{whole}", f"https://api.test{whole}q")
    await_record(box, path=whole[:297] + "…")
    box.act("resize", memory_mib=384).expect(200)
    evidence = Evidence(user, box)
    assert evidence.facts("sandbox")[-1]["memory_mib"] == 384
    (use,) = (each for each in evidence.records("secret") if each["event"] == "use")
    assert use["path"] == whole[:297] + "…"
    first, second, third = evidence.facts("project")
    assert first == {"tripwires": ["wire.test"], "decoys": ["bait"]}
    assert (second, third["ceiling"]["allow"]) == ({"budget_bytes": 1 << 20}, ["api.test"])
    assert decoy.encode() not in evidence.data
    assert {whole, whole[:297] + "…"} < {each.get("path") for each in evidence.decisions()}


def test_a_helper_has_no_facts(stack, past):
    def facts_of_a_copy(helper):
        """It is made, changed and deleted, and nothing is committed."""
        columns = json.dumps({"id": "h" * 20, "state": "creating", "helper": helper})
        return stack.sql(
            "BEGIN; INSERT INTO sandboxes SELECT (jsonb_populate_record(s, "
            f"'{columns}')).* FROM sandboxes s WHERE id = '{past.neighbour.id}'; "
            f"SELECT count(*) FROM facts WHERE sandbox = '{'h' * 20}' AND fact = 'lifecycle'; "
            f"DELETE FROM sandboxes WHERE id = '{'h' * 20}'; "
            f"SELECT count(*) FROM facts WHERE sandbox = '{'h' * 20}' AND fact = 'lifecycle'; "
            "ROLLBACK"
        )

    assert (facts_of_a_copy(True), facts_of_a_copy(None)) == ([["0"], ["0"]], [["1"], ["2"]])


def test_a_lost_hosts_fact_is_claimed_and_added_once_though_it_cannot_be_deleted(stack, past):
    def failures():
        past.lee.request("POST", f"{past.fork.path}/pause").expect(200)  # It wakes the mover.
        return int(stack.sql("SELECT last_value FROM refusals")[0][0])

    stack.sql(
        "CREATE SEQUENCE refusals; GRANT ALL ON refusals TO PUBLIC; "
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "PERFORM nextval('refusals'); RAISE 'the disk is full'; END $$; "
        "CREATE TRIGGER refuse BEFORE DELETE ON facts FOR EACH ROW "
        "WHEN (OLD.fact = 'left') EXECUTE FUNCTION refuse(); "
        "INSERT INTO facts (node, project_id, sandbox, fact, details) "
        f"SELECT 'gone', project_id, id, 'left', '{{}}' FROM sandboxes WHERE id = '{past.fork.id}'"
    )
    try:
        wait_until(lambda: failures() >= 2, "the delete has been tried again")
        assert stack.sql("SELECT node = '' FROM facts WHERE fact = 'left'") == [["t"]]
    finally:
        stack.sql("DROP FUNCTION refuse CASCADE; DROP SEQUENCE refusals")
    assert Evidence(past.lee, past.fork).facts("left") == [{}]
    assert stack.sql("SELECT count(*) FROM facts WHERE fact = 'left'") == [["0"]]


def test_a_project_runs_only_four_exports_at_once(stack, past):
    with ThreadPoolExecutor(5) as pool:
        with stack.daemon("credd").frozen():
            path = f"{past.box.path}/evidence"
            calls = [pool.submit(past.lee.request, "GET", path) for _ in range(5)]
            next(as_completed(calls)).result().expect_error(429, "too_many_requests", "4 exports")
        assert sorted(each.result().status for each in calls) == [200, 200, 200, 200, 429]
    assert Evidence(past.lee, past.box).lines[-1]["intact"]


def test_a_quote_of_the_guest_in_an_old_record_is_cut_for_every_reader(stack, past):
    user = pwd.getpwnam("bulkhead-api")
    record = {"action": "sandbox.old", "result": "ok", "sandbox": past.fork.id, "project": "shop"}
    record |= {"organisation": past.team.organisation}
    record |= {"details": {"reason": "why; the console: printed"}}
    with ipc.connect(stack.socket("credd"), user.pw_uid, user.pw_gid) as connection:
        assert "result" in ipc.call(connection, "audit.append", records=[record])
    evidence = Evidence(past.lee, past.fork)
    (old,) = (each for each in evidence.records("action") if each["action"] == "sandbox.old")
    assert (evidence.lines[0]["values"], old["details"]) == (True, {"reason": "why"})


def relinked(lines):
    """What a forger who has read the manual would do."""
    link, result = b"", []
    for line in lines[:-1]:
        link = hashlib.sha256(link + line[75:-1]).hexdigest().encode()
        result.append(b'{"link":"' + link + b'",' + line[75:])
    return result + lines[-1:]


def changed_at_random(chance, data, foreign):
    lines = data.splitlines(keepends=True)
    line, other = chance.randrange(len(lines)), chance.randrange(len(lines) + 1)
    # The ends are small, and most is at stake there.
    line = chance.choice([line, line, 0, len(lines) - 2, len(lines) - 1])
    text, at = lines[line], chance.randrange(len(lines[line]))
    match chance.randrange(9):
        case 0:
            lines[line] = text[:at] + bytes([text[at] ^ 1 << chance.randrange(8)]) + text[at + 1 :]
        case 1:
            lines[line] = text[:at] + bytes([chance.choice(b" \0\r\n0a\xff")]) + text[at:]
        case 2:
            lines[line] = text[:at] + text[at + 1 :]
        case 3:
            del lines[line : line + chance.randint(1, 3)]
        case 4:
            lines.insert(other, chance.choice([text, b"\n", chance.choice(foreign)]))
        case 5:
            lines.insert(other, lines.pop(line))
        case 6:
            return data[: chance.choice([chance.randrange(len(data)), len(b"".join(lines[:line]))])]
        case 7:
            lines[line:] = lines[-2:]
        case 8:
            lines[line:] = foreign[-chance.randint(1, 3) :]
    return b"".join(relinked(lines) if chance.random() < 0.5 else lines)


@pytest.mark.parametrize("rounds", [200, pytest.param(2000, marks=pytest.mark.long)])
def test_both_verifiers_find_every_random_change(past, verify, rounds):
    data, seed = past.evidence.data, random.getrandbits(32)
    foreign = Evidence(past.lee, past.fork).data.splitlines(keepends=True)
    assert b"".join(relinked(data.splitlines(keepends=True))) == data
    assert verify(data, past.keys).returncode == 0
    chance, found = random.Random(seed), 0
    for number in range(rounds):
        changed = changed_at_random(chance, data, foreign)
        verdicts = verify(changed, past.keys).returncode, is_authentic(changed, past.keys)
        assert verdicts == ((0, True) if changed == data else (1, False)), (seed, number)
        found += changed != data
    assert found > rounds / 2


def test_the_cli_exports_and_says_what_is_wrong(past, verify, scratch):
    past.team.output(past.lee, "evidence", "export", past.box.id, "-o", scratch / "file")
    data, keys = (scratch / "file").read_bytes(), past.team.output(past.lee, "evidence", "key")
    lines, said = data.splitlines(keepends=True), verify(data, keys.encode()).stdout.decode()
    assert past.box.id in said
    assert f"complete up to {json.loads(lines[0])['time']}" in said
    for broken, key_file, message in [
        (lines[:4] + lines[5:], past.keys, "line 5 has been changed"),
        (relinked(lines[:4] + lines[5:]), past.keys, "signature does not match"),
        (lines[:-1], past.keys, "cut short"),
        ([data.replace(b"evidence 1", b"evidence 2")], past.keys, '"bulkhead evidence 2"'),
        (lines, b"no key", "no Ed25519 public key"),
    ]:
        assert message in verify(b"".join(broken), key_file).stderr.decode()
    refusal = past.team.refusal(past.other, "evidence", "export", past.box.id, "-o", scratch / "no")
    assert ("no sandbox" in refusal, list(scratch.glob("no*"))) == (True, [])


def test_files_that_were_saved_on_windows_verify(past, verify):
    data = codecs.BOM_UTF8 + past.evidence.data.replace(b"\n", b"\r\n")
    keys = codecs.BOM_UTF8 + past.keys.replace(b"\n", b" \r\n")
    assert (verify(data, keys).returncode, is_authentic(data, past.keys)) == (0, True)
    for changed in (data.replace(b"later.test", b"other.test"), data[:-2] + b"\n"):
        assert (verify(changed, keys).returncode, is_authentic(changed, past.keys)) == (1, False)


def test_files_from_before_a_rotation_still_verify(stack, past, verify):
    files = [past.evidence.data]
    for _ in range(2):
        stack.output("rotate", "master-key")
        assert public_keys(past.lee).endswith(past.keys)
        stack.output("rotate", "evidence-key")
        files.append(Evidence(past.lee, past.box).data)
    keys = past.lee.request("GET", f"{API}/evidence/keys").expect(200)["keys"]
    signers = [json.loads(each.splitlines()[-1])["key"] for each in files]
    assert (len(set(signers)), signers[-1]) == (3, keys[0]["key"])
    assert [verify(each, public_keys(past.lee)).returncode for each in files] == [0, 0, 0]
    assert b"not in the file of keys" in verify(files[-1], past.keys).stderr


def test_credd_signs_only_what_its_chain_holds(stack, past):
    def call(method, **params):
        return ipc.call(connection, f"evidence.{method}", **params)

    def refusal(method, **params):
        return call(method, **params)["error"]["message"]

    user = pwd.getpwnam("bulkhead-api")
    scope = {"organisation": past.team.organisation, "project": "shop", "sandbox": past.box.id}
    ((text, digest, key),) = stack.sql(
        "SELECT text, digest, digest_key FROM command_texts JOIN projects p ON p.id = project_id "
        "WHERE text LIKE '%argument%second line%' ORDER BY number DESC LIMIT 1"
    )
    with ipc.connect(stack.socket("credd"), user.pw_uid, user.pw_gid) as connection:
        page, tickets = call("begin", scope=scope, values=True)["result"] | {"more": True}, {}
        assert "not been read" in refusal("sign", state=page["state"], missing=[])
        forged = page["state"].replace('"values"', '"after":"","values"')
        assert "not one that credd gave" in refusal("sign", state=forged, missing=[])
        younger = page["state"].replace('"began":1', '"began":2')
        assert "not one that credd gave" in refusal("read", state=younger)
        while page["more"]:
            page = call("read", state=page["state"])["result"]
            tickets |= page["tickets"]
        state = page["state"]
        assert "turn" in refusal("read", state=state)
        shown = {"state": state, "ticket": tickets[digest], "digest_key": key}
        assert "no record" in refusal("text", text='{"argv":["invented"]}', **shown)
        assert call("text", text=text, **shown)["result"]["lines"][0]["digest"] == digest
        assert "signature" in call("sign", state=state, missing=[])["result"]["lines"][-1]
        assert call("rotate")["error"]["code"] == "permission_denied"


def test_an_altered_record_of_the_chain_is_not_signed(stack, past, verify):
    segment = max((stack.state_dir / "credd/audit").glob("*.log"))
    with altered(segment, lambda data: data.replace(b'"path":"/b"', b'"path":"/c"')) as changed:
        assert b'"path":"/c"' in changed
        damaged = Evidence(past.lee, past.box)
    assert (b'"path":"/c"' in damaged.data, damaged.lines[-1]["intact"]) == (False, False)
    verdict = verify(damaged.data, public_keys(past.lee))
    assert (verdict.returncode, b"complete up to" in verdict.stdout) == (3, False)
    assert Evidence(past.lee, past.box).lines[-1]["intact"]


@pytest.mark.long
def test_many_pages_lose_no_request_when_daemons_are_killed(stack, api, outside):
    sandbox = api.create(egress={"allow": ["ok.test"]})
    for name in ("credd", "api"):
        # Beyond 50 decisions in a fifth of a second, the gateway's records lose their paths.
        urls = f"http://ok.test/{name}-{'x' * 200}-[1-200]"
        curl(sandbox, "--rate", "50/s", "-o", "/dev/null", urls)
        stack.daemon(name).kill()
        stack.describe(name)
        api.await_service()
    await_record(sandbox, path=f"/api-{'x' * 200}-200")
    evidence = Evidence(api, sandbox)
    paths = {each["path"] for each in evidence.decisions() if each["kind"] == "request"}
    assert (len(paths), evidence.lines[-1]["intact"]) == (400, True)
