"""OpenSSH, scp, sftp and rsync, through the API."""

import contextlib
import os
import socket
import subprocess

import pytest

from rig.developer import Developer
from rig.egress import records
from rig.terminal import Terminal
from rig.waiting import wait_until

ECHO = """
import socket
server = socket.create_server(("127.0.0.1", 7000))
print("ready")
while peer := server.accept()[0]:
    with peer, peer.makefile("rb") as stream:
        peer.sendall(stream.read().upper())
"""


@pytest.fixture(scope="module")
def box(guest):
    guest.update(name="box")
    assert not guest.succeeds("command -v sshd || ls /usr/lib/openssh/sftp-server")
    return guest


@pytest.fixture
def user(stack, box, scratch):
    user = Developer(stack, box.client, scratch)
    user.write({"config": user.output("ssh-config")})
    return user


def test_a_command_has_its_streams_status_user_and_record(user, box):
    data = os.urandom(3 << 20)
    result = user.cli("ssh", "box", "--", "cat; echo $USER >&2; exit 7", input=data)
    assert (result.stdout == data, result.stderr, result.returncode) == (True, b"root\n", 7)

    assert (
        user.sh("ssh -F config -o SetEnv=A=1 user@box.bulkhead 'echo $A $HOME'") == "1 /home/user"
    )
    assert "echo $A $HOME" in str(records(box.client, "actions", box))
    assert "did you mean box?" in user.fails("ssh", "bx")
    user.variables["BULKHEAD_API_KEY"] = "wrong"
    assert user.run("ssh", "-F", "config", "box.bulkhead", "true").returncode == 255


def test_a_session_sees_the_sandboxs_variables(user, box):
    (fork,) = box.fork(env={"OWN": "value"})
    try:
        assert user.output("ssh", fork.id[:6], "echo $OWN") == "value"
    finally:
        fork.delete()


def test_a_shell_has_a_terminal_that_follows_the_window(stack, user):
    with contextlib.closing(Terminal(stack, "ssh", "box", env=user.variables)) as terminal:
        terminal.type(b"", until=b"# ")
        terminal.type(b"stty size; echo $TERM\n", until=b"33 111\r\nxterm")
        terminal.resize(20, 70)
        terminal.type(b"until stty size | grep 70; do sleep 0.1; done\n", until=b"20 70")
        terminal.type(b"exit 3\n", until=b"logout")
        assert terminal.process.wait() == 3


def test_scp_sftp_and_rsync_copy_a_tree(user, box):
    user.sh(
        "mkdir -p tree/sub; head -c 700000 /dev/urandom >'tree/sub/a b'; touch -d @9999 tree/old"
    )

    user.sh(
        "scp -F config -rp tree box.bulkhead:copied; scp -F config -rp box.bulkhead:copied back"
    )
    user.sh("rsync -a -e 'ssh -F config' box.bulkhead:copied/ synced; diff -r tree synced")

    assert user.sh("diff -r tree back; stat -c %Y back/old") == "9999"
    batch = "cd copied\nrename old new\nchmod 600 new\nln -s new link\nmkdir d\nrmdir d\nls -l\n"
    listing = user.sh("sftp -F config -b - box.bulkhead", input=batch.encode())
    assert ("-rw------- " in listing, box.sh("readlink copied/link")) == (True, "new")
    refused = user.run("scp", "-F", "config", "tree/old", "user@box.bulkhead:/etc/x")
    assert b"Permission denied" in refused.stderr


def test_the_sandboxs_ports_are_forwarded_and_nothing_else_is(user, box):
    def ask(text):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(user.home / "port"))
            connection.sendall(text)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    box.serve(ECHO)
    ssh = ["ssh", "-F", str(user.home / "config"), "box.bulkhead"]
    forward = [*ssh, "-N", "-L", f"{user.home}/port:localhost:7000"]
    with subprocess.Popen(forward, env=os.environ | user.variables) as process:
        try:
            assert wait_until(lambda: ask(b"first"), "it forwards") == b"FIRST"
            assert ask(b"x" * 3000000) == b"X" * 3000000
        finally:
            process.terminate()

    assert user.run(*ssh, "-W", "localhost:7000", input=b"a").stdout == b"A"
    assert user.run(*ssh, "-W", "ok.test:7000").returncode == 255
    backwards = user.run(*ssh, "-o", "ExitOnForwardFailure=yes", "-R", "9000:localhost:9", "true")
    assert backwards.returncode == 255
