"""`bulkhead work`, `diff`, `pull` and `push`."""

import contextlib
import hashlib
import json
import os
import pwd

import pytest

from rig.egress import set_secret
from rig.terminal import Terminal

SMALL = "memory: 256M\n"
# Everything of a repository that `pull` and `diff` must leave alone.
UNTOUCHED = "git status --porcelain --ignored; git rev-parse HEAD; cat .git/config; ls .git/hooks"


def test_a_repository_goes_in_without_what_is_private_and_the_work_comes_back(developer):
    files = {".gitignore": ".env\n", "kept": "1\n", "edited": "1\n", "gone": "", "doomed": "x\n"}
    developer.begin("My Shop", files | {"bulkhead.yaml": SMALL})
    developer.sh(
        "git tag -am first v1; git branch other; echo stashed-canary >kept; git stash -q; "
        "git remote add origin https://me:url-canary@ok.test/shop.git; "
        "git config http.extraHeader header-canary; echo env-canary >.env; "
        "for hook in post-checkout reference-transaction post-index-change; do "
        "printf '#!/bin/sh\\ntouch ~/hook-canary\\n' >.git/hooks/$hook; done; "
        "echo 2 >edited; rm gone; echo new >untracked"
    )
    before = developer.sh(UNTOUCHED)
    developer.sh("chmod +x .git/hooks/*")

    seen = developer.work(
        "fix", "pwd; git status --short; git describe; git branch; git remote get-url origin"
    )
    assert seen.split("\n") == [
        *("/root/my-shop", " M edited", " D gone", "?? untracked", "v1", "* main", "  other"),
        "https://ok.test/shop.git",
    ]
    everything = "{ git cat-file --batch-all-objects --batch; find . -type f | xargs cat; }"
    found = developer.work("fix", f"git fsck 2>&1; {everything} | grep -aoE '[a-z]+-canary|Dev El'")
    assert set(found.split("\n")) == {"Dev El"}
    assert developer.output("diff", "fix") == ""

    developer.work("fix", "echo 2 >kept; git commit -qm agent kept; rm doomed; echo 3 >'a b'")
    developer.output("suspend", "fix")
    patch = developer.output("diff", "fix")
    assert [line for line in patch.split("\n") if line.startswith("diff")] == [
        f"diff --git a/{name} b/{name}" for name in ("a b", "doomed", "kept")
    ]
    assert "3 files changed" in developer.output("diff", "--stat", "fix")
    assert developer.output("pull", "fix") == "bulkhead/fix"
    assert not (developer.home / "hook-canary").exists()

    assert developer.sh(UNTOUCHED) == before
    log = developer.sh("git log --format='%an: %s' bulkhead/fix").split("\n")
    assert log == [f"Dev Eloper: {each}" for each in ("Uncommitted work", "agent", "first")]
    assert developer.sh("git diff --name-status main bulkhead/fix").split("\n") == [
        *("A\ta b", "D\tdoomed", "M\tedited", "D\tgone", "M\tkept", "A\tuntracked")
    ]
    developer.sh("git branch control; test -e ~/hook-canary; ! ls -d .git/bulkhead-*")


@pytest.mark.long
def test_a_pull_replaces_its_own_last_commit_and_none_of_the_developers(developer):
    developer.begin("app", {"bulkhead.yaml": SMALL})
    for number in "12":
        developer.work("task", f"echo {number} >file")
        developer.output("pull", "task")
        assert developer.sh("git show bulkhead/task:file") == number

    developer.sh("git switch -q bulkhead/task")
    developer.work("task", "echo 3 >file")
    assert "bulkhead/task" in developer.fails("pull", "task")
    developer.commit({"mine": ""})
    developer.sh("git switch -q main")
    assert "--force" in developer.fails("pull", "task")
    developer.sh("git cat-file -e bulkhead/task:mine")
    developer.output("pull", "--force", "task")
    assert developer.sh("git show bulkhead/task:file") == "3"

    developer.begin("another", {})
    for command in (["work", "task", "true"], ["push", "task"], ["pull", "task"]):
        assert "has another repository" in developer.fails(*command)
    developer.output("create", "--name", "plain", "--memory", "256M")
    assert "no repository" in developer.fails("pull", "plain")


