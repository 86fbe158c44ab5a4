"""boto3, with the placeholders that a guest has. Usage: aws_client.py STEP ENDPOINT [ARGUMENT]"""

import hashlib
import hmac
import io
import json
import os
import sys

import boto3
import botocore.auth
import botocore.awsrequest
import botocore.config
import botocore.credentials
import botocore.exceptions
import botocore.httpsession

BUCKET = "bucket"
ODD_KEY = "a b/+é&=%2F~.txt"


def client(endpoint, service="s3", **options):
    config = botocore.config.Config(
        s3={"addressing_style": "path", **options},
        retries={"max_attempts": 0},
        request_checksum_calculation="when_required" if options else "when_supported",
    )
    return boto3.client(service, "eu-west-1", endpoint_url=endpoint, config=config)


def read(s3, key, **options):
    return s3.get_object(Bucket=BUCKET, Key=key, **options)["Body"].read()


def put_in_signed_chunks(endpoint, pieces):
    """boto3 sends none, so its signer makes the head's signature here, and the chunks' are void."""
    body = b"".join(b"%x;chunk-signature=%064d\r\n%s\r\n" % (len(x), 0, x) for x in [*pieces, b""])
    fields = {
        "X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD",
        "X-Amz-Decoded-Content-Length": str(sum(map(len, pieces))),
    }
    request = botocore.awsrequest.AWSRequest("PUT", f"{endpoint}/{BUCKET}/chunks", fields, body)
    credentials = botocore.credentials.Credentials("any", "any")
    botocore.auth.SigV4Auth(credentials, "s3", "eu-west-1").add_auth(request)
    session = botocore.httpsession.URLLib3Session(verify=os.environ["AWS_CA_BUNDLE"])
    answer = session.send(request.prepare())
    assert answer.status_code == 200, answer.text


def use_store(endpoint):
    s3, large = client(endpoint), os.urandom(1_000_000) * 200
    s3.create_bucket(Bucket=BUCKET)
    for each in (s3, *(client(endpoint, payload_signing_enabled=on) for on in (True, False))):
        data = os.urandom(200_000)
        each.put_object(Bucket=BUCKET, Key=ODD_KEY, Body=data, Metadata={"note": "two  spaces"})
        assert read(each, ODD_KEY) == data
    assert read(s3, ODD_KEY, Range="bytes=100-199") == data[100:200]
    listed = s3.list_objects_v2(Bucket=BUCKET, Prefix="a b/+", StartAfter="", MaxKeys=5)
    assert [each["Key"] for each in listed["Contents"]] == [ODD_KEY]

    put_in_signed_chunks(endpoint, pieces := [os.urandom(size) for size in (131_072, 65_536, 9)])
    assert read(s3, "chunks") == b"".join(pieces)
    s3.upload_fileobj(io.BytesIO(large), BUCKET, "large")
    assert hashlib.sha256(read(s3, "large")).digest() == hashlib.sha256(large).digest()
    print(s3.head_object(Bucket=BUCKET, Key="large")["ETag"].strip('"').partition("-")[2], "parts")


def list_buckets(endpoint):
    try:
        client(endpoint).list_buckets()
    except botocore.exceptions.ClientError as error:
        print(error.response["Error"]["Code"])


def call_model(endpoint):
    """A service that signs the whole body, and escapes the path twice."""
    client(endpoint, "bedrock-runtime").invoke_model(modelId="a:b/c", body=b"x" * 100_000)


def verify(endpoint):
    """Prints whether botocore, with the real key, gets the signature of the request on stdin."""
    seen = json.load(sys.stdin)
    given = seen["fields"]["authorization"]
    names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    fields = {name: seen["fields"][name] for name in names}
    request = botocore.awsrequest.AWSRequest(
        "POST", endpoint + seen["target"], fields, seen["body"]
    )
    request.context["timestamp"] = fields["x-amz-date"]
    credentials = botocore.credentials.Credentials("unused", seen["secret"])
    signer = botocore.auth.SigV4Auth(credentials, "bedrock", "eu-west-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    print(hmac.compare_digest(signer.signature(text, request), given.rpartition("=")[2]))


if __name__ == "__main__":
    {each.__name__: each for each in (use_store, list_buckets, call_model, verify)}[sys.argv[1]](
        sys.argv[2]
    )
