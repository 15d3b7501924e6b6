"""Reads and writes folders and reproducible archives."""

import gzip
import io
import os
import stat
import tarfile
from pathlib import Path

from fuzzgen.build import trees
from fuzzgen.harness import FIXTURE_TIME, FOLDER, Entry, Files, with_parents


def read_folder(root: Path, prefix: bytes = b"") -> dict[bytes, Entry]:
    """Returns a folder's entries by name, with `prefix` in front of each name."""
    files = {}
    for name, mode in trees.walk(root):
        if stat.S_ISLNK(mode):
            files[prefix + os.fsencode(name)] = Entry("symlink", os.fsencode(os.readlink(root / name)))
        elif stat.S_ISDIR(mode):
            files[prefix + os.fsencode(name)] = FOLDER
        elif stat.S_ISREG(mode):
            files[prefix + os.fsencode(name)] = Entry("file", (root / name).read_bytes(), trees.normalized_mode(mode))
    return files


def write_folder(files: Files, root: Path) -> None:
    root.mkdir()
    for name, entry in sorted(with_parents(files).items()):
        path = root / os.fsdecode(name)
        if entry.kind == "symlink":
            path.symlink_to(os.fsdecode(entry.data))
            continue
        if entry.kind == "folder":
            path.mkdir()
        else:
            path.write_bytes(entry.data)
        path.chmod(entry.mode)


def tar_gz(files: Files) -> bytes:
    """Returns a reproducible archive of the files.

    All have the same mtime, so that make regenerates none. Compiled files get an earlier one, so that they are rebuilt.
    """
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, entry in sorted(with_parents(files).items()):
            member = tarfile.TarInfo(os.fsdecode(name))
            stale = entry.data.startswith(trees.COMPILED) or member.name.endswith(trees.LIBTOOL_OUTPUT)
            member.mode = entry.mode
            member.mtime = FIXTURE_TIME - trees.DAY if stale else FIXTURE_TIME
            if entry.kind == "file":
                member.size = len(entry.data)
            elif entry.kind == "folder":
                member.type = tarfile.DIRTYPE
            else:
                member.type = tarfile.SYMTYPE
                member.linkname = os.fsdecode(entry.data)
            archive.addfile(member, io.BytesIO(entry.data))
    return packed.getvalue()
