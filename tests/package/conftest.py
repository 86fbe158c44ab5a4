"""Fixtures of the tests that install the package. `scripts/test-hosts` runs them in a lab host."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "system"))
pytest.register_assert_rewrite("installed", "rig")

import installed  # noqa: E402
from installed import Sandbox, bulkhead, run, systemctl  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def package():
    if not Path("/usr/local/lib/lab").is_dir():
        pytest.exit("these tests install and purge Bulkhead; run scripts/test-hosts", returncode=1)
    run("dpkg", "--install", installed.PACKAGE)
    if installed.TEMPLATE.exists():
        bulkhead("template", "import", installed.TEMPLATE)


@pytest.fixture
def running():
    """The first use is the first start. Later ones undo whatever a test has changed."""
    changed = installed.configure()
    if systemctl("show", "--value", "-p", "ActiveState", "bulkhead.target") != "active":
        systemctl("enable", "--now", "bulkhead.target")
    elif changed:
        systemctl("restart", "bulkhead.target")


@pytest.fixture
def sandbox(running):
    made = Sandbox()
    yield made
    run("bulkhead", "rm", made.id, check=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        journal = run("journalctl", "--unit", "bulkhead*", "--lines", "25", check=False)
        report.sections.append(("journal", journal.stdout))
