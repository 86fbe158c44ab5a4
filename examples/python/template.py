"""Usage: template.py [IMAGE]

Builds a template from a Dockerfile, and runs a command in a sandbox of it.
"""

import sys
import tempfile
from pathlib import Path

from bulkhead import Client

image = sys.argv[1] if sys.argv[1:] else "debian:12-slim"

with Client() as client, tempfile.TemporaryDirectory() as directory:
    Path(directory, "Dockerfile").write_text(f"FROM {image}\nCOPY greeting /\n")
    Path(directory, "greeting").write_text("hello from a template\n")
    client.templates.build("greeter", directory=directory, on_log=print)

    with client.sandboxes.create(template="greeter") as box:
        print(box.run(["cat", "/greeting"], check=True).stdout, end="")
    client.templates.delete("greeter")
