"""Translates the OpenAPI document into Python: TypedDicts, error classes and request builders."""

import keyword
import re
import textwrap
from typing import Any

Schema = dict[str, Any]

JSON = "application/json"
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
ERROR_NAMES = {"internal": "InternalError", "not_implemented": "NotSupported"}

TYPES_HEAD = '''"""The objects of the API, as typed dictionaries."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, final

from typing_extensions import NotRequired, TypedDict
'''
ERRORS_HEAD = '''"""What the SDK raises. Each of the API's error codes has a class."""

from bulkhead._failures import {}
'''
OWN_ERRORS = [
    "BuildFailed",
    "BulkheadError",
    "CommandFailed",
    "ConnectionFailed",
    "IncompleteCopy",
    "OutputLost",
    "UntrustedProject",
]
OPERATIONS_HEAD = '''"""For each operation of the API, a function that describes its request."""

from typing import Any, Literal

from bulkhead import types
from bulkhead._call import Call, present, segment
'''


def camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[_\W]+", name))


def snake(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def remarks(schema: Schema, indent: str = "") -> list[str]:
    return [f"{indent}#: {line}" for line in textwrap.wrap(schema.get("description", ""), 90)]


class Translator:
    def __init__(self, document: Schema) -> None:
        self.document = document
        self.schemas: dict[str, Schema] = document["components"]["schemas"]
        self.classes: dict[str, str] = {}
        self.aliases: list[str] = []

    def modules(self) -> dict[str, str]:
        for name, schema in self.schemas.items():
            annotation = self.annotation(schema, name)
            if annotation != name:
                self.aliases += [*remarks(schema), f"{name}: TypeAlias = {annotation}"]
        operations = [
            self.operation(path, method, item)
            for path, item in self.document["paths"].items()
            for method in item
            if method != "parameters"
        ]
        return {
            "types.py": "\n".join([TYPES_HEAD, *self.classes.values(), *self.aliases]),
            "errors.py": self.errors(),
            "_operations.py": "\n".join([OPERATIONS_HEAD, *operations]),
        }

    def resolve(self, node: Schema) -> Schema:
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        target: Schema = self.document["components"][kind][name]
        return target

    def annotation(self, schema: Schema, name: str, prefix: str = "") -> str:
        """An object that the document has not named gets the given name."""
        kind = schema.get("type")
        if "$ref" in schema:
            return prefix + str(schema["$ref"]).rpartition("/")[2]
        if "properties" in schema:
            self.declare(schema, name)
            return prefix + name
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            names = [choice.get("title", f"{name}{n}") for n, choice in enumerate(choices, 1)]
            pairs = zip(choices, names, strict=True)
            return " | ".join(self.annotation(one, camel(own), prefix) for one, own in pairs)
        if "enum" in schema or "const" in schema:
            return f"Literal{schema.get('enum') or [schema['const']]!r}"
        if isinstance(kind, list):
            return " | ".join(self.annotation({**schema, "type": k}, name, prefix) for k in kind)
        if kind == "array":
            return f"list[{self.annotation(schema['items'], name + 'Item', prefix)}]"
        if kind == "object":
            values = schema.get("additionalProperties")
            known = isinstance(values, dict) and self.annotation(values, name + "Value", prefix)
            return f"dict[str, {known or 'Any'}]"
        return SCALARS[schema["type"]]

    def declare(self, schema: Schema, name: str) -> None:
        fields = {}
        for field, member in schema["properties"].items():
            annotation = self.annotation(member, name + camel(field))
            required = field in schema.get("required", [])
            fields[field] = annotation if required else f"NotRequired[{annotation}]"
        lines = remarks(schema)
        if any(keyword.iskeyword(field) or not field.isidentifier() for field in fields):
            lines.append(f"{name} = TypedDict({name!r}, {fields!r})")
        else:
            lines.append(f"@final\nclass {name}(TypedDict):")
            for field, annotation in fields.items():
                lines += remarks(schema["properties"][field], "    ")
                lines.append(f"    {field}: {annotation}")
            lines += [] if fields else ["    pass"]
        source = "\n".join(lines)
        if self.classes.setdefault(name, source) != source:
            raise ValueError(f"two different objects would be named {name}")

    def errors(self) -> str:
        codes = self.resolve(self.schemas["Error"]["properties"]["code"])["enum"]
        names = {code: ERROR_NAMES.get(code, camel(code)) for code in sorted(codes)}
        lines = [ERRORS_HEAD.format(", ".join(OWN_ERRORS))]
        lines.append(f"__all__ = {sorted([*OWN_ERRORS, *names.values()], key=str)!r}")
        for code, name in names.items():
            also = ", ValueError" if code == "invalid_argument" else ""
            lines.append(f"class {name}(BulkheadError{also}):\n    code = {code!r}")
        table = ", ".join(f"{code!r}: {name}" for code, name in names.items())
        return "\n".join([*lines, f"BY_CODE: dict[str, type[BulkheadError]] = {{{table}}}"])

    def result(self, operation: Schema, name: str) -> str:
        """The type of the answer, if that is JSON."""
        answers = [
            self.resolve(response).get("content", {}).get(JSON)
            for status, response in operation["responses"].items()
            if status.startswith("2")
        ]
        annotations = [
            self.annotation(answer["schema"], f"{name}Result{number or ''}", "types.")
            for number, answer in enumerate(filter(None, answers))
        ]
        return " | ".join(dict.fromkeys(annotations)) or "None"

    def operation(self, path: str, method: str, item: Schema) -> str:
        """The members of a JSON body become keywords, so that the type checker sees each."""
        operation = item[method]
        name = camel(operation["operationId"])
        listed = [*item.get("parameters", []), *operation.get("parameters", [])]
        parameters = [self.resolve(parameter) for parameter in listed]
        positional, keywords = [], []

        def take(field: str, schema: Schema, required: bool, owner: str = name) -> str:
            annotation = self.annotation(schema, owner + camel(field), "types.")
            keywords.append(f"{field}: {annotation}{'' if required else ' | None = None'}")
            return f"{field}={field}"

        route = re.sub(r"\{(\w+)\}", r"{segment(\1)}", path)
        arguments = [repr(method.upper()), f"{'f' * (route != path)}{route!r}"]
        for field in re.findall(r"\{(\w+)\}", path):
            [schema] = [p["schema"] for p in parameters if (p["in"], p["name"]) == ("path", field)]
            positional.append(f"{field}: {self.annotation(schema, name, 'types.')}")
        if query := [p for p in parameters if p["in"] == "query"]:
            taken = [take(p["name"], p["schema"], p.get("required", False)) for p in query]
            arguments.append(f"query=present({', '.join(taken)})")

        if content := self.resolve(operation.get("requestBody", {})).get("content", {}).get(JSON):
            body = self.resolve(content["schema"])
            owner = content["schema"].get("$ref", name).rpartition("/")[2]
            if "properties" in body:
                taken = [
                    take(field, schema, field in body.get("required", []), owner)
                    for field, schema in body["properties"].items()
                ]
                arguments.append(f"body=present({', '.join(taken)})")
            else:
                arguments.append(take("body", content["schema"], True))
        if any(parameter["name"] == "Idempotency-Key" for parameter in parameters):
            arguments.append("keyed=True")

        signature = ", ".join([*positional, *(["*"] if keywords else []), *keywords])
        return (
            f"def {snake(name)}({signature}) -> Call[{self.result(operation, name)}]:\n"
            f'    """{operation["summary"]}."""\n'
            f"    return Call({', '.join(arguments)})"
        )
