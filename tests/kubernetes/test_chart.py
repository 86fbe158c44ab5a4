"""What a real kube-apiserver makes of the chart's objects."""

import json
import re

import pytest

from control_plane import CHART, DEPLOY

LEAST = {"image": {"name": "bulkhead:test"}, "settings": {"s3.url": "https://s3.test/bucket"}}


def installed(kubernetes, release, values, *arguments):
    result = kubernetes.install(release, values, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return kubernetes.get("daemonsets", release)["spec"]["template"]


@pytest.mark.parametrize("name", ["values", "values-kind", "values-eks"])
def test_the_objects_are_accepted_and_so_is_their_pod(kubernetes, name):
    pod = installed(kubernetes, name, LEAST, f"--values={CHART / name}.yaml")
    assert kubernetes.get("services", name)["spec"]["selector"] == pod["metadata"]["labels"]

    kubernetes.call("kubectl", "create", "serviceaccount", "default")
    pod = pod | {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}
    kubernetes.kubectl("create", "--validate=strict", "-f", "-", stdin=json.dumps(pod))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"name": ""}}, "set image.name"),
        ({"settings": {}}, "set s3.url"),
        ({"settings": LEAST["settings"] | {"database.url": "x"}}, "database.url cannot be"),
        ({"settings": {"s3.url": "x\nconfinement.waive = landlock"}}, "one line"),
        ({"pools": {"more": [{"template": "tool"}]}}, "size"),
        ({"pool": {"base": 1}}, "pool"),
        # The control: this one passes Helm, and it is the server that refuses.
        ({"stateDir": "/var/../lib"}, "must not contain '..'"),
    ],
)
def test_wrong_values_are_refused_with_the_cause(kubernetes, values, cause):
    result = kubernetes.install("wrong", LEAST | values)
    assert result.returncode != 0
    assert cause in result.stderr


def test_values_reach_the_settings_and_restart_the_pods(kubernetes):
    before = installed(kubernetes, "set", LEAST)
    values = LEAST | {
        "settings": LEAST["settings"] | {"api.names": "api.test", "audit.records": 20000000},
        "pools": {"base": 0, "more": [{"template": "tool", "size": 3, "memory": "1G"}]},
        "files": {"policy": "  a: b\n\n# c"},
    }
    assert installed(kubernetes, "set", values)["metadata"] != before["metadata"]
    assert kubernetes.get("configmaps", "set")["data"] == {
        "bulkhead.conf": "api.names = api.test, set.default, set.default.svc\n"
        "audit.records = 20000000\npool.base = 0\ns3.url = https://s3.test/bucket\n",
        "pools.json": '[["tool","3","--memory=1G"]]',
        "policy": "  a: b\n\n# c",
    }


def test_each_daemon_has_a_container_with_only_what_it_needs(kubernetes):
    pod = installed(kubernetes, "least", LEAST)["spec"]
    containers = {each["name"]: each for each in pod["initContainers"] + pod["containers"]}
    contexts = {name: each["securityContext"] for name, each in containers.items()}

    def holders(volume):
        return {
            name
            for name, each in containers.items()
            if volume in [mount["name"] for mount in each["volumeMounts"]]
        }

    assert holders("secret") == holders("state") == {"prepare"}
    assert (holders("credd"), holders("storage")) == ({"credd"}, {"vmd", "volumed"})
    assert {name for name, each in contexts.items() if each.get("privileged")} == {"prepare", "vmd"}

    first, names = re.search(
        r"id=(\d+) && for name in ([a-z ]+);", (DEPLOY / "image" / "Containerfile").read_text()
    ).groups()
    for name in ("api", "credd", "gatewayd", "volumed"):
        assert contexts[name]["runAsUser"] == int(first) + names.split().index(name)
        assert contexts[name]["capabilities"] == {"drop": ["ALL"]}
        assert not contexts[name]["allowPrivilegeEscalation"]
