"""Working in a sandbox with the CLI: input, terminals, processes and copies."""

import contextlib
import os
import signal
import subprocess
import termios

import pytest

from rig.terminal import Terminal
from rig.waiting import SHORT, eventually

# It polls, since curses sleeps through a resize that comes between its drawing and its reading.
FULL_SCREEN = b"""
import curses
def show_size(screen):
    screen.timeout(200)
    while screen.getch() != ord("q"):
        screen.clear()
        screen.addstr(str(screen.getmaxyx()))
curses.wrapper(show_size)
"""


def test_a_shell_feels_like_ssh(stack, own):
    own.write("/tmp/full_screen.py", FULL_SCREEN)
    with contextlib.closing(Terminal(stack, "shell", own.id)) as terminal:
        terminal.type(b"", until=b"# ")
        assert not termios.tcgetattr(terminal.slave)[3] & (termios.ICANON | termios.ISIG)
        terminal.type(b"echo $TERM $(stty size)\r", until=b"xterm 33 111")
        terminal.type(b"tail -f /tmp/full_screen.py\r", until=b"curses.wrapper")
        terminal.type(b"\x03", until=b"# ")
        terminal.type(b"echo status $?\r", until=b"status 130")
        terminal.type(b"python3 /tmp/full_screen.py\r", until=b"(33, 111)")
        terminal.resize(20, 60)
        terminal.type(b"", until=b"(20, 60)")
        terminal.type(b"q", until=b"# ")
        terminal.type(b"exit 9\r", until=b"logout")

        assert terminal.process.wait(SHORT) == 9
        assert termios.tcgetattr(terminal.slave) == terminal.modes


def test_the_escape_leaves_a_terminal_as_it_was(stack, own):
    script = "echo ready; exec sleep 100000"
    with contextlib.closing(Terminal(stack, "exec", "-it", own.id, "sh", "-c", script)) as terminal:
        terminal.type(b"", until=b"ready")
        terminal.type(b"\r~.", until=b"disconnected")

        assert terminal.process.wait(SHORT) == 125
        assert termios.tcgetattr(terminal.slave) == terminal.modes


def test_input_and_signals_are_passed_on(stack, own):
    data = bytes(range(256)) * 20000
    assert stack.cli("exec", "-i", own.id, "cat", input=data).stdout == data
    assert stack.output("shell", own.id, input=b"echo $((6*7))") == "42\n"

    script = "trap 'exit 8' TERM; echo ready; sleep 100000 & wait"
    with stack.spawn("exec", own.id, "sh", "-c", script) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(SHORT) == 8


def test_a_background_command_is_listed_safely_signalled_and_read(stack, own):
    pid = stack.output(
        "exec", "-d", own.id, "sh", "-c", "echo up; sleep 100000 #\x1b[2J\x9b"
    ).strip()
    eventually(lambda: own.command("GET", pid).json["output_bytes"], 3)

    for listing in (stack.output("ps", own.id), stack.output("ps", "--json", own.id)):
        assert ("[2J" in listing, "\x1b" in listing, "\x9b" in listing) == (True, False, False)
    stack.output("kill", "--signal", "TERM", own.id, pid)
    assert stack.cli("wait", own.id, pid).returncode == 143
    assert stack.cli("attach", own.id, pid).stdout == b"up\n"


CLEAN = 'A=1\nB=two words\nC="x\\ny"\nD=a#b\nE=\n'
AS_SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "commented": "# head\n\n export A = 1 # one\nB='two words'\nC=\"x\ny\"\n\t\nD=\"a#b\"\nE=''",
}


@pytest.mark.parametrize("style", AS_SAVED)
def test_an_env_file_reads_the_same_however_it_was_saved(stack, own, scratch, style):
    (scratch / "env").write_bytes(AS_SAVED[style].encode())
    show = 'printf "%s|" "$A" "$B" "$C" "$D" "${E-unset}"'

    output = stack.output("exec", "--env-file", scratch / "env", own.id, "sh", "-c", show)

    assert output == "1|two words|x\ny|a#b||"


@pytest.mark.parametrize("line", ["hunter2", 'A="hunter2', "=hunter2"])
def test_a_bad_env_file_is_named_by_line_and_not_quoted(stack, own, scratch, line):
    (scratch / "env").write_text(f"# comment\r\nOK=1\r\n{line}\r\n")

    result = stack.cli("exec", "--env-file", scratch / "env", own.id, "true")

    assert (result.returncode, b"hunter2" in result.stderr) == (125, False)
    assert f"{scratch}/env:3".encode() in result.stderr


def test_a_tree_is_copied_both_ways(stack, own, scratch):
    tree = scratch / "tree"
    (tree / "a b/empty").mkdir(parents=True)
    (tree / "a b" / os.fsdecode(b"\xff\n?&%20")).write_bytes(os.urandom(300000))
    (tree / "run").touch(0o755)
    (tree / "link").symlink_to("a b/nowhere")

    for _ in range(2):
        stack.output("cp", tree, f"{own.id}:/srv")
        stack.output("cp", f"{own.id}:/srv/tree/.", scratch / "back")

    subprocess.run(["diff", "-r", "--no-dereference", tree, scratch / "back"], check=True)
    assert (scratch / "back/run").stat().st_mode == (tree / "run").stat().st_mode
    stack.output("cp", "--user", "user", tree / "run", f"{own.id}:renamed")
    assert own.sh("stat -c %U /home/user/renamed") == "user"
    with contextlib.closing(
        Terminal(stack, "cp", f"{own.id}:/srv/tree", scratch / "new")
    ) as terminal:
        terminal.type(b"", until=b"2 files, 0.3 MiB\r\n")


def test_a_copy_says_what_it_left_out_without_control_characters(stack, own, scratch):
    own.sh("mkdir /odd; cd /odd; mkfifo \"$(printf 'a\\033[2J')\"; echo x >z")

    result = stack.cli("cp", f"{own.id}:/odd", scratch)

    assert (result.returncode, os.listdir(scratch / "odd")) == (1, ["z"])
    assert b"/odd/a?[2J is left out" in result.stderr
