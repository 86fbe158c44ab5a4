"""The programs of tests/programs, which the build makes."""

import os
from pathlib import Path

import pytest


def built(name):
    directory = os.environ.get("BULKHEAD_TEST_PROGRAMS")
    if not directory:
        pytest.skip("BULKHEAD_TEST_PROGRAMS does not name the build's tests/programs")
    return Path(directory, name)
