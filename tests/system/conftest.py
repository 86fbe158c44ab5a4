"""Fixtures of the system tests. rig/__init__.py lists the variables that steer them."""

import contextlib
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("rig")

from rig import network  # noqa: E402
from rig.credentials import Secrets  # noqa: E402
from rig.developer import Developer  # noqa: E402
from rig.outside import Outside, programs  # noqa: E402
from rig.outside.registry import Registry  # noqa: E402
from rig.people import Team  # noqa: E402
from rig.stack import Stack, helper_program  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def sealed():
    """Builds the guest image, which needs the package sources, and then leaves the network."""
    if os.geteuid() != 0:
        pytest.exit("the system tests start virtual machines, which needs root", returncode=1)
    image = subprocess.run([helper_program("bulkhead-image"), "build"], check=False)
    assert image.returncode == 0, "cannot build the guest image"
    network.seal()
    # Some tests hold both ends of many connections, and a login's soft limit is 1024.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.fixture(scope="session")
def workspace():
    """Unlike pytest's own directories, this is one that the daemons' users can reach."""
    path = Path(tempfile.mkdtemp(prefix="bulkhead-test.", dir=os.environ.get("TMPDIR", "/var/tmp")))
    path.chmod(0o755)
    yield path.resolve()
    shutil.rmtree(path)


@pytest.fixture
def scratch(workspace):
    path = Path(tempfile.mkdtemp(dir=workspace))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def internet(workspace):
    (workspace / "outside").mkdir()
    return Outside(workspace / "outside")


@pytest.fixture
def outside(internet):
    """The test hosts, which have seen nothing yet."""
    internet.forget()
    return internet


@pytest.fixture(scope="session")
def stack(workspace, internet):
    """The stack that most tests share. Its only settings lead it to the test hosts."""
    with contextlib.closing(Stack(workspace / "shared", internet.settings)) as shared:
        shared.first_up = shared.up()
        yield shared


@pytest.fixture(scope="session")
def spare_state(workspace, stack, internet):
    settings = internet.settings | {"vm.engine": stack.engine}
    with contextlib.closing(Stack(workspace / "spare", settings)) as spare:
        yield spare


@pytest.fixture
def spare(spare_state):
    """A second stack, which is down. Its state is reused, since a first `up` takes long."""
    yield spare_state
    try:
        spare_state.empty_projects()
    finally:
        spare_state.down(*([] if spare_state.status()["running"] else ["--force"]))


@pytest.fixture(scope="session")
def registries(workspace, internet):
    """One that is open, and one that wants a password."""
    with contextlib.ExitStack() as running:
        yield [
            running.enter_context(contextlib.closing(Registry(internet, workspace, *each)))
            for each in [(5000, None), (5001, "the-registry-password")]
        ]


@pytest.fixture
def api(stack):
    """A client for an empty project."""
    client = stack.client()
    yield client
    client.delete_all()


@pytest.fixture
def team(stack):
    with contextlib.closing(Team(stack)) as made:
        yield made


@pytest.fixture
def keeper(stack, api):
    return Secrets(stack, api)


@pytest.fixture
def developer(stack, api, scratch):
    return Developer(stack, api, scratch)


@pytest.fixture
def oauth(outside, scratch):
    with programs.OAuthServer(outside, scratch / "oauth") as server:
        yield server


@pytest.fixture(scope="session")
def vault(internet, workspace):
    with programs.Vault(internet, workspace / "vault") as server:
        yield server


@pytest.fixture(scope="session")
def sshd(internet, workspace):
    with programs.SshServer(internet, workspace / "sshd") as server:
        yield server


@pytest.fixture(scope="session")
def postgres(internet, workspace):
    with programs.PostgresServer(internet, workspace / "postgres") as server:
        yield server


@pytest.fixture
def sandbox(api):
    return api.create()


@pytest.fixture
def held():
    """Connections that stay open until the test ends."""
    connections = []
    yield connections
    for connection in connections:
        connection.close()


@pytest.fixture(scope="module")
def guest(stack):
    """A sandbox for all of a module's tests that do it no harm."""
    client = stack.client()
    yield client.create()
    client.delete_all()


@pytest.fixture(scope="module")
def own(stack):
    """The same in root's own project, which is the one that the CLI reaches."""
    sandbox = stack.client("default", organisation="default").create()
    yield sandbox
    sandbox.delete()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for name, value in getattr(item, "funcargs", {}).items():
            if name in ("stack", "spare", "cluster") and value:
                report.sections.append((f"logs of {name}", value.recent_logs()))
