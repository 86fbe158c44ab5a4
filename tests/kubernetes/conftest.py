"""Tests of the Helm chart. `scripts/test-hosts chart` and `scripts/test-hosts pod` run them."""

import socket
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "system"))
pytest.register_assert_rewrite("control_plane", "rig")

from control_plane import ControlPlane  # noqa: E402
from rig.cluster import SERVERS, tool  # noqa: E402
from rig.outside import ip  # noqa: E402


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    if not tool("kube-apiserver"):
        pytest.skip("Kubernetes is not installed")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests need a network of their own; run scripts/test-hosts", returncode=1)
    ip("link set lo up", f"address replace {SERVERS}/32 dev lo")
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as made:
        yield made
