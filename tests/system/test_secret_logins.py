"""Secrets with which credd logs in for the guest: to OpenSSH's sshd, and to PostgreSQL."""

import os
import signal
import subprocess

import pytest

from rig.egress import records
from rig.outside.programs import ssh_key
from rig.tenant import Tenant
from rig.waiting import wait_until

# A tenant has no guest, and so nothing has told its ssh of Bulkhead's key.
SSH = ["ssh", "-F", "none", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
SSH += ["-oLogLevel=error", "-oBatchMode=yes"]
IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@ok.test"]


def for_sshd(sshd, **more):
    options = {"kind": "ssh", "host": f"api.test:{sshd.port}", "user": "git"}
    return options | {"host_key": sshd.host_key} | more


def for_postgres(postgres, **more):
    options = {"kind": "postgres", "host": f"api.test:{postgres.port}", "user": "app"}
    return options | {"database": "shop"} | more


def ssh(tenant, *words, **options):
    return tenant.run([*SSH, "-p", str(tenant.port), *words], **{"input": ""} | options)


def psql(tenant, statement, settings="", **options):
    where = f"host=api.test port={tenant.port} {settings}"
    return tenant.run(["psql", "-XAtw", "-c", statement, where], **options)


# SSH


def test_a_guests_own_git_works_over_ssh_with_no_setup(api, keeper, sshd):
    keeper.set("deploy", sshd.key, **for_sshd(sshd))
    sandbox = api.create(secrets=["deploy"])
    sandbox.sh(
        f"git clone -q ssh://git@api.test:{sshd.port}{sshd.directory}/team/other.git; cd other; "
        f"git {' '.join(IDENTITY)} commit -qm 'from the guest' --allow-empty; "
        "git push -q origin HEAD:main"
    )
    assert sshd.git("-C", "team/other.git", "log", "-1", "--format=%s") == "from the guest\n"
    uses = [each for each in records(api, "secrets", sandbox) if each["event"] == "use"]
    assert [each["command"].split()[0] for each in uses] == ["git-upload-pack", "git-receive-pack"]


def test_git_reaches_one_repository_and_pushes_only_some_branches(
    stack, api, keeper, sshd, scratch
):
    def git(*arguments, cwd=scratch / "work"):
        env = {"GIT_SSH_COMMAND": " ".join([*SSH, "-p", str(sshd.port)])}
        return tenant.run(["git", *IDENTITY, *arguments], env=env, cwd=cwd)

    saved = "\ufeff" + sshd.rsa_key.replace("\n", "\r\n")
    keeper.set("deploy", saved, **for_sshd(sshd, repository="team/app", push="agent/*"))
    with Tenant(stack, api, {}, sshd.port, ["deploy"]) as tenant:
        cloned = git("clone", "git@api.test:team/app.git", "work", cwd=scratch)
        assert cloned.returncode == 0, cloned.stderr
        assert "egress denied" in git("fetch", "git@api.test:team/other.git").stderr
        (scratch / "work/noise").write_bytes(noise := os.urandom(20 << 20))
        git("add", "noise")
        git("commit", "--message=first")
        for ref, complaint in (
            ("HEAD:main", "HEAD -> main (egress denied: the secret does not allow this ref)"),
            ("HEAD:agent/a", "[new branch]"),
            (":agent/a", "(egress denied: the secret allows no deletes)"),
        ):
            assert complaint in git("push", "origin", ref).stderr
        assert sshd.git("-C", "team/app.git", "branch").split() == ["agent/a"]
        git("clone", "--branch=agent/a", "git@api.test:team/app.git", "again", cwd=scratch)
        assert (scratch / "again/noise").read_bytes() == noise


def test_only_the_commands_that_are_allowed_run_and_nothing_is_forwarded(
    stack, api, keeper, sshd, outside
):
    keeper.set("deploy", sshd.key, **for_sshd(sshd, command=["id -un", "tty"]))
    with Tenant(stack, api, {}, sshd.port, ["deploy"]) as tenant:
        assert ssh(tenant, "root@api.test", "id -un").stdout == "git\n"
        # At a terminal, a command may start a pager, and that a shell.
        assert ssh(tenant, "-tt", "api.test", "tty").stdout == "not a tty\n"
        for words in (
            ["api.test", "touch made"],
            ["api.test", "id -un; touch made"],
            ["api.test", "git-upload-pack 'team/app.git'; touch made"],
            ["api.test", "git-upload-pack 'a'$(touch made)''"],
            ["-s", "api.test", "sftp"],
            ["api.test"],
        ):
            result = ssh(tenant, *words, input="touch made\n")
            assert (result.returncode, "egress denied" in result.stderr) == (255, True), result
        assert not (sshd.directory / "made").exists()

        # The control: the server itself runs them.
        keeper.set("deploy", sshd.key, **for_sshd(sshd, command="*", widen=True))
        result = ssh(
            tenant, "api.test", "cat; echo oh >&2; touch made; exit 7", input="x" * 3000000
        )
        assert (len(result.stdout), result.stderr, result.returncode) == (3000000, "oh\n", 7)
        (sshd.directory / "made").unlink()
        assert "/dev/pts/" in ssh(tenant, "-tt", "api.test", "tty").stdout

        assert ssh(tenant, "-W", "203.0.113.10:80", "api.test").returncode == 255
        forwarding = ["-oExitOnForwardFailure=yes", "-R", "7099:127.0.0.1:1"]
        assert ssh(tenant, *forwarding, "api.test", "true").returncode == 255
        assert outside.ok.connections == 0


def test_a_changed_host_key_or_a_wrong_key_is_named(stack, api, keeper, sshd, scratch):
    key, public = ssh_key(scratch / "other")
    keeper.set("deploy", sshd.key, **for_sshd(sshd, host_key=public))
    assert "its host key is not the pinned one" in keeper.fails("deploy")
    with Tenant(stack, api, {}, sshd.port, ["deploy"]) as tenant:
        result = ssh(tenant, "api.test", "git-upload-pack 'team/app.git'")
        assert "its host key is not the pinned one" in result.stderr

    listing = subprocess.check_output(["ssh-keygen", "-lf-"], input=sshd.host_key, text=True)
    pinned = for_sshd(sshd, host_key=listing.split()[1])
    keeper.set("deploy", key, **pinned)
    assert "does not take the secret's key for the user git" in keeper.fails("deploy")
    keeper.set("deploy", sshd.key, **pinned)
    assert "logged in to api.test" in keeper.works("deploy")


# PostgreSQL


@pytest.mark.parametrize("mode", ["disable", "require", "verify-full"])
def test_psql_works_without_a_password(stack, api, keeper, postgres, scratch, mode):
    keeper.set("db", postgres.password, **for_postgres(postgres))
    with Tenant(stack, api, {}, postgres.port, ["db"]) as tenant:
        (scratch / "root").write_text(tenant.root)
        settings = f"sslmode={mode} sslrootcert={scratch}/root user=admin"
        who = "SELECT user, current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        result = psql(tenant, who, settings)
        assert result.stdout == "app|shop|t\n", result.stderr

        rows = "".join(f"{number}\n" for number in range(500000))
        copying = "CREATE TEMP TABLE t (n int); COPY t FROM STDIN; COPY t TO STDOUT"
        assert rows in psql(tenant, copying, settings, input=rows).stdout
        for more, cause in (
            ("dbname=postgres", "only for the database shop"),
            ("replication=1", "replication"),
        ):
            assert cause in psql(tenant, "SELECT 1", f"{settings} {more}").stderr
    assert {each.get("database") for each in records(api, "secrets")} == {None, "shop"}


def sleeper(tenant, postgres):
    """Starts a psql that waits in the server."""
    where = f"host={tenant.resolve('api.test')} port={tenant.port}"
    command = ["psql", "-Xw", "-c", "SELECT pg_sleep(600)", where]
    asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    before = postgres.sql(asleep)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: postgres.sql(asleep) != before, "the query runs")
    return process


