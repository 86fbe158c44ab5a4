"""Runs a command in a new sandbox, and moves a file in and out."""

from bulkhead import Sandbox

with Sandbox.create() as box:
    box.files.write("/tmp/words", "pear\napple\n")
    box.run("sort /tmp/words >/tmp/sorted", check=True)
    print(box.files.read_text("/tmp/sorted"), end="")
