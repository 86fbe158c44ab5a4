"""The programs in examples/."""

import subprocess
from pathlib import Path

import pytest

from rig.waiting import LONG


@pytest.mark.parametrize(
    ("name", "ending"), [("curl.sh", '"cause":"exit"}\n\n42\n'), ("client.py", "from a microVM\n")]
)
def test_an_example_works_and_leaves_nothing(stack, api, name, ending):
    settings = {"BULKHEAD_URL": api.url, "BULKHEAD_API_KEY": api.key, "no_proxy": "*"}

    output = subprocess.check_output(
        [Path(__file__).parents[2] / "examples" / name],
        env=stack.environment | settings,
        text=True,
        timeout=LONG,
    )

    assert output.endswith(ending)
    assert api.ids() == []
