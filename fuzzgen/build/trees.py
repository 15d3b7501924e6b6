"""Hashes, copies and sanitizes source trees, without ever following a symlink."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

TreeEntry = tuple[str, int]  # a path below the root, and its mode

COMPILED = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"gpch")
LIBTOOL_OUTPUT = (".lo", ".la")
DAY = 86_400


def walk(root: Path, skip: Callable[[Path], bool] = lambda _: False) -> Iterator[TreeEntry]:
    """Yields every entry of a tree of any depth, sorted by name. A folder is yielded before it is listed."""
    pending = sorted(os.listdir(root), reverse=True)
    while pending:
        relative = pending.pop()
        path = root / relative
        if not skip(path):
            mode = path.lstat().st_mode
            yield relative, mode
            if stat.S_ISDIR(mode):
                pending += [f"{relative}/{name}" for name in sorted(os.listdir(path), reverse=True)]


def content_hash(root: Path, listing: Iterable[TreeEntry]) -> str:
    """Hashes what `copy` preserves: names, contents, link targets and the executable bit."""
    hasher = hashlib.sha256()
    for name, mode in listing:
        if stat.S_ISREG(mode):
            with (root / name).open("rb") as file:
                content = b"%o " % normalized_mode(mode) + hashlib.file_digest(file, "sha256").hexdigest().encode()
        elif stat.S_ISLNK(mode):
            content = b"link " + os.fsencode(os.readlink(root / name))
        elif stat.S_ISDIR(mode):
            content = b"folder"
        else:
            continue
        hasher.update(os.fsencode(name) + b"\0" + content + b"\0")
    return hasher.hexdigest()


def copy(root: Path, listing: Iterable[TreeEntry], target: Path) -> None:
    """Copies the listed entries, except pipes, sockets and devices. The copy is world-readable, whatever the umask."""
    target.mkdir()
    target.chmod(0o755)
    for name, mode in listing:
        if stat.S_ISLNK(mode):
            (target / name).symlink_to(os.readlink(root / name))
        elif stat.S_ISDIR(mode):
            (target / name).mkdir()
            (target / name).chmod(0o755)
        elif stat.S_ISREG(mode):
            shutil.copyfile(root / name, target / name, follow_symlinks=False)
            (target / name).chmod(normalized_mode(mode))


def make_readable(root: Path) -> None:
    """Lets every user read a tree. Symlinks are left alone."""
    root.chmod(0o755)
    for name, mode in walk(root):
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            (root / name).chmod(normalized_mode(mode))


def backdate(root: Path, timestamp: float) -> None:
    """Gives all files the same mtime, so that make regenerates none.

    Compiled files get an earlier one, so that they are rebuilt.
    """
    for name, mode in walk(root):
        stale = stat.S_ISREG(mode) and (name.endswith(LIBTOOL_OUTPUT) or is_compiled(root / name))
        mtime = timestamp - DAY if stale else timestamp
        os.utime(root / name, (mtime, mtime), follow_symlinks=False)


def is_compiled(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(COMPILED)


def confine(root: Path, mounted_at: str | None = None) -> dict[str, str]:
    """Makes a tree safe to read, by removing special files and symlinks that lead outside it.

    Returns the removed symlinks with their targets. An absolute link into `mounted_at`, the tree's path in the sandbox,
    is made relative.
    """
    links = []
    root.chmod(0o755)
    for name, mode in walk(root):
        path = root / name
        if stat.S_ISLNK(mode):
            links.append(name)
            target = path.readlink()
            if mounted_at and target.is_relative_to(mounted_at):
                path.unlink()
                path.symlink_to(os.path.relpath(target, (Path(mounted_at) / name).parent))
        elif not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
            path.unlink()
        elif stat.S_IMODE(mode) != normalized_mode(mode):
            path.chmod(normalized_mode(mode))
    outward = {name: os.readlink(root / name) for name in links if not _resolves_inside(root, root / name)}
    for name in outward:
        (root / name).unlink()
    return outward


def _resolves_inside(root: Path, link: Path) -> bool:
    try:
        resolved = os.path.realpath(link, strict=True)
    except FileNotFoundError:
        resolved = os.path.realpath(link)
    except OSError:  # a loop, or a chain too long to resolve
        return False
    return Path(resolved).is_relative_to(root) and not link.readlink().is_absolute()


def normalized_mode(mode: int) -> int:
    """Returns the normalized permissions: 755 for a folder or an executable, and otherwise 644."""
    return 0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644
