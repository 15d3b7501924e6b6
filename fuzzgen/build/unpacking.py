"""Private copies of the folders and archives that a user names, which may have come from anyone."""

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
    """It goes afterwards, whatever modes and depth a program has left in it."""
    folder = Path(tempfile.mkdtemp(prefix="fuzzgen-")).resolve()
    try:
        yield folder
    finally:
        cache.remove(folder)


def unpack(given: Path, target: Path, sandbox: Sandbox) -> None:
    """Makes the folder `target`. An archive is opened in the sandbox, where it can write nowhere else."""
    if given.is_dir():
        trees.copy(given, trees.walk(given), target)
        return
    target.mkdir()
    with scratch_folder() as scratch:
        archive = Mount(Path(shutil.copyfile(given, scratch / "archive")), "/archive")
        archive.source.chmod(0o644)
        folder, path = Mount(target, "/unpacked", writable=True), sandbox.locate(archive)
        is_zip = given.suffix.lower() == ".zip"
        argv = [sandbox.python, "-Ic", UNZIP, path] if is_zip else ["tar", "--no-same-owner", "-xf", path]
        with Worker(sandbox, SandboxSpec((archive, folder), limits=BUILD_LIMITS)) as worker:
            finished = worker.run(Command(argv, sandbox.locate(folder)))
    if finished.status != 0:
        raise InputError(f"cannot unpack {given}: {printable(finished.stderr[-400:].strip(), keep=chr(10))}")
