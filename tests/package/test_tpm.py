"""credd's master key on a host with a TPM. The lab's VM has swtpm for one."""

import json
import subprocess
from pathlib import Path

import pytest

from installed import bulkhead, run, systemctl, unit

SEALED = Path("/etc/credstore.encrypted/bulkhead-master-key")
CREDD = Path("/var/lib/bulkhead/credd")
DECRYPT = ["systemd-creds", "decrypt", "--name=master-key", SEALED]


def secret_names():
    return [each["name"] for each in json.loads(bulkhead("secret", "ls", "--json"))]


@pytest.mark.short
def test_the_master_key_is_sealed_from_the_first_start_and_rotates(running):
    if not Path("/dev/tpmrm0").exists():
        assert (SEALED.exists(), (CREDD / "master.key").exists()) == (False, True)
        pytest.skip("this host has no TPM; the lab's VM has one")
    first = run(*DECRYPT).stdout
    assert not (CREDD / "master.key").exists()
    assert run(*DECRYPT, "--tpm2-device=/dev/null", check=False).returncode != 0
    setting = ["bulkhead", "secret", "set", "kept", "--host", "api.test"]
    subprocess.run(setting, input=b"the-value", check=True)

    # A rotation that is cut short leaves both keys, and the next one finishes it.
    systemctl("stop", "bulkhead-credd.socket", unit("credd"))
    assert run("bulkhead", "rotate", "master-key", check=False).returncode != 0
    second, kept = run(*DECRYPT).stdout.split()
    assert kept == first.strip()
    systemctl("start", "bulkhead.target")
    bulkhead("rotate", "master-key")
    assert run(*DECRYPT).stdout.split() == [second]

    bulkhead("rotate", "master-key")
    (third,) = run(*DECRYPT).stdout.split()
    systemctl("restart", unit("credd"))
    assert (third not in (kept, second), secret_names()) == (True, ["kept"])
    assert not (CREDD / "master.key").exists()
    bulkhead("secret", "rm", "kept")