def test_what_a_hostile_guest_sends_is_refused_or_stays_text(stack, developer):
    developer.begin("app", {"bulkhead.yaml": SMALL, "file": "1\n"})
    developer.work("evil", r"printf '\033[2J\033]0;x\a\n' >file")
    terminal = Terminal(stack, "diff", "evil", env=developer.variables, cwd=developer.directory)
    with contextlib.closing(terminal):
        assert b"\033[2J" not in terminal.type(b"", until=b"+?[2J?]0;x?")

    developer.work(
        "evil",
        "git checkout -q file; hook=$(echo payload | git hash-object -w --stdin); "
        r"inner=$(printf '100755 blob %s\tconfig\n' $hook | git mktree); "
        r"tree=$(printf '40000 tree %s\t.git\n' $inner | git mktree); "
        "hidden=$(git commit-tree -p HEAD -m hidden $tree); "
        "git reset -q $(git commit-tree -p $hidden -m clean HEAD^{tree})",
    )
    assert "hasDotgit" in developer.fails("pull", "evil")
    assert developer.sh("git branch --list 'bulkhead/*'") == ""
    developer.work("evil", "git reset -q HEAD~2")
    developer.output("pull", "evil")


def test_newer_commits_are_merged_into_the_work_or_left_beside_it(developer):
    developer.begin("app", {"bulkhead.yaml": SMALL, "a": "1\n", "b": "1\n"})
    developer.write({"draft": "mine\n"})
    developer.work("task", "echo 2 >a; git commit -qm agent a; echo 2 >b")
    developer.commit({"c": "new\n"}, "newer")

    developer.output("push", "task")

    assert developer.work("task", "cat a b c draft; git status --short").split("\n") == [
        *("2", "2", "new", "mine", " M b")
    ]
    assert "2 files changed" in developer.output("diff", "--stat", "task")
    developer.commit({"b": "3\n"}, "conflicting")
    assert "git merge host/main" in developer.fails("push", "task")
    assert developer.work("task", "cat b; git log -1 --format=%s host/main") == "2\nconflicting"


@pytest.mark.long
def test_submodules_and_lfs_files_go_both_ways_from_a_worktree(developer):
    developer.begin("library", {"code": "1\n"})
    developer.begin("app", {"bulkhead.yaml": SMALL})
    developer.sh(
        "git lfs install --local; git lfs track '*.bin'; seq 20000 >large.bin; "
        "git submodule add -q ../library vendor/library"
    )
    developer.commit({})
    developer.sh("git worktree add -q ../side; cd ../side; git submodule update -q --init")
    developer.directory = developer.home / "side"
    developer.write({"vendor/library/code": "dirty\n"})

    seen = developer.work("task", "pwd; git status -sb; wc -l <large.bin; cat vendor/library/code")
    assert seen.split("\n") == ["/root/app", "## side", " m vendor/library", "20000", "dirty"]
    developer.work("task", "seq 30000 >large.bin; echo agent >>vendor/library/code")
    patch = developer.output("diff", "task")
    assert ("+++ b/vendor/library/code" in patch, "\n dirty\n+agent" in patch) == (True, True)
    developer.output("pull", "task")

    developer.sh("git -C vendor/library checkout -q .; git switch -q bulkhead/task")
    developer.sh("git submodule update -q --no-fetch")
    assert developer.sh("wc -l <large.bin; cat vendor/library/code") == "30000\ndirty\nagent"

    false = hashlib.sha256(b"promised").hexdigest()
    place = f".git/lfs/objects/{false[:2]}/{false[2:4]}"
    developer.work("task", f"mkdir -p {place}; echo other >{place}/{false}")
    assert "is not what its name says" in developer.fails("pull", "task")


@pytest.mark.parametrize(
    "making",
    [
        "git init -q . && echo 2 >file",
        "git clone -q --depth 1 file://$HOME/source . && git checkout -q --detach",
        "git init -q --object-format=sha256 . && echo 2 >file && git add . && git commit -qm a",
    ],
    ids=["no commit", "shallow and detached", "sha256"],
)
def test_unusual_repositories_work(developer, making):
    developer.begin("source", {"file": "1\n"})
    developer.commit({"file": "2\n"})
    (directory := developer.home / "app").mkdir()
    developer.directory = directory
    developer.sh(making)

    assert (
        developer.work(
            "task", "git fsck -q 2>/dev/null || :; cat file; echo 3 >file", "--memory=256M"
        )
        == "2"
    )
    developer.output("pull", "task")
    assert developer.sh("git show bulkhead/task:file") == "3"


