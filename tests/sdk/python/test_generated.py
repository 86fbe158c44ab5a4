"""The generated files are current, and the calls reach all of the API."""

import json
import re
import subprocess
import sys
from pathlib import Path

from bulkhead import errors

TOP = Path(__file__).parents[3]
SDK = TOP / "sdk/python"
DOCUMENT = json.loads((TOP / "services/api/openapi.json").read_bytes())


def test_no_generated_file_is_stale():
    subprocess.run([sys.executable, SDK / "tools/generate.py", "--check"], check=True)


def test_every_operation_has_a_call():
    sources = "".join(path.read_text() for path in SDK.glob("src/bulkhead/_async/*.py"))
    used = {name.replace("_", "") for name in re.findall(r"\bapi\.(\w+)\(", sources)}
    operations = {
        operation["operationId"].lower()
        for item in DOCUMENT["paths"].values()
        for method, operation in item.items()
        if method != "parameters"
    }

    # Only a browser has a use for a session.
    assert operations - used == {"opensession"}


def test_every_error_code_has_its_class():
    codes = DOCUMENT["components"]["schemas"]["Error"]["properties"]["code"]["enum"]

    assert [errors.BY_CODE[code].code for code in codes] == codes


def test_the_package_has_the_version_of_bulkhead():
    version = re.search(r"version: '(.*?)'", (TOP / "meson.build").read_text())[1]

    assert f'\nversion = "{version}"\n' in (SDK / "pyproject.toml").read_text()
