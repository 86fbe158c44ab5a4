"""Debian's docker-registry, on a test host."""

import base64
import contextlib
import http.client
import json
import ssl
import subprocess
from urllib.parse import urlsplit

import bcrypt

from rig.images import OCI, digest
from rig.outside import OK
from rig.waiting import wait_until


class Registry:
    user = "ann"

    def __init__(self, outside, workspace, port, password):
        self.host, self.port, self.password = f"ok.test:{port}", port, password
        self._directory = workspace / f"registry-{port}"
        self._directory.mkdir()
        certificate, key = map(str, outside.authority.good_files)
        settings = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self._directory)}},
            "http": {"addr": f"{OK}:{port}", "tls": {"certificate": certificate, "key": key}},
        }
        if password:
            hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()
            (self._directory / "passwords").write_text(f"{self.user}:{hashed}\n")
            settings["auth"] = {"htpasswd": {"realm": "r", "path": f"{self._directory}/passwords"}}
        (self._directory / "settings.yml").write_text(json.dumps(settings))
        command = ["docker-registry", "serve", self._directory / "settings.yml"]
        self._context = ssl.create_default_context(cafile=outside.authority.root_file)
        self._process = outside.within(subprocess.Popen, ["setpriv", "--pdeathsig=KILL", *command])
        wait_until(self._is_up, "the registry listens")

    def close(self):
        self._process.kill()
        self._process.wait()

    def _is_up(self):
        with contextlib.suppress(ConnectionError):
            return self._send("GET", "/v2/")

    def _send(self, method, target, body=None, kind="application/octet-stream"):
        login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        connection = http.client.HTTPSConnection(OK, self.port, context=self._context)
        with contextlib.closing(connection):
            headers = {"Authorization": f"Basic {login}", "Content-Type": kind}
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            assert reply.status < 300, reply.read()
            return reply

    def push(self, name, image, tag="1"):
        """Returns its reference."""
        for blob in (image.config, *image.layers):
            place = urlsplit(self._send("POST", f"/v2/{name}/blobs/uploads/").headers["Location"])
            self._send("PUT", f"{place.path}?{place.query}&digest={digest(blob)}", blob)
        self._send("PUT", f"/v2/{name}/manifests/{tag}", image.manifest, f"{OCI}.manifest.v1+json")
        return f"{self.host}/{name}:{tag}"

    def file_of(self, blob):
        name = digest(blob).removeprefix("sha256:")
        return self._directory / f"docker/registry/v2/blobs/sha256/{name[:2]}/{name}/data"
