"""Someone at another machine, with a key, a home and git repositories."""

import os
import subprocess

from rig.stack import parse_exports
from rig.waiting import LONG


class Developer:
    """Reaches the client's project over TLS."""

    def __init__(self, stack, client, home):
        self.stack, self.client, self.home = stack, client, home
        exports = parse_exports(stack.output("key", "create", "developer", "--exports"))
        self.variables = exports | {
            "BULKHEAD_URL": stack.url.replace("http://127.0.0.1", "https://localhost"),
            "BULKHEAD_API_KEY": client.key,
            "BULKHEAD_STATE_DIR": "",
            "HOME": str(home),
            "XDG_CONFIG_HOME": "",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.directory = home
        (home / ".gitconfig").write_text(
            "[user]\nname = Dev Eloper\nemail = dev@ok.test\n"
            '[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n'
        )

    def cli(self, *arguments, **options):
        return self.stack.cli(
            *arguments, **{"env": self.variables, "cwd": self.directory} | options
        )

    def output(self, *arguments, **options):
        result = self.cli(*arguments, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode().strip()

    def fails(self, *arguments, **options):
        result = self.cli(*arguments, **options)
        assert result.returncode != 0, result.stdout
        return result.stderr.decode()

    def work(self, name, script, *options):
        return self.output("work", name, *options, "--", "sh", "-ec", script)

    def run(self, *argv, **options):
        return subprocess.run(
            argv,
            capture_output=True,
            timeout=LONG,
            check=False,
            **{"env": os.environ | self.variables, "cwd": self.directory, "input": b""} | options,
        )

    def sh(self, script, **options):
        result = self.run("sh", "-ec", script, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode().strip()

    def write(self, files):
        for name, text in files.items():
            (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def commit(self, files, message="change"):
        self.write(files)
        self.sh(f"git add --all; git commit --quiet --allow-empty --message {message}")

    def begin(self, name, files):
        """Makes a repository with one commit, and goes there."""
        self.directory = self.home / name
        self.directory.mkdir()
        self.sh("git init --quiet")
        self.commit(files, "first")
