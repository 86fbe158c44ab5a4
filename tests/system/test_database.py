"""One host with an external PostgreSQL. docs/database.md has the promises."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from rig.api import SANDBOXES
from rig.cluster import NOBODY, SERVERS, Database, Pooler, database_url
from rig.mounts import PrivateMounts, replace
from rig.outside import RESOLVER, ip
from rig.outside.authority import Authority, issue
from rig.waiting import wait_until


@pytest.fixture(scope="module")
def server(workspace):
    ip(f"address replace {SERVERS}/32 dev lo")
    with contextlib.closing(Database(workspace / "server", 5440)) as made:
        made.start()
        yield made


@pytest.fixture(scope="module")
def host(workspace, server):
    with contextlib.closing(
        PrivateMounts(workspace / "external", {"database.url": server.url})
    ) as made:
        yield made


def key_names(server):
    return {name for (name,) in server.sql("SELECT name FROM keys")}


@contextlib.contextmanager
def pooled(scratch, server, *options):
    with contextlib.closing(Pooler(scratch / "pooler", server, *options)) as pooler:
        pooler.start()
        yield pooler


@pytest.mark.parametrize(
    ("mode", "ignored"), [("transaction", "options"), ("session", "")], ids=lambda each: each
)
@pytest.mark.long
def test_api_works_behind_a_pooler_and_a_backup_goes_around_it(
    host, server, scratch, mode, ignored
):
    with (
        server.configured("timezone", "Asia/Tokyo"),
        pooled(scratch, server, mode, ignored) as pooler,
    ):
        host.up({"database.url": pooler.url})
        client = host.client(name=mode)
        (key,) = (
            each for each in json.loads(host.output("key", "ls", "--json")) if each["name"] == mode
        )
        in_utc = "to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI')"
        assert server.sql(f"SELECT {in_utc} FROM keys WHERE name = '{mode}'") == [
            [key["created_at"][:16]]
        ]

        # A statement that fails, or whose commit does, leaves the connection fit for the next.
        server.sql(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE $$no$$; END'"
        )
        for when in ("", "INITIALLY DEFERRED"):
            server.sql(
                f"CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON keys {when} "
                "FOR EACH ROW EXECUTE FUNCTION fail()"
            )
            assert b"refused a statement" in host.cli("key", "create", "lost").stderr
            server.sql("DROP TRIGGER fail ON keys")
            assert client.ids() == []
        server.sql("DROP FUNCTION fail")

        backup = ("backup", scratch / "backup", "--key", backup_key(scratch))
        assert b"leads to a pooler" in host.cli(*backup).stderr
        (scratch / "direct").write_text(f"database.url = {server.url}\n")
        host.output(*backup, "--config", scratch / "direct")
        elsewhere = ("--state-dir", scratch / "state", f"--set=database.url={pooler.url}")
        assert b"leads to a pooler" in host.cli("restore", *backup[1:], *elsewhere).stderr
        assert b"must set database.url" in host.cli(*backup, "--config", scratch / "absent").stderr


def test_a_pooler_in_statement_mode_is_refused(host, server, scratch):
    with pooled(scratch, server, "statement") as pooler:
        # With the same settings as before, `up` would leave the daemons as they are.
        result = host.try_up({"database.url": f"{pooler.url}&application_name=another"})
    assert result.returncode == 1
    assert "statement pooling" in result.stderr


def test_a_server_that_becomes_read_only_is_left_for_the_new_primary(host, server, scratch):
    host.up({"database.url": database_url(server.port, 5441)})
    client = host.client()
    with (
        contextlib.closing(Database(scratch / "standby", 5441, server)) as standby,
        server.configured("default_transaction_read_only", "on"),
    ):
        # Its connections last, and would go on answering from rows that no longer change.
        client.request("GET", SANDBOXES).expect_error(503, "unavailable", "database")
        standby.start()
        client.request("GET", SANDBOXES).expect_error(503, "unavailable", "database")
        standby.sql("SELECT pg_promote()")
        client.await_service()
        host.client(name="later")
        assert key_names(standby) - key_names(server) == {"later"}
        host.output("backup", scratch / "backup", "--key", backup_key(scratch))


def test_a_write_that_is_refused_as_read_only_counts_as_a_lost_connection(host, server):
    """Before version 14, a server gives no other sign."""
    host.up()
    server.sql(
        "CREATE FUNCTION fence() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN RAISE read_only_sql_transaction; END';"
        "CREATE TRIGGER fence BEFORE INSERT ON keys EXECUTE FUNCTION fence()"
    )
    refusal = host.cli("key", "create", "lost").stderr
    server.sql("DROP FUNCTION fence CASCADE")
    assert b"the database is unavailable" in refusal


def backup_key(directory):
    (directory / "key").write_text("7" * 64)
    return directory / "key"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://user:the%password@db.test/db", "is no URL"),
        ("host=a.test,b.test,c.test port=1,2", "one item for each host"),
        ("host=db.test sslrootcert=root.pem", "sslrootcert must be an absolute path"),
        ("host=db.test sslcrl=/absent/list", "cannot read /absent/list"),
        ("host=db.test sslcrldir=/etc/ssl/certs", "name that in sslcrl"),
        ("host=db.test sslrootcert=system sslmode=verify-ca", "needs sslmode=verify-full"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(host, url, cause):
    result = host.try_up({"database.url": url})
    assert result.returncode == 1
    assert cause in result.stderr
    assert "the%password" not in result.stderr + host.recent_logs()


# TLS


@pytest.fixture(scope="module")
def authority(workspace):
    """Only root can read its files."""
    (workspace / "authority").mkdir(mode=0o700)
    return Authority(workspace / "authority", [SERVERS, "first.db.test", "second.db.test"])


@contextlib.contextmanager
def secured(server, authority, identity=None):
    files = authority.write("server", identity) if identity else authority.good_files
    for file, name in zip(
        (*files, authority.root_file), ("server.crt", "server.key", "ca.crt"), strict=True
    ):
        shutil.chown(shutil.copy(file, server.data / name), NOBODY["user"])
        (server.data / name).chmod(0o600)
    with server.configured("ssl_ca_file", "ca.crt"), server.configured("ssl", "on"):
        yield


def url_of(server, options="", name=SERVERS):
    return {"database.url": f"postgresql://bulkhead@{name}:{server.port}/postgres{options}"}


def postgresql_finding(host):
    findings = json.loads(host.cli("doctor", "--json").stdout)["findings"]
    return next(each["level"] for each in findings if each["name"] == "postgresql")


def test_a_server_that_cannot_prove_its_name_is_refused(host, server, authority):
    rooted = url_of(server, f"?sslrootcert={authority.root_file}")
    assert "sslmode=disable" in host.try_up(url_of(server)).stderr
    with secured(server, authority, issue("other", ["another.test"], authority.root)):
        assert "with sslrootcert" in host.try_up(url_of(server)).stderr
        assert "does not match host name" in host.try_up(rooted).stderr

        # The control: this server does serve whoever does not check.
        host.up(url_of(server, "?sslmode=require"))
        assert postgresql_finding(host) == "warning"


def test_certificates_and_keys_may_be_anywhere(host, server, authority, scratch):
    certificate, key = authority.write("client", issue("client", ["client.test"], authority.root))
    link = scratch / "root.pem"
    link.symlink_to(authority.root_file)
    with secured(server, authority):
        host.up(url_of(server, f"?sslrootcert={link}&sslcert={certificate}&sslkey={key}"))
        assert host.client().ids() == []
        assert server.sql(
            "SELECT DISTINCT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
            "WHERE application_name = 'bulkhead-api'"
        ) == [["t", "/CN=client"]]
        assert postgresql_finding(host) == "ok"

        before = set(Path("/run").glob("bulkhead-clients.*"))
        host.output("backup", scratch / "backup", "--key", backup_key(scratch))
        assert set(Path("/run").glob("bulkhead-clients.*")) <= before
    copies = host.runtime_dir.glob("services/*/database-sslkey")
    assert [each.parent.name for each in copies] == ["api"]


# Names


def test_api_follows_the_hosts_files_for_names(host, server, authority, outside, scratch):
    def reconnect():
        server.sql(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            "WHERE application_name = 'bulkhead-api'"
        )

    replace(host.etc / "hosts", f"{SERVERS} second.db.test\n")
    # The first has no address, and nothing listens at the second's first port.
    servers = f"first.db.test:{server.port},second.db.test:1,second.db.test"
    with secured(server, authority):
        host.up(url_of(server, f"?sslrootcert={authority.root_file}", servers))
        client, api = host.client(), host.daemon("api")

        replace(host.etc / "hosts", "")
        reconnect()
        client.request("GET", SANDBOXES).expect_error(503, "unavailable", "database")
        wait_until(lambda: "cannot resolve second.db.test" in host.log("api"), "it is logged")

        # As with systemd-resolved, it is a link to a file elsewhere.
        outside.resolver.names["first.db.test"] = SERVERS
        replace(scratch / "stub", f"nameserver {RESOLVER}\n")
        (host.etc / "resolv.conf").unlink()
        (host.etc / "resolv.conf").symlink_to(scratch / "stub")
        client.await_service()
        assert "first.db.test" in outside.resolver.asked

        replace(host.etc / "resolv.conf", f"nameserver {RESOLVER}\n")
        reconnect()
        client.await_service()
        assert host.daemon("api") == api
        assert "starter" in host.output("privileges")
