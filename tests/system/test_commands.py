"""Commands: their arguments, their output as server-sent events, and how they end."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.waiting import PATIENCE, wait_until

MIB = 1 << 20


def printf(data):
    return "printf '" + "".join(f"\\{byte:03o}" for byte in data) + "'"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"no newline",
        b"\r\n\r\r\n\n\nevent: exit\ndata: {}\n\n: comment\n",
        '\ufeffé€😀\u2028"\\'.encode(),
        b"a\0b",
        b"\xe2\x82",
        b"\xed\xa0\x80",
        bytes(range(256)),
    ],
    ids=["empty", "unfinished", "framing", "unicode", "nul", "cut", "surrogate", "every-byte"],
)
def test_output_is_byte_exact_and_keeps_its_stream(guest, data):
    result = guest.run("sh", "-c", f"{printf(data)}; {printf(data[::-1])} >&2")
    assert (result.stdout, result.stderr) == (data, data[::-1])


def test_large_output_on_both_streams_is_byte_exact(guest):
    """Three-byte characters do not divide any buffer, so reads end in the middle of them."""
    program = f"""import random, sys
source = random.Random(1)
for _ in range(8):
    sys.stdout.buffer.write(source.randbytes({MIB}))
    sys.stderr.buffer.write("€".encode() * 100000)"""
    source = random.Random(1)
    expected = b"".join(source.randbytes(MIB) for _ in range(8)), "€".encode() * 800000

    result = guest.run("python3", "-c", program)
    for received, sent in zip((result.stdout, result.stderr), expected, strict=True):
        assert len(received) == len(sent)
        assert hashlib.sha256(received).digest() == hashlib.sha256(sent).digest()


def test_output_arrives_as_it_is_written(guest):
    """The command cannot go on until the test has seen what it wrote last."""
    guest.sh("mkfifo /run/first /run/second")
    script = "printf one; read _ < /run/first; printf two >&2; read _ < /run/second; printf three"

    with guest.start("sh", "-c", script) as command:
        assert command.next_event() == ("stdout", b"one")
        guest.sh("echo > /run/first")
        assert command.next_event() == ("stderr", b"two")
        guest.sh("echo > /run/second")
        assert command.finish().stdout == b"three"


def test_a_client_that_does_not_read_holds_the_command_back(guest):
    limit = 128 * MIB
    program = f"""import os, select
os.set_blocking(1, False)
written = 0
while written < {limit} and select.select([], [1], [], {PATIENCE})[1]:
    written += os.write(1, b"x" * 65536)
open("/run/written", "w").write(str(written))"""

    with guest.start("python3", "-c", program) as command:
        written = int(wait_until(lambda: guest.run("cat", "/run/written").stdout, "it stalls"))
        assert 0 < written < limit / 2
        output = command.finish().stdout
    assert (len(output), output.count(b"x")) == (written, written)


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("true", {"exit_code": 0}),
        ("exit 1", {"exit_code": 1}),
        ("exit 137", {"exit_code": 137}),
        ("exit 255", {"exit_code": 255}),
        ("kill -TERM $$", {"exit_code": 143, "signal": 15}),
        ("kill -KILL $$", {"exit_code": 137, "signal": 9}),
        ("kill -PIPE $$", {"exit_code": 141, "signal": 13}),
    ],
)
def test_the_ending_is_reported(guest, script, ending):
    assert guest.run("sh", "-c", script).exit == ending | {
        "cause": "signal" if "signal" in ending else "exit"
    }


def test_a_timeout_ends_the_command_and_its_children(guest):
    script = "trap '' TERM; sleep 100000 & echo $!; wait"
    result = guest.run("sh", "-c", script, timeout_ms=int(2000 * PATIENCE))

    assert result.exit == {"exit_code": 137, "signal": 9, "cause": "timeout"}
    wait_until(lambda: not guest.is_alive(int(result.stdout)), "the child has ended")
    assert guest.run("true", timeout_ms=3600000).exit["cause"] == "exit"


def test_arguments_meet_no_shell(guest):
    arguments = ["", "a b", "$HOME", "*", "'\"\\", "line\nbreak", "é😀", "--", "x" * 100000]
    result = guest.run("printf", "%s\\0", *arguments)
    assert result.stdout.decode().split("\0")[:-1] == arguments


def test_both_streams_are_complete_each_time(guest):
    expected = "".join(f"{number}\n" for number in range(1, 200001)).encode()

    for _ in range(10):
        result = guest.run("sh", "-c", "seq 200000; seq 200000 >&2")
        assert (result.stdout == expected, result.stderr == expected) == (True, True)


def test_a_character_in_two_writes_is_one_character(guest):
    assert guest.output(shell=r"printf '\xe2\x82'; sleep 0.3; printf '\xac'") == "€"


def test_what_is_left_in_the_background_holds_nothing_up_and_lives_on(guest):
    """It cannot go on until the command has ended, and then it writes to the command's pipe."""
    guest.sh("mkfifo /run/gate")

    assert guest.output(shell="(read _ </run/gate; echo x; touch /tmp/alive) & echo hi") == "hi"

    guest.sh("echo >/run/gate")
    wait_until(lambda: guest.succeeds("test -e /tmp/alive"), "the file appears")


