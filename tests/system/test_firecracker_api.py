"""vmd's requests against Firecracker's own specification of its API."""

import json
import os
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from rig.programs import built

UNLIMITED = ["vm.disk_rate=0", "vm.disk_iops=0", "vm.network_rate=0"]


@pytest.fixture(scope="module")
def specification():
    path = os.environ.get("BULKHEAD_FIRECRACKER_SPEC")
    if not path:
        pytest.skip("BULKHEAD_FIRECRACKER_SPEC does not name Firecracker's firecracker.yaml")
    document = yaml.safe_load(Path(path).read_text())
    # Firecracker refuses members that it does not know, though the document does not say so.
    for definition in document["definitions"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    return document


def requests(*settings):
    """Yields method, path and body."""
    for text in json.loads(subprocess.check_output([built("firecracker-requests"), *settings])):
        head, body = text.split("\r\n\r\n")
        assert f"Content-Length: {len(body)}" in head.split("\r\n")
        yield *head.split()[:2], json.loads(body or "null")


def check(specification, method, path, body):
    (operation,) = (
        methods[method.lower()]
        for template, methods in specification["paths"].items()
        if re.fullmatch(re.sub(r"\{\w+\}", r"\\w+", template), path)
    )
    if body is None:
        assert (method, "parameters" in operation) == ("GET", False)
        return
    assert 204 in {int(code) for code in operation["responses"] if code != "default"}
    (schema,) = (each["schema"] for each in operation["parameters"] if each["in"] == "body")
    jsonschema.Draft4Validator(schema | {"definitions": specification["definitions"]}).validate(
        body
    )


@pytest.mark.parametrize("settings", [[], UNLIMITED], ids=["limited", "unlimited"])
def test_every_request_agrees_with_the_specification(specification, settings):
    paths = set()
    for method, path, body in requests(*settings):
        check(specification, method, path, body)
        paths.add(path)
        if body is not None:
            with pytest.raises(jsonschema.ValidationError):
                check(specification, method, path, body | {"misspelt": 1})
    assert paths >= {"/actions", "/vm", "/snapshot/create", "/snapshot/load"}


def test_the_defaults_that_would_hurt_are_overridden():
    bodies = {path: body for _, path, body in requests("vm.disk_rate=3M", "vm.network_rate=5M")}
    disk, network = bodies["/drives/disk"], bodies["/network-interfaces/egress"]

    assert disk["cache_type"] == "Writeback"
    assert "nomodule" not in bodies["/boot-source"]["boot_args"]
    assert disk["rate_limiter"]["bandwidth"] == {"size": 3 << 20, "refill_time": 1000}
    for direction in ("rx_rate_limiter", "tx_rate_limiter"):
        assert network[direction]["bandwidth"] == {"size": 5 << 20, "refill_time": 1000}
