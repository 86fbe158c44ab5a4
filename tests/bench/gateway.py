#!/usr/bin/python3
"""Drives the gateway from the host's side, beside nginx with one worker. Run it as root.

Both terminate TLS, encrypt again, verify the server and log. The server is another nginx, and the
client is wrk. All of them share the host's cores.
"""

import contextlib
import os
import re
import statistics
import subprocess
import sys

from harness import judge, running_stack
from rig.egress import set_secret
from rig.outside import OK, issuers
from rig.outside.nginx import run_nginx
from rig.tenant import WITH_HOSTS, Tenant

ROUNDS, SECONDS = 5, 3
PORT, PEER_PORT = 9443, 9444
TOKEN = "sk-0123456789abcdef0123456789abcdef"
AWS = {"kind": "aws", "options": {"access_key_id": "AKIDOFTHERIG"}}
SIGNATURE = "Authorization: AWS4-HMAC-SHA256 Credential=any/20300131/eu-west-1/s3/aws4_request"
SETTINGS = {"secrets.sandbox_rate": 0, "egress.connection_rate": 100000, "audit.records": 10**10}
UNITS = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}

SERVER = "access_log off; server {{ listen {address}:{port} ssl; root {home}; }}"
PEER = """
access_log {home}/access.log;
proxy_http_version 1.1; proxy_max_temp_file_size 0; proxy_ssl_protocols TLSv1.3;
proxy_ssl_name ok.test; proxy_ssl_verify on; proxy_ssl_trusted_certificate {root};
upstream origin {{ server {address}:{port}; keepalive 64; keepalive_requests 100000000; }}
server {{
    listen 127.0.0.1:{own_port} ssl;
    location / {{ proxy_pass https://origin; proxy_set_header Connection ""; }}
}}
server {{
    listen 127.0.0.2:{own_port} ssl;
    location / {{
        proxy_pass https://origin; proxy_set_header Connection "";
        proxy_set_header Authorization "Bearer {token}";
    }}
}}
"""


def nginx(outside, name, body, start=subprocess.Popen):
    body = body.format(
        home=outside.directory,
        address=OK,
        port=PORT,
        own_port=PEER_PORT,
        token=TOKEN,
        root=outside.authority.root_file,
    )
    return run_nginx(outside, name, f"keepalive_requests 100000000; {body}", start)


def drive(hosts, url, connections, *options):
    """Returns requests and bytes a second."""
    command = [*WITH_HOSTS, hosts, "wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", *options, url]
    report = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    amount, unit = re.search(r"Transfer/sec: +([\d.]+)(\w+)", report).groups()
    return float(re.search(r"Requests/sec: +([\d.]+)", report)[1]), float(amount) * UNITS[unit]


def compare(hosts, origins, path, connections, index, *options):
    """The median for each origin, over rounds in which they take turns."""
    rounds = [
        [drive(hosts, origin + path, connections, *options)[index] for origin in origins]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def main():
    # A host's own settings may prefer a slow curve, which is then all that wrk has time for.
    os.environ["OPENSSL_CONF"] = os.devnull
    with running_stack(SETTINGS) as (stack, outside), contextlib.ExitStack() as parts:
        client = stack.client()
        (outside.directory / "small").write_bytes(bytes(1 << 10))
        (outside.directory / "large").write_bytes(bytes(16 << 20))
        parts.enter_context(
            nginx(
                outside, "server", SERVER, lambda command: outside.within(subprocess.Popen, command)
            )
        )
        parts.enter_context(nginx(outside, "peer", PEER))
        set_secret(client, "token", TOKEN, f"api.test:{PORT}").expect(200)
        set_secret(client, "aws", TOKEN, f"shared.test:{PORT}", **AWS).expect(200)
        account = issuers.Google(outside.no).account
        minted = {"kind": "gcp", "options": {"token_url": issuers.Google.URL}}
        set_secret(client, "minted", account, f"sub.ok.test:{PORT}", **minted).expect(200)
        policy = {"allow": [f"https://ok.test:{PORT}"]}
        tenant = parts.enter_context(
            Tenant(stack, client, policy, PORT, ["token", "aws", "minted"])
        )
        # wrk sends the name that it connected to as SNI, so the stand-ins go in a hosts file.
        hosts = outside.directory / "hosts"
        hosts.write_text(
            "".join(
                f"{tenant.resolve(name)} {name}\n"
                for name in ("ok.test", "api.test", "shared.test", "sub.ok.test")
            )
        )

        origins = [
            f"https://127.0.0.1:{PEER_PORT}",
            f"https://ok.test:{PORT}",
            f"https://127.0.0.2:{PEER_PORT}",
            f"https://api.test:{PORT}",
        ]
        rates = compare(hosts, origins, "/small", 32, 0)
        speeds = compare(hosts, origins, "/large", 4, 1)
        kinds = [origins[3], f"https://shared.test:{PORT}", f"https://sub.ok.test:{PORT}"]
        signed = compare(hosts, kinds, "/small", 32, 0, "-H", SIGNATURE)
        fresh = compare(hosts, origins[:2], "/small", 32, 0, "-H", "Connection: close")

    names = ("nginx", "the gateway", "nginx, adding the header", "the gateway, with a credential")
    for name, rate, speed in zip(names, rates, speeds, strict=True):
        print(f"{name:<32} {rate:8.0f} requests of 1 KiB a second {speed / 1e6:8.0f} MB/s")
    print(
        "requests a second: with a header {:.0f}, with SigV4 {:.0f}, with a token {:.0f}".format(
            *signed
        )
    )
    print("new TLS connections a second: nginx {:.0f}, the gateway {:.0f}".format(*fresh))
    return all(
        [
            judge("requests beside nginx", rates[1] / rates[0], at_least=1.5),
            judge("throughput beside nginx", speeds[1] / speeds[0], at_least=1.0),
            judge("new TLS connections beside nginx", fresh[1] / fresh[0], at_least=1.5),
            judge("requests with a credential beside nginx", rates[3] / rates[2], at_least=1.0),
            judge("requests with SigV4 beside a header", signed[1] / signed[0], at_least=0.7),
            judge("requests with a token beside a header", signed[2] / signed[0], at_least=0.9),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
