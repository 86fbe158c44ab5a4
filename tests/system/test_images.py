"""Templates from images, in a real registry or an archive, good and bad."""

import gzip
import subprocess
import tarfile
from pathlib import Path

import pytest

from rig.api import API
from rig.egress import records, set_secret
from rig.images import Image, Link, busybox, compile_program, digest, tar
from rig.templates import build, upload

MUSL = "lib/ld-musl-x86_64.so.1"


def test_layers_whiteouts_settings_and_a_moved_tag_come_out_as_in_docker(api, registries):
    image = busybox(
        {"gone": "a", "hidden/old": "a", "kept": "old", "link": Link("/kept"), "run/app/pid": "1"},
        {".wh.gone": "", "hidden/.wh..wh..opq": "", "hidden/new": "b", "kept": "new"},
        Env=["PATH=/bin", "A=from the image"],
        User="app",
        WorkingDir="/hidden",
        Entrypoint=["sh", "-c"],
        Cmd=["id -u >/tmp/started"],
    )
    order = {"image": registries[0].push("layered", image), "ready": ["cat", "/tmp/started"]}
    build(api, "layered", **order).succeeded()

    sandbox = api.create(template="layered", env={"B": "the sandbox's"})
    assert sandbox.sh("ls; cat /link /run/app/pid; test ! -e /gone") == "new\nnew1"
    assert sandbox.sh('echo "$A, $B"; id; cat /tmp/started').split("\n") == [
        "from the image, the sandbox's",
        "uid=70(app) gid=71(app) groups=71(app),72(extra)",
        "70",
    ]
    assert sandbox.sh("id -u; pwd; echo $A", user="root", cwd="/", env={"A": "own"}) == "0\n/\nown"
    # Every guest has its kernel's modules, and the kernel finds them by itself.
    script = "mkdir /m; mount -t overlay none /m || true; cat /proc/filesystems /proc/mounts"
    assert {"overlay", "cgroup2"} <= set(sandbox.sh(script, user="root").split())

    copy = api.create(snapshot=sandbox.snapshot()["id"])
    assert copy.sh("id -u; pwd") == "70\n/hidden"

    # The cache serves until the tag moves, here to an image that is quickly refused.
    assert build(api, "layered", **order).succeeded().log[0].endswith("(cached)")
    registries[0].push("layered", Image({"a": ""}, architecture="arm64"))
    build(api, "layered", **order).failed("linux/arm64")


def test_an_archive_with_a_zstd_layer_builds(api):
    """Its check would never succeed, and does not count for another start command."""
    plain = tar({"packed": "with zstd"})
    layer = subprocess.check_output(["zstd"], input=plain), digest(plain)
    image = busybox(layer, Cmd=["true"], Healthcheck={"Test": ["CMD", "false"]})
    build(api, "zstd", archive=upload(api, image.archive()), start=[]).succeeded()
    assert api.create(template="zstd").sh("cat /packed") == "with zstd"


@pytest.mark.long
def test_an_images_healthcheck_and_onbuild_take_effect(api):
    image = busybox(
        Cmd=["true"],
        Healthcheck={"Test": ["CMD-SHELL", "echo checked >/tmp/check"]},
        OnBuild=["ENV A=triggered", "RUN --mount=source=a,target=/a cat /a >/b"],
    )
    build(api, "parent", archive=upload(api, image.saved())).succeeded()
    build(api, "child", "FROM parent", {"a": "the child's"}).succeeded()
    assert api.create(template="child").sh("echo $A; cat /tmp/check /b").split("\n") == [
        "triggered",
        "checked",
        "the child's",
    ]


@pytest.mark.long
def test_an_image_with_musl_runs(api, registries, scratch):
    program = compile_program("musl-gcc", directory=scratch)
    image = busybox({MUSL: Path("/", MUSL).read_bytes(), "bin/say": program})
    assert MUSL.encode() in program
    build(
        api, "musl", image=f"{registries[0].push('musl', image)}@{digest(image.manifest)}"
    ).succeeded()
    assert api.create(template="musl").output("say", "hello") == "hello"