def test_setup_is_cached_by_the_files_that_it_names_and_keeps_no_other_work(developer, api):
    def begin(name, script="true", *options):
        result = developer.cli("work", name, *options, "--", "sh", "-ec", script)
        assert result.returncode == 0, result.stderr
        return b"setup:" in result.stderr, result.stdout.decode().split()

    setup = "setup:\n- cp needs.txt ~/installed; mkdir made; touch made/file\n- run: 'true'\n"
    developer.begin("app", {"bulkhead.yaml": f"{SMALL}{setup}  files: [locks]\n", "old": ""})
    developer.write({"needs.txt": "one", "private": "first-canary"})
    assert begin("a", "cat ~/installed; git status -s") == (
        True,
        ["one??", "needs.txt", "??", "private"],
    )
    assert developer.output("diff", "a") == ""

    developer.sh("rm private old")
    developer.commit({"new": ""})
    search = "git cat-file --batch-all-objects --batch | grep -ac first-canary || :"
    assert begin("b", f"ls; git status -s; {search}") == (
        False,
        ["bulkhead.yaml", "made", "needs.txt", "new", "0"],
    )
    assert developer.work("a", search) == "1"

    developer.write({"needs.txt": "two"})
    assert begin("c", "cat ~/installed") == (True, ["two"])
    developer.write({"locks/a": ""})
    assert [begin(name)[0] for name in "de"] == [True, False]
    api.delete_all()
    assert begin("f")[0]

    assert developer.output("work", "try", "--count", "2") == "try-1\ntry-2"
    assert (developer.work("try-2", "cat ~/installed"), len(api.ids())) == ("two", 3)
    assert developer.output("run", "--file", "bulkhead.yaml", "cat", "needs.txt") == "two"


def test_a_commit_that_was_taken_back_is_not_in_the_next_task(developer):
    search = "git cat-file --batch-all-objects --batch | grep -ac the-canary || :"
    developer.begin("app", {"bulkhead.yaml": f"{SMALL}setup: 'true'\n"})
    developer.commit({"key": "the-canary"})
    assert developer.work("a", search) == "1"

    developer.sh("git reset -q --hard HEAD~")

    assert developer.work("b", search) == "0"


def test_no_work_is_lost_to_an_ignore_rule_or_a_nested_repository(developer):
    setup = "setup: mkdir config; cd config; touch generated mine\n"
    developer.begin("app", {"bulkhead.yaml": SMALL + setup, ".gitignore": "forced\n"})
    developer.write({"config/mine": "1", "forced": "1", "private/file": ""})
    developer.sh("git add -f forced; git init -q private")

    assert b"private/ is left out" in developer.cli("work", "-d", "task").stderr
    developer.work(
        "task",
        "test ! -e private; touch config/new; git init -q web; git init -q web/inner; "
        "touch web/a web/inner/b; git init -q kept; touch kept/c; git -C kept add c; "
        "git -C kept -c user.name=a -c user.email=a commit -qm c; git add kept 2>/dev/null",
    )
    developer.output("pull", "task")

    assert developer.sh("git diff --name-only main bulkhead/task").split() == [
        *("config/mine", "config/new", "forced", "kept/c", "web/a", "web/inner/b")
    ]


def test_a_download_does_not_take_the_repository_around_it_along(developer, api):
    developer.begin("notes", {"download/other": ""})
    developer.write({"download/bulkhead.yaml": "setup: 'true'\n"})
    assert "does not track it" in developer.fails("create", "-f", "download/bulkhead.yaml")

    developer.sh("rm -r .git; git init -q ~")
    assert "your whole home" in developer.fails("work", "task")
    assert api.ids() == []


def test_a_failed_setup_leaves_nothing_and_names_what_was_denied(developer, api, outside):
    script = "curl -sf https://no.test/a"
    developer.begin("app", {"bulkhead.yaml": f"{SMALL}setup: {script} || {script}\n"})

    complaint = developer.fails("work", "task")

    assert ("ended with status" in complaint, "no.test" in complaint.partition("denied")[2]) == (
        True,
        True,
    )
    assert (api.ids(), api.snapshots()) == ([], [])


