"""Holds the API to the OpenAPI document that it serves."""

import re

from jsonschema import Draft202012Validator

METHODS = ("get", "put", "post", "delete", "options", "head", "patch")


def closed(node):
    """Makes each object schema refuse the members that it does not document."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    extra = {"additionalProperties": False} if "properties" in node else {}
    return extra | {key: closed(value) for key, value in node.items()}


class Document:
    def __init__(self, source):
        self.source = source
        self.operations = {
            (method.upper(), template): operation
            for template, item in source["paths"].items()
            for method, operation in item.items()
            if method in METHODS
        }
        self._components = closed(source["components"])
        # The last release, which test_upgrade.py runs, has one schema for all of a stream's events.
        self._is_released = "ServerSentEvent" in source["components"]["schemas"]

    def resolve(self, node):
        while "$ref" in node:
            steps = node["$ref"].removeprefix("#/").split("/")
            node = self.source
            for step in steps:
                node = node[step]
        return node

    def find(self, method, target):
        """The key of the operation that a request is for, or None."""
        for key in self.operations:
            pattern = re.sub(r"\\\{\w+\\\}", "[^/]+", re.escape(key[1]))
            if key[0] == method and re.fullmatch(pattern, target.partition("?")[0]):
                return key
        return None

    def validate(self, schema, value):
        Draft202012Validator(closed(schema) | {"components": self._components}).validate(value)

    def validate_named(self, name, value):
        self.validate({"$ref": f"#/components/schemas/{name}"}, value)

    def check_request(self, key, body):
        content = self.resolve(self.operations[key]["requestBody"])["content"]
        self.validate(content["application/json"]["schema"], body)

    def response_schema(self, key, status, media_type):
        """Fails for a response that is not documented. None stands for one without a body."""
        responses = self.operations[key]["responses"]
        names = [str(status), f"{status // 100}XX", *(["default"] if status >= 400 else [])]
        documented = [responses[name] for name in names if name in responses]
        assert documented, f"{key} answered {status}, which is not documented"
        content = self.resolve(documented[0]).get("content", {})
        assert media_type in (content or [None]), f"{key} answered {status} with {media_type}"
        return content[media_type]["schema"] if content else None

    def check_response(self, key, status, media_type, value):
        if key is None:
            assert status >= 400, "an operation that is not documented has succeeded"
            self.validate_named("Error", value)
        elif (schema := self.response_schema(key, status, media_type)) is not None and not (
            self._is_released and media_type == "text/event-stream"
        ):
            self.validate(schema, value)

    def check_event(self, key, name, data):
        stream = self.operations[key]["responses"]["200"]["content"]["text/event-stream"]
        if not self._is_released:
            self.validate(stream["x-events"][name], data)
