"""The schema of bulkhead.yaml agrees with the reader's keys, the manual and its examples."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

TOP = Path(__file__).parents[2]
SCHEMA = json.loads((TOP / "cli/work/bulkhead.schema.json").read_text())


def test_it_has_the_keys_of_the_reader_and_the_manual_names_each():
    table = (TOP / "cli/work/project_file.c").read_text().partition("top_keys[] = {")[2]
    keys = re.findall(r'^    \{"([a-z-]+)", read_', table, re.M)
    manual = (TOP / "man/bulkhead.yaml.5.scd").read_text()

    assert keys == list(SCHEMA["properties"])
    assert [key for key in keys if f"*{key}*" not in manual] == []


def test_the_manuals_example_is_valid():
    example = re.search(r"```yaml\n(.*?)```", (TOP / "docs/work.md").read_text(), re.S)[1]

    assert list(jsonschema.Draft7Validator(SCHEMA).iter_errors(yaml.safe_load(example))) == []


@pytest.mark.parametrize("text", ["memroy: 1G", "dockerfile: ../a", "setup: [{files: a}]"])
def test_a_mistake_is_not(text):
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text))