def test_a_query_can_be_cancelled_and_ends_with_its_secret(stack, api, keeper, postgres):
    keeper.set("db", postgres.password, **for_postgres(postgres))
    with Tenant(stack, api, {}, postgres.port, ["db"]) as tenant:
        with sleeper(tenant, postgres) as process:
            process.send_signal(signal.SIGINT)
            assert "canceling statement" in process.communicate()[1]
        with sleeper(tenant, postgres) as process:
            assert keeper.cli("rm", "db").returncode == 0
            assert "connection to server was lost" in process.communicate()[1]
        assert psql(tenant, "SELECT 1").returncode == 2


def test_a_login_that_fails_says_why(stack, api, keeper, postgres):
    for password, options, cause in (
        ("a wrong password", {}, "password authentication failed"),
        (postgres.password, {"user": "plain"}, "another method than SCRAM-SHA-256"),
        (postgres.password, {"database": "other"}, '"other" does not exist'),
    ):
        keeper.set("db", password, **for_postgres(postgres, widen=True, **options))
        assert cause in keeper.fails("db")
        with Tenant(stack, api, {}, postgres.port, ["db"]) as tenant:
            assert cause in psql(tenant, "SELECT 1").stderr
    keeper.set("db", postgres.password, **for_postgres(postgres, widen=True))
    assert "logged in" in keeper.works("db")


def test_a_server_that_is_not_verified_gets_no_login(keeper, outside):
    received = []

    def serve(connection):
        connection.recv(8)
        connection.sendall(offer)
        with outside.authority.accept(connection) if offer == b"S" else connection as stream:
            received.append(stream.recv(100))

    with outside.server(serve) as port:
        # The last is the control.
        for host, offer, cause in (  # noqa: B007
            ("api.test", b"N", "does not offer TLS"),
            ("misnamed.test", b"S", "certificate"),
            ("untrusted.test", b"S", "certificate"),
            ("api.test", b"S", "no whole answer"),
        ):
            assert not any(received)
            keeper.set(
                "db", "password", kind="postgres", host=f"{host}:{port}", user="app", widen=True
            )
            assert cause in keeper.fails("db")
    assert b"app" in received[-1]