def test_a_file_gets_secrets_and_the_internet_only_once_its_reader_agrees(stack, developer, api):
    def answer(keys, until):
        arguments = ("create", "--file", "bulkhead.yaml")
        terminal = Terminal(stack, *arguments, env=developer.variables, cwd=developer.directory)
        with contextlib.closing(terminal):
            asked = terminal.type(b"", until=b"[y/N] ")
            terminal.type(keys, until=until)
            return asked, terminal.process.wait()

    set_secret(api, "token", "the-value", "api.test").expect(200)
    text = f"{SMALL}internet: true\nsecrets: token=TOKEN\nenv: {{A: 1}}\nports: [8000]\n"
    developer.begin("app", {"bulkhead.yaml": text})

    assert "--trust" in developer.fails("work", "task")
    asked, status = answer(b"\n", b"nothing was made")
    assert (b"the whole internet" in asked, b"the secret token" in asked, status) == (True, True, 1)
    assert api.ids() == []
    assert answer(b"y\n", b"port 8000: https://8000-")[1] == 0
    made = developer.output("create", "-f", "bulkhead.yaml", "-e", "B=2")
    sandbox = json.loads(developer.output("inspect", "--json", made))
    assert (sandbox["memory_mib"], sandbox["egress"]["internet"]) == (256, True)
    assert sandbox["env"] == {"A": "1", "B": "2"}

    developer.write({"bulkhead.yaml": f"{text}# changed\n"})
    assert "--trust" in developer.fails("work", "task")
    assert developer.work("task", "echo $A", "--trust") == "1"


def test_a_file_names_nothing_outside_its_repository(developer, api):
    (developer.home / "outside").write_text("FROM base\n")
    developer.begin("app", {"bulkhead.yaml": "dockerfile: link\n"})
    developer.sh("ln -s ../outside link")
    assert "leads out of the repository" in developer.fails("work", "task")
    developer.sh("mv link bulkhead.yaml")
    assert "leads out of the repository" in developer.fails("work", "task")
    developer.sh("rm bulkhead.yaml")
    developer.write({"bulkhead.yaml": "cpus: 1\nmemroy: 1G\n"})
    assert 'bulkhead.yaml:2: unknown key "memroy"; the nearest is "memory"' in developer.fails(
        "work"
    )
    assert api.ids() == []


@pytest.mark.long
def test_a_dockerfile_does_not_see_what_git_ignores(developer, api):
    files = {"bulkhead.yaml": f"{SMALL}dockerfile: ci/Dockerfile\n", ".gitignore": ".env\n"}
    developer.begin("app", files | {"ci/Dockerfile": "FROM base\nCOPY . /built\nUSER user\n"})
    developer.write({".env": "private", "untracked": ""})
    try:
        seen = developer.work("task", "ls -A /built; id -un; touch mine")
        developer.output("pull", "task")
    finally:
        api.delete_all()
        api.delete_templates()
    assert seen.split() == [".gitignore", "bulkhead.yaml", "ci", "untracked", "user"]
    developer.sh("git cat-file -e bulkhead/task:mine")


def test_a_missing_key_names_the_command_that_sets_it(developer, api):
    developer.begin("app", {})
    hint = "`bulkhead secret set {0} --service {0}`".format
    assert hint("openai") in developer.fails("work", "task", "--", "codex")
    assert hint("anthropic") in developer.fails("work", "--", "claude")
    developer.write({"bulkhead.yaml": "secrets: [github]\n"})
    assert hint("github") in developer.fails("work", "--trust")
    assert api.ids() == []


def test_root_works_in_a_users_repository_as_that_user(stack, developer):
    nobody = pwd.getpwnam("nobody")
    developer.begin("app", {"bulkhead.yaml": SMALL})
    developer.sh(f"echo draft >file; chown -R {nobody.pw_uid} .")
    try:
        stack.output("work", "as-root", "touch", "made", cwd=developer.directory)
        stack.output("pull", "as-root", cwd=developer.directory)
    finally:
        stack.cli("rm", "as-root")
    assert {os.lstat(each).st_uid for each in developer.directory.rglob("*")} == {nobody.pw_uid}
    assert (developer.directory / ".git/refs/heads/bulkhead/as-root").exists()
