"""What becomes of an Inspect task's Compose file."""

from pathlib import Path

import pytest

from bulkhead.adapters._compose import config_fields


def fields(top=None, **service):
    compose = {"services": {"default": {"image": "app"} | service}} | (top or {})
    converted = config_fields(compose, Path("/task"))
    return {name: value for name, value in converted.items() if value}


def test_a_service_becomes_a_sandbox():
    assert fields(
        command="sh -c 'echo $$HOME'",
        cpus=1.5,
        init=True,
        mem_limit="0.5gb",
        network_mode="none",
        user="app",
        working_dir="/srv",
    ) == {
        "image": "app",
        "command": ["sh", "-c", "echo $HOME"],
        "cpus": 2,
        "memory_mib": 512,
        "user": "app",
        "cwd": "/srv",
    }


@pytest.mark.parametrize(
    ("build", "context", "dockerfile"),
    [
        (".", "/task", "/task/Dockerfile"),
        ({"dockerfile": "a/b"}, "/task", "/task/a/b"),
        ({"context": "/else", "dockerfile": "b"}, "/else", "/else/b"),
    ],
)
def test_a_build_wins_over_the_images_name(build, context, dockerfile):
    expected = {"context": Path(context), "dockerfile": Path(dockerfile)}

    assert fields(build=build, network_mode="none") == expected


@pytest.mark.parametrize(
    "environment", [["A=b=c", "OURS", "UNSET"], {"A": "b=c", "OURS": None, "UNSET": None}]
)
def test_variables_are_given_or_passed_on(environment, monkeypatch):
    monkeypatch.setenv("OURS", "passed")
    monkeypatch.delenv("UNSET", raising=False)

    assert fields(environment=environment)["env"] == {"A": "b=c", "OURS": "passed"}


def test_the_default_network_is_the_internet_unless_the_extension_narrows_it():
    assert fields() == {"image": "app", "internet": True}
    assert fields({"x-bulkhead": {"allow": ["a.test"]}}) == {"image": "app", "allow": ("a.test",)}


@pytest.mark.parametrize("name", ["allow", "ask", "profiles", "secrets", "internet"])
def test_the_extension_cannot_open_a_service_without_a_network(name):
    with pytest.raises(ValueError, match="network_mode: none"):
        fields({"x-bulkhead": {name: name == "internet" or ["a"]}}, network_mode="none")


@pytest.mark.parametrize(
    ("top", "service", "named"),
    [
        ({"services": {"a": {}, "b": {}}}, {}, "one Compose service"),
        ({"services": {"a": {}}}, {}, "neither an image nor a build"),
        ({"networks": {"default": {"internal": True}}}, {}, "networks"),
        ({"x-bulkhead": {"alow": []}}, {}, "alow"),
        ({}, {"x-bulkhead": {}}, "at the top"),
        ({}, {"volumes": ["/:/host"], "cap_drop": ["ALL"]}, "cap_drop, volumes"),
        ({}, {"build": {"no_cache": True}}, "no_cache"),
        ({}, {"network_mode": "host"}, "network_mode host"),
        ({}, {"environment": ["A=${SAMPLE_METADATA_A}"]}, "SAMPLE_METADATA_A"),
        ({}, {"mem_limit": "much"}, "mem_limit"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(top, service, named):
    with pytest.raises(ValueError, match=named):
        fields(top, **service)
