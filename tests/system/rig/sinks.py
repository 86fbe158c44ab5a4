"""The servers that sinks lead to, and what they have received."""

import json
import os
import subprocess
from pathlib import Path

from rig.api import API
from rig.outside import OK
from rig.outside.authority import issue
from rig.outside.pages import Response
from rig.outside.programs import Program
from rig.records import stream
from rig.waiting import eventually

SINKS = f"{API}/sinks"
SIGNING_KEY = "whsec_dGhlLWtleS10aGF0LXNpZ25zLXJlcXVlc3Rz"
START = "2020-01-01T00:00:00Z"
KINDS = ("action", "lifecycle", "egress", "secret")


def add(client, name, type, url=None, **fields):
    definition = {"type": type} | ({"url": url} if url else {}) | fields
    return client.request("PUT", f"{SINKS}/{name}", definition)


def described(client, name):
    sinks = client.request("GET", SINKS).expect(200)["sinks"]
    return next(each for each in sinks if each["name"] == name)


def once_each(items):
    """In the order of their first arrival."""
    return list({each["id"]: each for each in items}.values())


def by_kind(pairs):
    return {kind: [record for its, record in pairs if its == kind] for kind in KINDS}


def assert_all_arrive(auditor, received):
    """Each record that the API has for an auditor, and each kind in the API's order."""

    def difference():
        arrived = by_kind([(each["kind"], each["record"]) for each in once_each(received())])
        stored = by_kind([each[:2] for each in stream(auditor)])
        return {
            kind: (arrived[kind], stored[kind]) for kind in KINDS if arrived[kind] != stored[kind]
        }

    eventually(difference, {})


def judge(check, value):
    """Has a library of that format's own check the value."""
    program = Path(__file__).with_name("sink_checks.py")
    command = [os.environ["BULKHEAD_TEST_TOOLS_PYTHON"], program, check]
    done = subprocess.run(
        command, input=json.dumps(value), text=True, capture_output=True, check=False
    )
    return done.stdout + done.stderr if done.returncode else None


class Hook:
    """A page at ok.test or no.test that keeps the requests which it accepts."""

    def __init__(self, outside, path, site="ok"):
        self.url, self.status, self.answer = f"https://{site}.test{path}", 200, {}
        self.accepted, self.most = [], 1 << 20
        getattr(outside, site).pages[path] = self._page

    def _page(self, request):
        status = self.status if len(request.body) <= self.most else 413
        self.accepted += [request] if status == 200 else []
        return Response(json.dumps(self.answer).encode(), status)

    def bodies(self):
        return [json.loads(each.body) for each in self.accepted]

    def records(self):
        return [each for body in self.bodies() for each in body["records"]]

    def logs(self):
        scopes = (body["resourceLogs"][0]["scopeLogs"][0] for body in self.bodies())
        return [
            json.loads(each["body"]["stringValue"]) for it in scopes for each in it["logRecords"]
        ]

    def text(self):
        return "\n".join(each["text"] for each in self.bodies())


class Rsyslog(Program):
    """It takes only a certificate for sender.test. close() stops it, and run() starts it."""

    def __init__(self, outside, directory):
        super().__init__(outside, directory)
        self.url = f"tls://ok.test:{self.port}"
        certificate, key = outside.authority.good_files
        (directory / "settings").write_text(f"""
            global(maxMessageSize="64k" defaultNetstreamDriverCAFile="{outside.authority.root_file}"
                   defaultNetstreamDriverCertFile="{certificate}"
                   defaultNetstreamDriverKeyFile="{key}")
            module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1"
                   streamDriver.authMode="x509/name" permittedPeer="sender.test")
            input(type="imtcp" address="{OK}" port="{self.port}" ruleset="keep")
            template(name="line" type="string"
                     string="%syslogseverity-text% %app-name% %msgid% %msg%\\n")
            ruleset(name="keep") {{ action(type="omfile" file="{directory}/got" template="line") }}
            *.* stop
        """)
        (directory / "got").touch()
        self.run()

    def run(self):
        top = Path(os.environ["BULKHEAD_TEST_TOOLS_PYTHON"]).parents[1] / "rsyslog/usr"
        (modules,) = top.glob("lib/*/rsyslog")
        self.start(
            [
                top / "sbin/rsyslogd",
                "-n",
                "-iNONE",
                "-f",
                self.directory / "settings",
                "-M",
                f"{modules}/",
            ]
        )

    def certificate_for(self, name):
        authority = self.outside.authority
        files = authority.write(name, issue(name, [name], authority.root))
        return "".join(each.read_text() for each in files)

    def lines(self):
        whole = (self.directory / "got").read_text().split("\n")[:-1]
        return [line.split(" ", 3) for line in whole]

    def records(self):
        return [json.loads(line[3]) for line in self.lines()]