def test_input_is_empty(guest):
    assert guest.output(shell="cat; echo done") == "done"


def test_a_timeout_keeps_the_output(guest):
    result = guest.run(
        "sh", "-c", "echo a; echo b >&2; sleep 100000", timeout_ms=int(1000 * PATIENCE)
    )

    assert (result.stdout, result.stderr, result.exit["cause"]) == (b"a\n", b"b\n", "timeout")


def test_running_out_of_memory_is_named_and_survived(api):
    sandbox = api.create()

    assert sandbox.run("tail", "/dev/zero").exit["cause"] == "out_of_memory"
    assert sandbox.output("echo", "ok") == "ok"


def test_a_commands_variables_override_its_sandboxs(api):
    sandbox = api.create(env={"KEPT": "a=b c", "REPLACED": "old", "EMPTY": ""})
    script = 'echo "$KEPT|$REPLACED|${EMPTY-unset}|${ADDED-unset}"'

    assert sandbox.sh(script, env={"REPLACED": "new", "ADDED": "é"}) == "a=b c|new||é"
    assert sandbox.sh(script) == "a=b c|old||unset"
    assert api.create().sh(script) == "||unset|unset"


def test_the_directory_can_be_chosen(guest):
    assert guest.output("pwd") == "/root"
    assert guest.output("pwd", cwd="/usr/share") == "/usr/share"
    assert guest.output("./true", cwd="/usr/bin") == ""


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({"argv": ["no-such-program"]}, "command_not_found", "no-such-program"),
        ({"argv": ["/etc/passwd"]}, "command_not_executable", "/etc/passwd"),
        ({"argv": ["true"], "user": "nobody-else"}, "user_not_found", "nobody-else"),
        ({"argv": ["true"], "cwd": "/no/such/place"}, "directory_not_found", "/no/such/place"),
    ],
)
def test_a_command_that_cannot_start_is_an_error(guest, body, code, cause):
    guest.client.request("POST", guest.commands, body).expect_error(422, code, cause)


def test_concurrent_commands_keep_their_own_output(guest):
    def count(first):
        return guest.output("seq", str(first), str(first + 2000)).split()

    with ThreadPoolExecutor(10) as pool:
        for first, lines in enumerate(pool.map(count, range(10))):
            assert lines == [str(number) for number in range(first, first + 2001)]


def test_deleting_the_sandbox_ends_its_streams(sandbox):
    with sandbox.start("sleep", "100000") as command:
        sandbox.delete()
        assert command.next_event()[0] == "error"


def run_to_end(sandbox, headers=(), **fields):
    sent = sandbox.client.headers | dict(headers)
    return sandbox.client.request("POST", f"{sandbox.path}/run", fields, headers=sent)


def test_one_answer_has_the_output_and_the_status(guest):
    done = run_to_end(guest, shell="echo $A; id -un >&2; exit 3", env={"A": "é"}, user="user")
    pid = done.expect(200).pop("pid")
    assert done.json == {
        "exit_code": 3,
        "cause": "exit",
        "omitted_bytes": 0,
        "stdout": "é\n",
        "stderr": "user\n",
    }
    assert guest.command("GET", pid).expect(200)["exit"]["exit_code"] == 3
    assert run_to_end(guest, argv=["sleep", "99"], timeout_ms=100).json["cause"] == "timeout"
    run_to_end(guest, argv=["absent"]).expect_error(422, "command_not_found")
    run_to_end(guest).expect_error(400, "invalid_argument")


def test_one_answer_says_what_it_leaves_out(guest):
    done = run_to_end(guest, shell="head -c 3000000 /dev/zero | tr '\\0' a; echo b >&2").json
    assert (done["stdout"], done["stderr"]) == ("a" * 2**20, "b\n")
    assert done["omitted_bytes"] == 3000000 - 2**20
    with guest.attach(done["pid"]) as again:
        assert len(again.finish().stdout) == 3000000


def test_one_answer_may_be_asked_for_again(guest):
    once = {"Idempotency-Key": "once"}
    first, second = (run_to_end(guest, once, shell="echo >>/tmp/ran; wc -l /tmp/ran") for _ in "12")
    assert (first.expect(200)["stdout"], second.json) == ("1 /tmp/ran\n", first.json)
