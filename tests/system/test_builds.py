"""Templates from Dockerfiles and sandboxes: steps, the cache, versions, and what starts."""

import hashlib
import json

import pytest

from rig.api import API, SANDBOXES
from rig.egress import records, set_secret
from rig.images import Link, busybox, tar
from rig.lifecycle import assert_truthful
from rig.outside.pages import Response
from rig.outside.services import host_file, host_git
from rig.templates import BUILDS, build, upload
from rig.waiting import eventually

WAITING = "waiting for its turn, since a project runs 4 builds at once"
AS_PEOPLE_WRITE_IT = """\
# syntax=docker/dockerfile:1
arg PARENT=box
from ${PARENT} As maker
Arg WHO=nobody
run mkdir -p /out/bin && \\
    # a comment within a command
    echo "for $WHO" \\

      >/out/note && chown 70:71 /out/note
COPY --chmod=755 <<-"END" /out/bin/greet
\t#!/bin/sh
\techo "$GREETING $1"
\tEND

FROM box
ENV GREETING="good day" PATH=/opt/bin:$PATH
env OLD_FORM with spaces
workdir /app
WORKDIR sub
COPY --from=maker /out /opt
COPY --chown=app ["with space", "*.txt", "tree", "./"]
RUN <<END
greet "$OLD_FORM" >said
END
USER app:extra
RUN ["sh", "-c", "id -g >/tmp/group"]
EXPOSE 8000
ENTRYPOINT ["httpd", "-f"]
CMD ["-p", "8000"]
HEALTHCHECK --interval=5s CMD wget -qO- 127.0.0.1:8000/said
"""

WITH_MOUNTS = """\
FROM --platform=linux/arm64 box AS unneeded
RUN --of-next-year true

FROM box AS other
FROM box
WORKDIR /app
RUN --mount=type=bind,source=deps.lock,target=/deps.lock \\
    --mount=target=context --mount=type=tmpfs,target=context/inner,size=1m \\
    --mount=from=other,source=/etc,target=/written,rw \\
    --mount="type=cache,target=/x/y,uid=70" \\
    --mount=type=secret,id=absent --mount=type=ssh \\
    sh -e >/seen << 'END'
cat /deps.lock context/deps.lock
touch context/a || echo read-only
head -c 2000000 /dev/zero >context/inner/a || echo full
echo changed >/written/group; cat /written/group
stat -c %u /x/y; echo cached >/x/y/a
test ! -e /run/secrets
END
RUN --network=none --mount=type=cache,id=/x/y,target=/c,uid=70 \\
    cat /c/a >>/seen; grep -c : /proc/net/dev >>/seen; echo \\\\
"""


@pytest.fixture(scope="module")
def project(stack):
    """Root's own, which the CLI reaches. Its template `box` has only BusyBox."""
    client = stack.client("default", organisation="default")
    build(client, "box", archive=upload(client, busybox().archive())).succeeded()
    yield client
    client.delete_all()


def versions(client, name):
    found = client.request("GET", f"{API}/templates/{name}").expect(200)["versions"]
    return {each["version"]: each["tags"] for each in found}


def test_a_dockerfile_as_people_write_it_builds(stack, project, scratch):
    (scratch / "tree/deep").mkdir(parents=True)
    for name in ("with space", "a.txt", "secret.txt", "tree/deep/b", "tree/deep/c.log"):
        (scratch / name).write_text(name)
    (scratch / "tree/link").symlink_to("/etc/passwd")
    (scratch / ".dockerignore").write_bytes(b"\xef\xbb\xbfsecret*\r\n**/*.log\r\n")
    (scratch / "Other").write_text(AS_PEOPLE_WRITE_IT, encoding="utf-8-sig", newline="\r\n")
    options = ("-f", scratch / "Other", "--build-arg", "WHO=you", "--memory", "128M")
    stack.output("template", "build", "written", scratch, *options)

    sandbox = project.create(template="written")
    assert sandbox.sh("wget -qO- 127.0.0.1:8000/said") == "good day with spaces"
    files = ["./a.txt", "./deep", "./deep/b", "./link", "./said", "./with space"]
    assert sandbox.sh("find . -mindepth 1 | sort").split("\n") == files
    assert sandbox.sh(
        "pwd; cat /opt/note /tmp/group; stat -c %u:%g /opt/note deep/b; echo ${WHO-unset}"
    ).split("\n") == ["/app/sub", "for you", "72", "70:71", "70:71", "unset"]
    sandbox.act("reboot").expect(200)
    eventually(lambda: sandbox.succeeds("wget -qO- 127.0.0.1:8000/said"), True)


