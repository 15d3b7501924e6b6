"""Hashes, copies and confines source trees, without ever following a symlink."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

Listed = tuple[str, int]  # a path below the root, and its mode

COMPILED = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"gpch")
LIBTOOL_OUTPUT = (".lo", ".la")
DAY = 86_400


def walk(root: Path, skip: Callable[[Path], bool] = lambda _: False, below: str = "") -> Iterator[Listed]:
    """All that a tree holds, in order of name, each folder before its content."""
    for name in sorted(os.listdir(root / below)):
        path = root / (relative := below + name)
        if not skip(path):
            yield relative, (mode := path.lstat().st_mode)
            if stat.S_ISDIR(mode):
                yield from walk(root, skip, relative + "/")


def content_hash(root: Path, listing: Iterable[Listed]) -> str:
    """Covers what `copy` keeps: names, bytes, link targets, and whether a file is executable."""
    whole = hashlib.sha256()
    for name, mode in listing:
        if stat.S_ISREG(mode):
            with (root / name).open("rb") as file:
                content = b"%o " % plain(mode) + hashlib.file_digest(file, "sha256").hexdigest().encode()
        elif stat.S_ISLNK(mode):
            content = b"link " + os.fsencode(os.readlink(root / name))
        elif stat.S_ISDIR(mode):
            content = b"folder"
        else:
            continue
        whole.update(os.fsencode(name) + b"\0" + content + b"\0")
    return whole.hexdigest()


def copy(root: Path, listing: Iterable[Listed], target: Path) -> None:
    """The copy is readable by all, whatever the umask, and has no pipes, sockets or devices."""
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
            (target / name).chmod(plain(mode))


def backdate(root: Path, moment: float) -> None:
    """Gives all files one time, so that make regenerates none, but compiled files an earlier one, to be remade."""
    for name, mode in walk(root):
        stale = stat.S_ISREG(mode) and (name.endswith(LIBTOOL_OUTPUT) or is_compiled(root / name))
        os.utime(root / name, (moment - DAY * stale,) * 2, follow_symlinks=False)


def is_compiled(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(COMPILED)


def confine(root: Path, seen_as: str | None = None) -> dict[str, str]:
    """Makes a tree safe to read: removes special files, and symlinks that lead outside. Returns those, with targets.

    An absolute link into `seen_as`, where a sandbox showed the tree, becomes a relative one.
    """
    links = []
    root.chmod(0o755)
    for name, mode in walk(root):
        path = root / name
        if stat.S_ISLNK(mode):
            links.append(name)
            if seen_as and (target := path.readlink()).is_relative_to(seen_as):
                path.unlink()
                path.symlink_to(os.path.relpath(target, (Path(seen_as) / name).parent))
        elif not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
            path.unlink()
        elif stat.S_IMODE(mode) != plain(mode):
            path.chmod(plain(mode))
    outward = {name: os.readlink(root / name) for name in links if not _stays_in(root, root / name)}
    for name in outward:
        (root / name).unlink()
    return outward


def _stays_in(root: Path, link: Path) -> bool:
    try:
        end = os.path.realpath(link, strict=True)
    except FileNotFoundError:
        end = os.path.realpath(link)
    except OSError:  # a loop, or a chain too long to judge
        return False
    return Path(end).is_relative_to(root) and not link.readlink().is_absolute()


def plain(mode: int) -> int:
    return 0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644