def test_an_image_without_a_shell_or_accounts_runs(api, scratch):
    image = Image({"say": compile_program("gcc", "-static", directory=scratch)}, User="65532")
    build(api, "bare", archive=upload(api, gzip.compress(image.saved(), 1))).succeeded()

    sandbox = api.create(template="bare")
    assert sandbox.output("/say", "hello") == "hello"
    pid = sandbox.command("GET", sandbox.detach("/say")).expect(200)
    assert pid["user"] == "65532:0"
    sandbox.file("GET", "/stat", "/bin/sh").expect(404)
    # It has no roots of its own, so it gets Debian's beside the gateway's.
    assert sandbox.read("/etc/ssl/certs/ca-certificates.crt").count(b"BEGIN CERTIFICATE") > 100


@pytest.mark.long
def test_a_registrys_password_comes_from_credd_and_only_for_the_pull(stack, api, registries):
    private = registries[1]
    reference = private.push("private", busybox())
    build(api, "private", image=reference).failed("authentication required")

    binding = {"host": private.host, "header": f"Authorization: Basic {private.user}:{{}}"}
    set_secret(api, "login", private.password, binding).expect(200)
    dockerfile = (
        f"FROM {reference}\nRUN wget -O- http://ok.test 2>&1 | grep 403 && ! env | grep -i login"
    )
    build(api, "private", dockerfile, registry_secrets=["login"]).succeeded()
    assert api.create(template="private").sh("echo in") == "in"
    assert any(each["event"] == "use" for each in records(api, "secrets"))
    assert private.password.encode() not in stack.dump_database()


def expanding(registry):
    """Its one file is sparse, which umoci writes out in full."""
    member = tarfile.TarInfo("zeroes")
    sparse = {"size": str(1 << 40), "numblocks": "1", "map": f"{1 << 40},0"}
    member.pax_headers = {f"GNU.sparse.{name}": value for name, value in sparse.items()}
    plain = member.tobuf() + bytes(1024)
    return registry.push("bomb", Image((gzip.compress(plain), digest(plain))))


def with_wrong_digest(registry):
    image = busybox({"a": "the right contents"})
    reference = registry.push("tampered", image)
    stored = registry.file_of(image.layers[1])
    stored.write_bytes(stored.read_bytes()[:4] + b"time" + stored.read_bytes()[8:])
    return reference


BAD = {
    "Digest did not match": with_wrong_digest,
    "leaves its root: a/../../b": lambda to: to.push("escaping", Image({"a/../../b": "x"})),
    "expands past the disk": expanding,
    "manifest unknown": lambda to: f"{to.host}/absent:1",
}


@pytest.fixture(scope="module")
def neighbour(stack):
    client = stack.client()
    build(client, "app", archive=upload(client, busybox({"which": "good"}).archive())).succeeded()
    yield client.create(template="app")
    client.delete_all()


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_image_fails_its_build_and_nothing_else(stack, neighbour, registries, reason):
    client = neighbour.client
    build(client, "app", image=BAD[reason](registries[0])).failed(reason)
    assert len(client.request("GET", f"{API}/templates/app").expect(200)["versions"]) == 1
    assert neighbour.sh("cat /which") == client.create(template="app").sh("cat /which") == "good"
    assert stack.sql("SELECT id FROM sandboxes WHERE helper") == []


def test_an_upload_must_have_its_digest_and_be_an_archive(api):
    api.request("PUT", f"{API}/uploads/{'0' * 64}", b"x").expect_error(
        400, "invalid_argument", "SHA"
    )
    api.request("GET", f"{API}/uploads/{'0' * 64}").expect(404)
    build(api, "cut", archive=upload(api, busybox().archive()[:99999])).failed("not a whole tar")
