"""Half an hour of mixed work, with daemons killed at random. Run it with `pytest -s`.

Nothing is killed in the last rounds, since a restart would hide a leak. $BULKHEAD_SOAK_MINUTES
changes the length.
"""

import http.client
import os
import random
import re
import secrets
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rig.api import Sandbox
from rig.egress import curl, set_secret
from rig.lifecycle import assert_truthful, sandboxes_of
from rig.sinks import SIGNING_KEY, START, Hook, add, assert_all_arrive
from rig.stack import DAEMONS
from rig.waiting import wait_until

MINUTES = float(os.environ.get("BULKHEAD_SOAK_MINUTES") or 30)
ROUNDS, CALM_ROUNDS, PROJECTS, SANDBOXES_EACH = 10, 4, 3, 4
VICTIMS = (*DAEMONS, "database", "launcher")
SETTINGS = {"pool.base": "1", "sandbox.memory": "128M"}
TOKEN = "sk-soak-0123456789abcdef"
PLACES = ("/dev/shm/notes", "/root/notes")
KIB_PER_MIB = 1024


class LossError(Exception):
    """Something that was acknowledged is gone, which no kill excuses."""


def require(condition, what):
    if not condition:
        raise LossError(what)


@dataclass
class Known:
    """What has been acknowledged of a sandbox. A state of None is one that a kill left open."""

    sandbox: Sandbox
    pid: int
    notes: list
    state: str | None = "running"


class Project:
    def __init__(self, stack, outside, seed):
        self.client, admin, self.auditor = (
            stack.client(f"soak-{seed}", role=role) for role in ("user", "project-admin", "auditor")
        )
        self.random, self.hook = random.Random(seed), Hook(outside, f"/soak-{seed}", "no")
        add(admin, "hook", "webhook", self.hook.url, token=SIGNING_KEY, since=START).expect(200)
        set_secret(self.client, "token", TOKEN, "api.test").expect(200)
        self.known, self.deleted, self.done = [], set(), Counter()

    def create(self):
        sandbox = self.client.create(secrets=[{"name": "token"}], egress={"allow": ["ok.test"]})
        pid = int(sandbox.sh(f"touch {' '.join(PLACES)}; setsid sleep infinity >&- 2>&- & echo $!"))
        self.known.append(Known(sandbox, pid, []))

    def write(self, known):
        note = secrets.token_hex(8)
        known.sandbox.sh(f"echo {note} | tee -a {' '.join(PLACES)}")
        known.notes.append(note)
        return "running"

    def check(self, known):
        result = known.sandbox.run("cat", f"/proc/{known.pid}/comm", *PLACES)
        words = Counter(result.stdout.decode().split())
        require(result.exit["exit_code"] == 0, (known, result))
        require(all(words[note] == 2 for note in known.notes), (known, result))
        return "running"

    def egress(self, known):
        assert curl(known.sandbox, "-m", "60", "https://api.test/")[0] == 200
        return "running"

    def pause(self, known):
        known.sandbox.resume()
        return known.sandbox.pause()["state"]

    def suspend(self, known):
        return known.sandbox.suspend()["state"]

    def fork(self, known):
        known.sandbox.resume()
        self.known += [Known(each, known.pid, [*known.notes]) for each in known.sandbox.fork()]
        return "running"

    def delete(self, known):
        self.check(known)
        self.known.remove(known)
        known.sandbox.delete()
        self.deleted.add(known.sandbox.id)

    def compare(self):
        """Also deletes what an interrupted request has made."""
        listed = {each.id: each for each in sandboxes_of(self.client)}
        require(not listed.keys() & self.deleted, "a deleted sandbox is back")
        for known in self.known:
            found = listed.pop(known.sandbox.id, None)
            states = [known.state] if known.state else ["running", "paused", "suspended"]
            require(found and found.created["state"] in states, (known, found and found.created))
        for stranger in listed.values():
            assert self.client.request("DELETE", stranger.path).status in (204, 404)

    def step(self):
        self.compare()
        verbs = ["write", "write", "check", "egress", "egress", "pause", "suspend", "delete"]
        verbs += ["create", "fork"] if len(self.known) < SANDBOXES_EACH else []
        verb = self.random.choice(verbs) if self.known else "create"
        if verb == "create":
            self.create()
        else:
            known = self.random.choice(self.known)
            known.state = None
            known.state = getattr(self, verb)(known)
        self.done[verb] += 1

    def work(self, until, excused):
        while time.monotonic() < until:
            try:
                self.step()
            except (AssertionError, OSError, http.client.HTTPException):
                if not excused:
                    raise
                self.done["interrupted"] += 1
                time.sleep(0.5)

    def finish(self):
        self.compare()
        while self.known:
            self.delete(self.known[0])


