#!/usr/bin/python3
"""Usage: scripts/api_reference.py

Writes docs/api-reference.md from services/api/openapi.json.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Node = dict[str, Any]

TOP = Path(__file__).resolve().parents[1]
SOURCE = TOP / "services/api/openapi.json"
PAGE = TOP / "docs/api-reference.md"

BOUNDS = (
    ("minimum", "maximum", ""),
    ("minLength", "maxLength", " characters"),
    ("minItems", "maxItems", " items"),
    ("minProperties", "maxProperties", " entries"),
)

INTRODUCTION = """\
# API reference

<!-- scripts/api_reference.py writes this page from services/api/openapi.json. Do not edit it. -->

This page lists every route, field and error code of the native API. [api.md](api.md) explains how
to use them. Send the API key as `Authorization: Bearer KEY` or `X-API-Key: KEY`. Bodies are JSON
unless a media type is named. Fields and parameters in **bold** are required in a request, and
always present in a response.
"""


def prose(text: str) -> str:
    """Escapes what Markdown would take for markup, and sets identifiers as code."""
    parts = text.split("`")
    parts[::2] = [
        re.sub(r"\b[a-z]+(?:[._][a-z]+)*_[a-z]+\b", r"`\g<0>`", re.sub(r"[*|<]", r"\\\g<0>", part))
        for part in parts[::2]
    ]
    return "`".join(parts)


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def literal(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def table(headings: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        lines = [headings, ["---"] * len(headings), *rows]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def alternatives(schema: Node) -> list[Node]:
    return list(schema.get("oneOf") or schema.get("anyOf") or [])


def type_of(schema: Node) -> str:
    if "$ref" in schema:
        return link(schema["$ref"].rpartition("/")[2])
    if alternatives(schema):
        return " or ".join(map(type_of, alternatives(schema)))
    if "const" in schema:
        return literal(schema["const"])
    if "enum" in schema:
        return ", ".join(map(literal, schema["enum"]))
    if schema["type"] == "array":
        return f"array of {type_of(schema['items'])}"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"map of {type_of(schema['additionalProperties'])}"
    return str(schema.get("format") or schema.get("contentEncoding") or schema["type"])


def constraints(schema: Node) -> Iterator[str]:
    for low, high, unit in BOUNDS:
        if low in schema and high in schema:
            yield f"From {schema[low]} to {schema[high]}{unit}."
        elif low in schema:
            yield f"At least {schema[low]}{unit.removesuffix('s' * (schema[low] == 1))}."
        elif high in schema:
            yield f"At most {schema[high]}{unit}."
    if "pattern" in schema:
        yield f"Matches `{schema['pattern']}`.".replace("|", r"\|")
    if "default" in schema:
        yield f"Default: {literal(schema['default'])}."
    if "examples" in schema:
        yield f"For example {', '.join(map(literal, schema['examples']))}."
    if schema.get("readOnly"):
        yield "Only in responses."


def notes(schema: Node) -> str:
    return " ".join([prose(schema.get("description", "")), *constraints(schema)]).strip()


def name_cell(name: str, required: bool) -> str:
    return f"**`{name}`**" if required else f"`{name}`"


def field_rows(schema: Node, prefix: str = "") -> Iterator[list[str]]:
    """Flattens nested objects, as `terminal.rows` and `objects[].kind`."""
    for name, field in schema.get("properties", {}).items():
        required = name in schema.get("required", [])
        yield [name_cell(prefix + name, required), type_of(field), notes(field)]
        yield from field_rows(field, f"{prefix}{name}.")
        yield from field_rows(field.get("items", {}), f"{prefix}{name}[].")


def fields(schema: Node, heading: str) -> Iterator[str]:
    return table([heading, "Type", "Notes"], list(field_rows(schema)))


def body_type(message: Node) -> str:
    return ", ".join(
        type_of(content["schema"]) if media == "application/json" else f"`{media}`"
        for media, content in message.get("content", {}).items()
    )


def json_schema(message: Node) -> Node:
    return dict(message.get("content", {}).get("application/json", {}).get("schema", {}))


def parameter_row(document: Node, parameter: Node) -> list[str]:
    if "$ref" in parameter:
        parameter = document["components"]["parameters"][parameter["$ref"].rpartition("/")[2]]
    return [
        name_cell(parameter["name"], parameter.get("required", False)),
        parameter["in"],
        type_of(parameter["schema"]),
        notes(parameter["schema"] | {"description": parameter.get("description", "")}),
    ]


def describe_operation(document: Node, path: str, method: str) -> Iterator[str]:
    operation = document["paths"][path][method]
    yield f"### {operation['summary']}"
    yield f"`{method.upper()} {path}`"
    if "description" in operation:
        yield prose(operation["description"])
    if operation.get("security") == []:
        yield "No key is needed."

    parameters = document["paths"][path].get("parameters", []) + operation.get("parameters", [])
    rows = [parameter_row(document, parameter) for parameter in parameters]
    # The path already shows its parameters, so only those with notes get a row.
    yield from table(
        ["Parameter", "In", "Type", "Notes"], [row for row in rows if row[1] != "path" or row[3]]
    )

    if body := operation.get("requestBody"):
        yield f"{'Body' if body.get('required') else 'Optional body'}: {body_type(body)}"
        yield from fields(json_schema(body), "Field")

    responses = sorted(item for item in operation["responses"].items() if item[0] != "default")
    yield from table(
        ["Status", "Body", "Meaning"],
        [[status, body_type(each), prose(each["description"])] for status, each in responses],
    )
    for _, response in responses:
        yield from fields(json_schema(response), "Response field")


def describe_schema(schema: Node) -> Iterator[str]:
    if notes(schema):
        yield notes(schema)
    if alternatives(schema):
        for number, form in enumerate(alternatives(schema), start=1):
            yield f"**Form {number}**"
            yield from describe_schema(form)
    elif "properties" in schema:
        yield from fields(schema, "Field")
    else:
        yield f"Type: {type_of(schema)}"


def describe_errors(error: Node) -> Iterator[str]:
    codes = error["x-codes"]
    if differing := set(codes) ^ set(error["properties"]["code"]["enum"]):
        raise SystemExit(f"the Error schema's enum and x-codes differ in {sorted(differing)}")
    yield "## Error codes"
    yield (
        f"Any route can fail with an {link('Error')}. Programs should test its `code`. Its "
        "`message` is for people, and names the cause."
    )
    yield from table(
        ["Code", "Status", "Meaning"],
        [[f"`{code}`", str(it["status"]), prose(it["description"])] for code, it in codes.items()],
    )


def describe_document(document: Node) -> Iterator[str]:
    schemas = document["components"]["schemas"]
    sections = [tag["name"] for tag in document["tags"]]
    yield INTRODUCTION.rstrip()
    yield prose(document["info"]["description"])
    yield "\n".join(f"- {link(name)}" for name in ["Error codes", *sections, "Objects"])
    yield from describe_errors(schemas["Error"])

    for section in sections:
        routes = [
            (path, method)
            for path, item in document["paths"].items()
            for method in item
            if method != "parameters" and item[method]["tags"] == [section]
        ]
        yield f"## {section}"
        yield from table(
            ["Route", "Purpose"],
            [
                [f"`{method.upper()} {path}`", link(document["paths"][path][method]["summary"])]
                for path, method in routes
            ],
        )
        for path, method in routes:
            yield from describe_operation(document, path, method)

    yield "## Objects"
    for name in sorted(schemas):
        yield f"### {name}"
        yield from describe_schema(schemas[name])


def render(document: Node) -> str:
    return "\n\n".join(describe_document(document)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(json.loads(SOURCE.read_text())))
