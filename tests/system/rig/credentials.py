"""Sets and tries secrets with the CLI, as a user does, in a client's project."""


class Secrets:
    def __init__(self, stack, client):
        self._stack, self._env = stack, stack.exports() | {"BULKHEAD_API_KEY": client.key}

    def cli(self, *arguments, value=""):
        return self._stack.cli("secret", *arguments, input=value.encode(), env=self._env)

    def set(self, name, value, **options):
        """An option with a list is repeated."""
        words = [
            f"--{key.replace('_', '-').rstrip('-')}" + ("" if each is True else f"={each}")
            for key, given in options.items()
            for each in (given if isinstance(given, list) else [given])
        ]
        result = self.cli("set", name, *words, value=value)
        assert result.returncode == 0, result.stderr

    def works(self, name, *options):
        result = self.cli("test", name, *options)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def fails(self, name, *options):
        result = self.cli("test", name, *options)
        assert result.returncode == 1, result
        return result.stderr.decode()
