"""Builds a task's Dockerfile or image as a template."""

import hashlib
import re
import shutil
import tempfile
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from bulkhead import AsyncClient, errors
from bulkhead.adapters._settings import BuildAccess

_LINES_SHOWN = 20


class BuildError(RuntimeError):
    """Its message ends with the end of the build's log."""


@dataclass(frozen=True)
class Source:
    """The text of a Dockerfile, and the files that go with it."""

    text: str
    context: Path | None = None
    #: Where the Dockerfile's own list of ignored files is, if it has one.
    ignore_file: Path | None = None

    @staticmethod
    def of_dockerfile(path: Path, context: Path | None = None) -> "Source":
        path = path.absolute()
        top = context.absolute() if context else path.parent
        return Source(path.read_text("utf-8-sig"), top, Path(f"{path}.dockerignore"))

    @staticmethod
    def of_image(image: str) -> "Source":
        if not re.fullmatch(r"\w[\w./:@-]*", image, re.ASCII):
            raise ValueError(f"{image!r} is not the name of an image")
        return Source(f"FROM {image}\n")

    def without_command(self) -> "Source":
        """The frameworks replace CMD, and keep ENTRYPOINT. The API's `start` would replace both."""
        return replace(self, text=f'{self.text}\nCMD ["/bin/sh", "-c", ":"]\n')


def name(framework: str, *identity: object) -> str:
    return f"{framework}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}"


async def exists(template: str) -> bool:
    async with AsyncClient() as client:
        try:
            versions = await client.templates.versions(template)
        except errors.TemplateNotFound:
            return False
    return any("default" in each["tags"] for each in versions)


async def build(template: str, source: Source, access: BuildAccess, disk_mib: int | None) -> None:
    """Steps that have not changed come from the cache. A cancellation cancels the build."""
    log: deque[str] = deque(maxlen=_LINES_SHOWN)
    with tempfile.TemporaryDirectory() as directory:
        dockerfile = Path(directory, "Dockerfile")
        dockerfile.write_text(source.text, "utf-8")
        if source.ignore_file and source.ignore_file.exists():
            shutil.copyfile(source.ignore_file, f"{dockerfile}.dockerignore")
        try:
            async with AsyncClient() as client:
                await client.templates.build(
                    template,
                    dockerfile=dockerfile,
                    directory=source.context,
                    disk_mib=disk_mib,
                    policy=access.build_policy(),
                    secrets=access.build_secrets,
                    registry_secrets=access.registry_secrets,
                    on_log=log.append,
                )
        except errors.BuildFailed as error:
            raise BuildError("\n".join([str(error), *map(str.rstrip, log)])) from error