@pytest.mark.long
def test_a_run_gets_its_mounts_and_leaves_no_trace_of_them(stack, project):
    build(project, "mounted", WITH_MOUNTS, {"deps.lock": "locked\n"}).succeeded()
    sandbox = project.create(template="mounted")
    seen = ["locked", "locked", "read-only", "full", "changed", "70", "cached", "1"]
    assert sandbox.sh("cat /seen").split("\n") == seen
    assert sandbox.sh("ls -d /deps.lock /written /x /c /app/* || true") == ""

    # The cache outlasts the build, for its key alone.
    dockerfile = "FROM box\nRUN --mount=type=cache,target=/x/y,uid=70 cat /x/y/a; exit 3"
    colleague = stack.client("default", organisation="default", name="colleague")
    logs = [
        build(each, "later", dockerfile).failed("status 3").log for each in (project, colleague)
    ]
    assert ["cached" in each for each in logs] == [True, False]


def test_builds_past_a_projects_limit_wait_their_turn(project):
    def start(dockerfile="FROM box\nRUN echo begun; sleep 9999"):
        return build(project, "queued", dockerfile, {"unused": ""})

    def cancel(each):
        project.request("POST", f"{BUILDS}/{each.id}/cancel").expect(200)

    running = [start().follow("begun"), start(), start(), start()]
    given_up, waiting = (start("").follow(WAITING) for _ in range(2))
    cancel(given_up)
    assert given_up.follow().state == "cancelled"
    assert project.request("GET", f"{BUILDS}/{waiting.id}").expect(200)["state"] == "building"
    for each in running:
        cancel(each)
    waiting.failed("no FROM")


@pytest.mark.long
def test_only_what_has_changed_is_run_again(project):
    def rebuild(last, files):
        dockerfile = f"FROM box\nCOPY a /\nRUN cat /proc/sys/kernel/random/uuid >/once\nRUN {last}"
        return build(project, "cached", dockerfile, files).succeeded()

    first = rebuild("echo 1 >/last", {"a": "1", "b": "1"})
    before = project.create(template="cached")
    assert first.ran == [2, 3, 4]
    assert rebuild("echo 1 >/last", {"a": "1", "b": "2"}).ran == []
    assert versions(project, "cached") == {first.id: ["default"]}

    second = rebuild("echo 2 >/last", {"a": "1", "b": "2"})
    after = project.create(template="cached")
    assert (second.ran, before.sh("cat /last"), after.sh("cat /last")) == ([4], "1", "2")
    assert before.sh("cat /once") == after.sh("cat /once")
    assert rebuild("echo 2 >/last", {"a": "2"}).ran == [2, 3, 4]


