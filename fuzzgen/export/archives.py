"""Folders and archives whose bytes depend on nothing but their files."""

import gzip
import io
import os
import stat
import tarfile
from pathlib import Path

from fuzzgen.build import trees
from fuzzgen.harness import FIXTURE_TIME, FOLDER, Entry, Files, with_parents


def read_folder(root: Path, below: bytes = b"") -> dict[bytes, Entry]:
    """`below` goes in front of each name."""
    files = {}
    for name, mode in trees.walk(root):
        if stat.S_ISLNK(mode):
            files[below + os.fsencode(name)] = Entry("symlink", os.fsencode(os.readlink(root / name)))
        elif stat.S_ISDIR(mode):
            files[below + os.fsencode(name)] = FOLDER
        elif stat.S_ISREG(mode):
            files[below + os.fsencode(name)] = Entry("file", (root / name).read_bytes(), trees.plain(mode))
    return files


def write_folder(files: Files, root: Path) -> None:
    root.mkdir()
    for name, entry in sorted(with_parents(files).items()):
        path = root / os.fsdecode(name)
        if entry.kind == "symlink":
            path.symlink_to(os.fsdecode(entry.data))
            continue
        path.mkdir() if entry.kind == "folder" else path.write_bytes(entry.data)
        path.chmod(entry.mode)


def tar_gz(files: Files) -> bytes:
    """All files have one time, so that make regenerates none, but compiled files an earlier one, to be remade."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, entry in sorted(with_parents(files).items()):
            member = tarfile.TarInfo(os.fsdecode(name))
            stale = entry.data.startswith(trees.COMPILED) or member.name.endswith(trees.LIBTOOL_OUTPUT)
            member.mode, member.mtime = entry.mode, FIXTURE_TIME - trees.DAY * stale
            if entry.kind == "file":
                member.size = len(entry.data)
            elif entry.kind == "folder":
                member.type = tarfile.DIRTYPE
            else:
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(entry.data)
            archive.addfile(member, io.BytesIO(entry.data))
    return packed.getvalue()
