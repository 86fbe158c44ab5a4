"""Checks what a sink has received, with the libraries of those formats. It is on standard input."""

import functools
import json
import sys

from jsonschema import Draft202012Validator

from google.protobuf import json_format
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from standardwebhooks import Webhook


@functools.cache
def validator(version, class_uid, *profiles):
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=version))
    name = schemas.lookup_class_name_from_uid(class_uid=class_uid)
    return Draft202012Validator(schemas.get_class_schema(class_name=name, profiles=list(profiles)))


def ocsf(event):
    metadata = event["metadata"]
    validator(metadata["version"], event["class_uid"], *metadata.get("profiles", [])).validate(
        event
    )


def otlp(body):
    json_format.ParseDict(body, ExportLogsServiceRequest())


def webhook(request):
    Webhook(request["key"]).verify(request["body"], request["fields"])


for each in json.load(sys.stdin):
    {"ocsf": ocsf, "otlp": otlp, "webhook": webhook}[sys.argv[1]](each)
