#!/usr/bin/python3
"""Usage: bundle.py PACKAGES OUTPUT DEPFILE

Bundles the console, and writes its files as the C table that api's console_files.h declares.
PACKAGES is where `scripts/console install` has put the locked packages. This needs no network.
"""

import gzip
import hashlib
import json
import shutil
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
LOCK, PAGE, ICON = HERE / "package-lock.json", HERE / "index.html", HERE / "icon.svg"
TOP = HERE.parent
SOURCES = (
    "console/tsconfig.json",
    "console/src/**/*",
    "sdk/typescript/package.json",
    "sdk/typescript/src/*",
)
ROOT = "/console/"
TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
}


def copy_sources(modules: Path, work: Path) -> list[Path]:
    """esbuild takes a package from the nearest node_modules, so the locked ones must be nearest."""
    sources = [each for pattern in SOURCES for each in TOP.glob(pattern) if each.is_file()]
    for each in sources:
        copy = work / each.relative_to(TOP)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(each, copy)
    (work / "node_modules").symlink_to(modules)
    return sources


def run_esbuild(modules: Path, work: Path) -> Any:
    """Returns its account of the outputs, whose paths are relative to `work`."""
    (esbuild,) = modules.glob("@esbuild/*/bin/esbuild")
    options = [
        *("--bundle", "--splitting", "--minify", "--format=esm", "--target=es2022"),
        *("--log-level=warning", "--legal-comments=none", "--metafile=meta.json"),
        *("--outdir=assets", "--entry-names=[name]-[hash]", "--tsconfig=console/tsconfig.json"),
    ]
    subprocess.run([esbuild, *options, "console/src/main.tsx"], cwd=work, check=True)
    account = json.loads((work / "meta.json").read_bytes())
    for path in ((work / name).resolve() for name in account["inputs"]):
        if not path.is_relative_to(work) and not path.is_relative_to(modules):
            sys.exit(f"the console imports {path}, which is not among its locked packages")
    return account["outputs"]


def licenses(modules: Path) -> bytes:
    locked = json.loads(LOCK.read_bytes())["packages"]
    names = [
        path.removeprefix("node_modules/") for path in locked if path and "dev" not in locked[path]
    ]
    texts = ((name, next((modules / name).glob("LICENSE*")).read_text()) for name in names)
    return "\n\n".join(f"== {name} ==\n\n{text.strip()}" for name, text in texts).encode()


def name_for(stem: str, content: bytes, suffix: str) -> str:
    return f"assets/{stem}-{hashlib.sha256(content).hexdigest()[:8]}{suffix}"


def gather(modules: Path, work: Path, outputs: dict[str, Any]) -> dict[str, bytes]:
    """The page, and then the compressed assets."""
    script = next(name for name, each in outputs.items() if "cssBundle" in each)
    shared = [each["path"] for each in outputs[script]["imports"] if "dynamic" not in each["kind"]]
    assets = {name: (work / name).read_bytes() for name in outputs}
    named = {"script": script, "style": outputs[script]["cssBundle"]}
    for stem, content, suffix in [
        ("icon", ICON.read_bytes(), ".svg"),
        ("licenses", licenses(modules), ".txt"),
    ]:
        named[stem] = name_for(stem, content, suffix)
        assets[named[stem]] = content
    page = string.Template(PAGE.read_text()).substitute(
        {key: ROOT + name for key, name in named.items()},
        preloads="".join(f'<link rel="modulepreload" href="{ROOT}{name}" />' for name in shared),
    )
    return {PAGE.name: page.encode()} | {
        name: gzip.compress(content, mtime=0) for name, content in sorted(assets.items())
    }


def table(files: dict[str, bytes]) -> str:
    rows = ""
    for name, content in files.items():
        data = "".join(f"\\{byte:03o}" for byte in content)
        rows += f'{{"{name}", "{TYPES[Path(name).suffix]}", "{data}", {len(content)}}},\n'
    return (
        '#include "services/api/front/console_files.h"\n'
        f"const ConsoleFile console_files[] = {{\n{rows}{{0}}}};\n"
    )


def main(packages: Path, output: Path, depfile: Path) -> None:
    installed, modules = packages / "installed.json", packages.resolve() / "node_modules"
    if not installed.exists() or installed.read_bytes() != LOCK.read_bytes():
        sys.exit(f"{packages} lacks the console's packages; run sudo scripts/install-deps")
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory).resolve()
        sources = [LOCK, PAGE, ICON, *copy_sources(modules, work)]
        output.write_text(table(gather(modules, work, run_esbuild(modules, work))))
    listed = " ".join(str(each).replace(" ", "\\ ") for each in sources)
    depfile.write_text(f"{output}: {listed}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
