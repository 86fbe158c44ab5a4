"""Uses a client that openapi-python-client has generated. The test also checks its types."""

import io
import os

from bulkhead_client import AuthenticatedClient, models
from bulkhead_client.api.commands import run_to_end
from bulkhead_client.api.files import write_file
from bulkhead_client.api.sandboxes import create_sandbox, delete_sandbox, list_sandboxes
from bulkhead_client.types import File

client = AuthenticatedClient(os.environ["BULKHEAD_URL"], token=os.environ["BULKHEAD_API_KEY"])


def with_label(label: str) -> list[str]:
    page = list_sandboxes.sync(client=client, label=[label])
    assert page and not isinstance(page, models.Error), page
    return [each.id for each in page.sandboxes]


labels = models.Labels.from_dict({"made-by": "generated"})
box = create_sandbox.sync(client=client, body=models.NewSandbox(labels=labels))
assert isinstance(box, models.Sandbox), box

written = write_file.sync(box.id, client=client, path="/tmp/a", body=File(io.BytesIO(b"hello")))
assert isinstance(written, models.Entry), written
done = run_to_end.sync(box.id, client=client, body=models.Run(argv=["cat", "/tmp/a"]))
assert isinstance(done, models.Result), done
assert (done.exit_code, done.stdout) == (0, "hello")
assert (with_label("made-by=generated"), with_label("made-by=other")) == ([box.id], [])
delete_sandbox.sync(box.id, client=client)