def test_tags_move_and_a_version_outlives_its_template_while_it_is_used(stack, project):
    def started(template):
        return project.create(template=template).sh("cat /tmp/which")

    def make(which, *tags):
        commands = {
            "start": ["sh", "-c", f"echo {which} >/tmp/which"],
            "ready": ["cat", "/tmp/which"],
        }
        return build(project, "tagged", image="box", tags=list(tags), **commands).succeeded().id

    one, two = make(1, "default", "stable"), make(2, "default")
    assert versions(project, "tagged") == {one: ["stable"], two: ["default"]}
    assert [started(each) for each in ("tagged", "tagged:stable", f"tagged:{one}")] == [
        "2",
        "1",
        "1",
    ]

    stack.output("pool", "set", "tagged:stable", "1")
    eventually(
        lambda: stack.sql("SELECT template_id FROM sandboxes WHERE state = 'pooled'"), [[one]]
    )
    stack.output("template", "tag", "tagged", "stable")
    eventually(
        lambda: stack.sql("SELECT template_id FROM sandboxes WHERE state = 'pooled'"), [[two]]
    )
    ((member,),) = stack.sql("SELECT id FROM sandboxes WHERE state = 'pooled'")
    stranger = stack.client()
    stranger.request("POST", SANDBOXES, {"template": "tagged:stable"}).expect(404)
    stranger.request("GET", f"{BUILDS}/{one}/events").expect(404)
    assert stranger.request("GET", f"{API}/pools").expect(200)["pools"] == []
    sandbox = project.create(template="tagged:stable")
    stack.output("pool", "set", "tagged:stable", "0")
    assert (sandbox.id, sandbox.get()["template_version"]) == (member, two)

    stack.output("template", "rm", "tagged")
    project.request("POST", SANDBOXES, {"template": "tagged"}).expect(404)
    sandbox.suspend()
    assert sandbox.sh("cat /tmp/which") == "2"
    project.delete_all()
    eventually(lambda: stack.sql("SELECT id FROM templates WHERE name = 'tagged'"), [])


def test_a_failed_or_cancelled_build_leaves_the_last_good_version(stack, project):
    good = versions(project, "box")
    failed = build(project, "box", "FROM box\n\nRUN echo the cause; exit 7").failed(
        "line 3", "status 7"
    )
    assert failed.log[-1] == "the cause"  # and no hint about the network
    start = ["sh", "-c", "echo no port; exit 1"]
    for check in (["false"], []):
        build(project, "box", image="box", start=start, ready=check).failed(
            "start command", "no port"
        )

    # Its output arrives while it runs.
    endless = build(project, "box", "FROM box\nRUN echo begun; sleep 9999").follow("begun")
    stack.output("template", "cancel", endless.id)
    assert endless.follow().state == "cancelled"
    assert versions(project, "box") == good
    assert stack.sql("SELECT id FROM sandboxes WHERE helper") == []


def test_a_start_command_without_a_check_goes_on_after_its_build(project):
    build(project, "unchecked", image="box", start=["httpd", "-f", "-h", "/etc"]).succeeded()
    assert "root:" in project.create(template="unchecked").sh("wget -qO- 127.0.0.1/passwd")


def test_a_build_is_bound_by_the_quota_and_its_output_by_the_log(stack):
    client = stack.client(organisation="bounded", role="admin")
    flood = build(client, "a", "FROM base\nRUN head -c 9000 /dev/zero | tr '\\0' '\\360'; false")
    assert max(map(len, flood.failed("status 1").log)) < 1100

    project = client.request("GET", f"{API}/project").expect(200)["project"]
    client.request("PUT", f"{API}/projects/{project}/quota", {"memory_mib": 512}).expect(200)
    build(client, "a", image="base", memory_mib=1024).failed("quota")


def test_what_is_not_supported_is_an_error_that_names_the_line(stack, project):
    result = stack.cli("template", "build", "bad", "-f", "-", input=b"FROM box\n\nRUN --a true\n")
    assert (result.returncode, b"line 3: RUN --a is not supported" in result.stderr) == (1, True)


@pytest.mark.long
def test_a_failed_run_has_a_hint_about_the_network_only_after_a_denial(project, outside):
    def start(script):
        return build(project, "hinted", f"FROM box\nRUN {script}", egress={"allow": ["ok.test"]})

    assert start("wget -qO- ok.test/hello; exit 3").failed("status 3").log[-1] == "hello"

    denied = start("wget no.test; until wget -q ok.test/go; do sleep 0.2; done; exit 3")
    eventually(lambda: "no.test" in {each.get("host") for each in records(project, "egress")}, True)
    host_file(outside.ok, "/go", b"")
    assert "was denied no.test" in denied.failed("status 3").log[-1]


