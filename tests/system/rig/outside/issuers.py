"""Mocks of the token endpoints of GitHub, Google and AWS, written from their manuals. Each checks
the signature that it is sent, and is a page of a test host."""

import base64
import datetime
import functools
import hashlib
import hmac
import json
import re
import secrets
import time
from urllib.parse import parse_qsl

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from rig.outside.pages import Response


@functools.cache
def rsa_key(name):
    return rsa.generate_private_key(65537, 2048)


def pem(key, form=serialization.PrivateFormat.PKCS8):
    return key.private_bytes(
        serialization.Encoding.PEM, form, serialization.NoEncryption()
    ).decode()


def unpack(text):
    return base64.urlsafe_b64decode(text + "==")


def verified(token, public_key):
    """The claims of a JWT that the key has signed by RS256 and that is valid now, or None."""
    header, claims, signature = token.split(".")
    try:
        signed = f"{header}.{claims}".encode()
        public_key.verify(unpack(signature), signed, padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return None
    claims = json.loads(unpack(claims))
    is_valid = json.loads(unpack(header))["alg"] == "RS256"
    return claims if is_valid and claims["iat"] <= time.time() < claims["exp"] else None


def verified_by_discovery(token, client):
    """As a cloud checks a sandbox's identity, with what the API serves to anyone."""
    issuer = client.request("GET", "/.well-known/openid-configuration", headers={}).expect(200)
    path = issuer["jwks_uri"].removeprefix(issuer["issuer"])
    wanted = json.loads(unpack(token.partition(".")[0]))["kid"]
    for key in client.request("GET", path, headers={}).expect(200)["keys"]:
        numbers = rsa.RSAPublicNumbers(*(int.from_bytes(unpack(key[name])) for name in "en"))
        claims = key["kid"] == wanted and verified(token, numbers.public_key())
        if claims and claims["iss"] == issuer["issuer"]:
            return claims
    return None


def answer(status, **body):
    return Response(json.dumps(body).encode(), status, {"content-type": "application/json"})


def in_an_hour():
    return f"{datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1):%FT%TZ}"


class GitHub:
    """An Enterprise Server, with the app 42 and its installation 7."""

    def __init__(self, site):
        self.key = pem(rsa_key("github"), serialization.PrivateFormat.TraditionalOpenSSL)
        self.issued, self.revoked = {}, []
        site.pages["/api/v3/app/installations/7/access_tokens"] = self._mint
        site.pages["/api/v3/app/installations/8/access_tokens"] = lambda _: answer(404)
        site.pages["/api/v3/installation/token"] = self._revoke

    def _mint(self, request):
        token = request.get("Authorization").removeprefix("Bearer ")
        claims = token.count(".") == 2 and verified(token, rsa_key("github").public_key())
        if not claims or str(claims["iss"]) != "42" or claims["exp"] > time.time() + 600:
            return answer(401, message=f"could not decode {token}")
        reach = json.loads(request.body)
        if request.method != "POST" or not set(reach["repositories"]) <= {"demo", "docs"}:
            return answer(422)
        self.issued[token := f"ghs_{secrets.token_hex(18)}"] = reach
        return answer(201, token=token, expires_at=in_an_hour())

    def _revoke(self, request):
        token = request.get("Authorization").removeprefix("Bearer ")
        if request.method != "DELETE" or token not in self.issued:
            return answer(401)
        self.revoked.append(token)
        return Response(status=204)


class Google:
    URL, EMAIL = "https://no.test/google/token", "agent@project.iam.test"

    def __init__(self, site):
        self.issued, self.account = {}, self.account_with("google")
        site.pages["/google/token"] = self._mint

    def account_with(self, key):
        fields = {"type": "service_account", "client_email": self.EMAIL, "token_uri": self.URL}
        return json.dumps(fields | {"private_key": pem(rsa_key(key))}, indent=2)

    def _mint(self, request):
        form = dict(parse_qsl(request.body.decode()))
        claims = verified(form["assertion"], rsa_key("google").public_key()) or {}
        if (form["grant_type"], claims.get("iss"), claims.get("aud")) != (
            "urn:ietf:params:oauth:grant-type:jwt-bearer",
            self.EMAIL,
            self.URL,
        ) or claims["exp"] - claims["iat"] > 3600:
            return answer(400, error="invalid_grant", error_description=form["assertion"])
        self.issued[token := f"ya29.{secrets.token_urlsafe(150)}"] = claims
        if "target_audience" in claims:
            return answer(200, id_token=token)
        return answer(200, access_token=token, expires_in=3599, token_type="Bearer")


def is_signed_with(request, secret):
    """By Signature Version 4, for a request without a query or an odd path."""
    scope, names, signature = re.search(
        r"Credential=[^/]+/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)",
        request.get("Authorization"),
    ).groups()
    fields = "".join(f"{name}:{request.get(name)}\n" for name in names.split(";"))
    parts = [
        request.method,
        request.path,
        "",
        fields,
        names,
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    text = "\n".join(["AWS4-HMAC-SHA256", request.get("X-Amz-Date"), scope, digest])
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() == signature


class Sts:
    """It takes one key, and the identities that `trusts` does."""

    URL, ROLE, KEY_ID = "https://no.test/sts", "arn:aws:iam::123456789012:role/agent", "AKIDOFSTS"

    def __init__(self, site, trusts=lambda _: False):
        self.key, self.issued, self._trusts = secrets.token_urlsafe(30), [], trusts
        site.pages["/sts"] = self._assume

    def _assume(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if form["Action"] == "AssumeRole":
            code = None if is_signed_with(request, self.key) else "SignatureDoesNotMatch"
        else:
            code = None if self._trusts(form["WebIdentityToken"]) else "InvalidIdentityToken"
        if code or form["RoleArn"] != self.ROLE:
            return Response(f"<Error><Code>{code or 'AccessDenied'}</Code></Error>".encode(), 403)
        made = {
            "AccessKeyId": f"ASIA{secrets.token_hex(8)}",
            "SecretAccessKey": base64.b64encode(secrets.token_bytes(30)).decode(),
            "SessionToken": base64.b64encode(secrets.token_bytes(600)).decode(),
            "Expiration": in_an_hour(),
        }
        self.issued.append(made | form)
        text = "".join(f"<{name}>{value}</{name}>" for name, value in made.items())
        return Response(f"<Result><Credentials>{text}</Credentials></Result>".encode())
