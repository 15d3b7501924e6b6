"""Packs and unpacks the files that the coordinator and a worker send each other."""

import io
import os
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path

from fuzzgen.errors import FuzzgenError


def pack(root: Path, paths: Iterable[Path]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for path in paths:
            archive.add(path, path.relative_to(root))
    return buffer.getvalue()


def unpack(files: bytes, root: Path) -> None:
    """Extracts folders, files and symlinks. Raises FuzzgenError for anything else, or a path outside `root`.

    tarfile's extraction filters would do this, but they need Python 3.11.4, and Debian 12 has 3.11.2.
    """
    root.mkdir(parents=True, exist_ok=True)
    root = root.resolve()
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        links = []
        for member in archive:
            if member.issym():
                links.append(member)
            else:
                _extract(archive, member, _make_parents(root, member))
    for link in links:  # made last, so that no file is written through one
        _make_parents(root, link).symlink_to(link.linkname)
    outward = [link for link in links if not _is_inside(root, root / link.name)]
    for link in outward:
        (root / link.name).unlink()
    if outward:
        raise FuzzgenError(f"cannot unpack {outward[0].name!r}: it is a symlink that leads outside the task's folder")


def _make_parents(root: Path, member: tarfile.TarInfo) -> Path:
    """Returns the path to extract a member to. Its folder exists, and is not reached through a symlink."""
    path = root / member.name
    if not _is_inside(root, path) or os.path.realpath(path.parent) != str(path.parent):
        raise FuzzgenError(f"cannot unpack {member.name!r}: it is not a plain path in the task's folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.isdir():
        path.mkdir(exist_ok=True)
        return
    content = archive.extractfile(member)  # for a hard link, that of the file that it names
    if content is None:
        raise FuzzgenError(f"cannot unpack {member.name!r}: it is not a file, a folder or a symlink")
    with content, path.open("wb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(member.mode & 0o755 | 0o600)
    os.utime(path, (member.mtime, member.mtime))


def _is_inside(root: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root)