def kill_at_random(stack, until, chance, killed):
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, chance.uniform(1, 15)))
        name = chance.choice(VICTIMS)
        (victim := stack.daemon(name)).kill()
        killed[name] += 1
        wait_until(lambda n=name, v=victim: is_back(stack, n, v), f"{name} is back")


def is_back(stack, name, victim):
    try:
        return stack.daemon(name) not in (None, victim)
    except AssertionError:
        return False


def measure(stack):
    daemons = {name: stack.daemon(name) for name in DAEMONS}
    storage = stack.state_dir / "storage"
    subprocess.run(["btrfs", "-q", "subvolume", "sync", storage], check=True)
    os.sync()
    room = os.statvfs(storage)
    # Records stay for a day at the least.
    (size,) = stack.sql(
        "SELECT (pg_database_size(current_database()) - sum(pg_total_relation_size(name)))::bigint"
        " / 1024 FROM unnest('{command_texts,egress_records,events}'::regclass[]) name"
    )[0]
    return {
        "descriptors": sum(len(each.descriptors()) for each in daemons.values()),
        "memory KiB": sum(
            int(re.search(r"RssAnon:\s+(\d+)", (each.proc / "status").read_text())[1])
            for each in daemons.values()
        ),
        "database KiB": int(size),
        "storage KiB": (room.f_blocks - room.f_bfree) * room.f_frsize // 1024,
    }


def test_nothing_is_lost_and_all_levels_off(spare, outside):
    spare.up(SETTINGS)
    projects = [Project(spare, outside, seed) for seed in range(PROJECTS)]
    chance, killed, levels = random.Random(1), Counter(), []
    for number in range(ROUNDS):
        until, rough = time.monotonic() + MINUTES * 60 / ROUNDS, number < ROUNDS - CALM_ROUNDS
        with ThreadPoolExecutor(PROJECTS) as pool:
            working = [pool.submit(each.work, until, rough) for each in projects]
            if rough:
                kill_at_random(spare, until, chance, killed)
            for each in working:
                each.result()
        projects[0].client.await_service()
        assert_truthful(spare)
        for each in projects:
            each.finish()
        assert_truthful(spare)
        assert {tuple(each.all("Authorization")) for each in outside.ok.requests} == {
            (f"Bearer {TOKEN}",)
        }
        outside.forget()
        levels.append(measure(spare))
        print(f"\nround {number + 1}: {levels[-1]}", end="", flush=True)

    print(f"\n{sum((each.done for each in projects), Counter())}\nkilled: {killed}")
    for each in projects:
        assert_all_arrive(each.auditor, each.hook.records)
    print(f"records sent: {[len(each.hook.records()) for each in projects]}")
    first, last = levels[-CALM_ROUNDS], levels[-1]
    slack = {
        "descriptors": 8,
        "memory KiB": KIB_PER_MIB,
        "database KiB": KIB_PER_MIB,
        "storage KiB": 32 * KIB_PER_MIB,
    }
    assert {
        name: last[name] - first[name] for name in slack if last[name] > first[name] + slack[name]
    } == {}