@pytest.mark.long
def test_a_build_has_only_the_network_that_it_is_given(project, outside, scratch):
    parcel = tar({"inside": "unpacked"})
    host_file(outside.ok, "/file", b"fetched")
    checksum = hashlib.sha256(b"fetched").hexdigest()
    dockerfile = f"""FROM base
        ADD --checksum=sha256:{checksum} https://ok.test/file parcel.tar /srv/
        ADD --unpack --keep-git-dir https://ok.test/parcel https://ok.test/git/demo/.git /more/
        RUN --mount=type=secret,id=TOKEN,required --mount=type=secret,id=token,env=T \\
            curl -sSfH "Authorization: Bearer $T" https://api.test/hello >/srv/hello && \\
            cat /run/secrets/TOKEN /more/inside >>/srv/hello && git -C /more log >/dev/null && \\
            ! curl -sSf https://no.test/hello"""
    host_file(outside.ok, "/parcel", parcel)
    host_git(outside.ok, scratch)
    files = {"parcel.tar": parcel, "unused": Link("/")}
    closed = build(project, "online", dockerfile, files).failed("line 2", "cannot download")
    assert (outside.ok.requests, "--internet" in closed.log[-1]) == ([], True)

    set_secret(project, "token", "the-value", "api.test").expect(200)
    build(
        project, "online", dockerfile, files, egress={"allow": ["ok.test"]}, secrets=["token"]
    ).succeeded()
    project.request("DELETE", f"{API}/secrets/token").expect(204)
    *fetches, last = (each.get("Authorization") for each in outside.ok.requests)
    assert (set(fetches), last) == ({""}, "Bearer the-value")
    assert outside.no.requests == []
    assert (
        project.create(template="online").sh("cd /srv; cat file inside hello")
        == "fetchedunpackedhellobulkhead-placeholder-for-tokenunpacked"
    )


@pytest.mark.long
def test_a_cached_url_is_added_again_once_its_contents_have_changed(project, outside):
    def serve(data, etag):
        def page(request):
            statuses.append(304 if request.get("If-None-Match") == etag else 200)
            return Response(data if statuses[-1] == 200 else b"", statuses[-1], {"etag": etag})

        outside.ok.pages["/moving"] = page

    def ran():
        """The last step fails, so that nothing has to boot."""
        dockerfile = "FROM box\nARG A=moving\nADD https://ok.test/$A /\nCOPY --from=scratch a b"
        return build(project, "moving", dockerfile, {"unused": ""}, **online).failed("line 4").ran

    statuses, online = [], {"egress": {"allow": ["ok.test"]}}
    serve(b"1", '"a"')
    assert [ran(), ran()] == [[3], []]
    serve(b"1", '"b"')
    assert ran() == []
    serve(b"2", '"c"')
    assert (ran(), statuses) == ([3], [200, 304, 200, 200, 200])


def test_a_running_sandbox_becomes_a_template(stack, project):
    sandbox = project.create(template="box")
    sandbox.sh("echo by hand >/made")
    stack.output("template", "build", "kept", "--from-sandbox", sandbox.id, "--memory", "128M")
    copy = project.create(template="kept")
    assert (copy.sh("cat /made; hostname"), sandbox.state()) == (f"by hand\n{copy.id}", "running")
    assert "kept" in {each["name"] for each in json.loads(stack.output("template", "ls", "--json"))}


def test_a_crash_in_a_build_leaks_nothing_and_keeps_the_cache(spare):
    spare.up()
    client = spare.client()
    dockerfile = "FROM base\nRUN touch /a\nRUN echo begun; sleep 9999"
    broken = build(client, "app", dockerfile).follow("begun")
    spare.daemon("api").kill()
    client.await_service()
    broken.failed("restarted")
    assert_truthful(spare)
    assert spare.vmms() == []

    again = build(client, "app", dockerfile).follow("begun")
    assert again.ran == [3]
    spare.down()
    spare.up()
    assert_truthful(spare)
    assert spare.vmms() == []
