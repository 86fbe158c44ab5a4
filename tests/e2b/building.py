"""Usage: building.py IMAGE USER PASSWORD

Builds a template with E2B's Python SDK, of either version, and uses it with a volume.
"""

import sys
from pathlib import Path

from e2b import (
    BuildException,
    ConnectionConfig,
    NotFoundException,
    Sandbox,
    Template,
    Volume,
    VolumeException,
)
from e2b.api.client_sync import get_api_client

from blocking import raised

SIZE = {"cpu_count": 1, "memory_mb": 128}


def build(image, user, password):
    Path("site").mkdir()
    Path("site/index.html").write_text("copied")
    start = Template(file_context_path=".").from_image(image, user, password)
    template = (
        start.set_envs({"A": "set"})
        .set_workdir("/app")
        .copy("site/*", "www")
        .run_cmd('echo " $A by $(id -un)" >>www/index.html')
        .set_start_cmd("httpd -f -p 8000 -h www", "wget -qO- 127.0.0.1:8000")
    )
    logs = []
    first = Template.build(template, "built:v1", on_build_logs=logs.append, **SIZE)
    # The second build changes nothing, so it makes no version of its own.
    for each in (first, Template.build(template, "built:v1", **SIZE)):
        Sandbox.create(f"built:{each.build_id}").kill()
    assert any("RUN" in each.message for each in logs)
    Template.assign_tags("built:v1", "default")
    assert {each.tag for each in Template.get_tags("built")} == {"default", "v1"}
    assert (Template.exists("built"), Template.exists("absent")) == (True, False)

    failing = Template().from_template("built").run_cmd("exit 3")
    assert "status 3" in str(raised(BuildException, Template.build, failing, "built", **SIZE))
    if hasattr(Template, "get_info"):
        describe(first.build_id)


def describe(build_id):
    """Only the newer SDK can."""
    pages, builds = Template.list_builds("built", limit=2), []
    while pages.has_next:
        builds += pages.next_items()
    assert [each.status for each in builds] == ["error", "ready", "ready"]
    (tagged,) = Template.list_builds("built", tags=["v1"], statuses=["ready"]).next_items()
    assert (tagged.build_id, tagged.tags, tagged.memory_mb) == (build_id, ["default", "v1"], 128)
    assert Template.get_info("built").default_build.build_id == build_id
    assert [each.template_id for each in Template.list().next_items()] == ["built"]
    assert "not found" in str(raised(Exception, Template.get_info, "absent"))

    client = get_api_client(ConnectionConfig()).get_httpx_client()
    assert len(client.get("/templates/built").json()["builds"]) == 3
    logs = f"/templates/built/builds/{build_id}/logs"
    lines = client.get(logs).json()["logs"]
    assert any("RUN" in each["message"] for each in lines)
    assert client.get(f"{logs}?direction=backward&limit=1").json()["logs"] == lines[-1:]


def use():
    volume = Volume.create("shared")
    volume.write_file("/a/given", "outside", force=True, mode=0o640, uid=1000)
    raised(NotFoundException, volume.read_file, "/absent")
    with Sandbox.create("built", volume_mounts={"/data": volume}) as sandbox:
        said = sandbox.commands.run("wget -qO- 127.0.0.1:8000; pwd; cat /data/a/given").stdout
        assert said == "copied set by user\n/app\noutside", said
        sandbox.files.write("/data/made", "inside")
        assert sandbox.sandbox_id[:20] in str(raised(VolumeException, volume.list, "/"))
    assert volume.read_file("/made") == "inside"
    assert Volume.destroy(volume.volume_id)


build(*sys.argv[1:])
use()
