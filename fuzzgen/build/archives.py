"""Makes private copies of the untrusted folders and archives that a user names."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fuzzgen.build import cache, trees
from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker

ARCHIVES = (".tar.gz", ".tgz", ".tar", ".tar.xz", ".tar.bz2", ".tar.zst", ".zip")
UNZIP = """
import os, sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as archive:
    for member in archive.infolist():
        path = archive.extract(member)
        if member.external_attr >> 16 & 0o100:  # zipfile restores no modes
            os.chmod(path, 0o755)
"""


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVES)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder, and removes it whatever permissions and nesting a program has left in it."""
    folder = Path(tempfile.mkdtemp(prefix="fuzzgen-")).resolve()
    try:
        yield folder
    finally:
        cache.remove(folder)


def unpack(source: Path, target: Path, sandbox: Sandbox) -> None:
    """Copies a folder or extracts an archive to the new folder `target`.

    Extraction runs in the sandbox, where it can write nowhere else.
    """
    if source.is_dir():
        trees.copy(source, trees.walk(source), target)
        return
    target.mkdir()
    with scratch_folder() as scratch:
        archive = Mount(Path(shutil.copyfile(source, scratch / "archive")), "/archive")
        archive.source.chmod(0o644)
        folder = Mount(target, "/unpacked", writable=True)
        path = sandbox.locate(archive)
        is_zip = source.suffix.lower() == ".zip"
        argv = [sandbox.python, "-Ic", UNZIP, path] if is_zip else ["tar", "--no-same-owner", "-xf", path]
        with Worker(sandbox, SandboxSpec((archive, folder), limits=BUILD_LIMITS)) as worker:
            result = worker.run(Command(argv, sandbox.locate(folder)))
    if result.status != 0:
        raise InputError(f"cannot unpack {source}: {printable(result.stderr[-400:].strip(), keep=chr(10))}")
