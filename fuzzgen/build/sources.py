"""A private snapshot of a task's source, which builds start from and the user's later edits cannot disturb."""

import codecs
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fuzzgen.build import cache, trees
from fuzzgen.build.fetch import fetch
from fuzzgen.errors import InputError
from fuzzgen.task import Source, Task, load_task

CASE_INPUTS = {"args", "stdin", "env", "files", "steps", "argv0", "tty"}
CASE_LABELS = {"name", "origin", "tags"}
MAX_FIRST_CASE = 1 << 24


@dataclass(frozen=True)
class Snapshot:
    tree: Path
    digest: str  # of the content
    revision: dict[str, str]
    outward_links: dict[str, str]  # kept out of `tree`, where the host might follow them, but given to builds


def require_apart(task: Task, folder: Path) -> None:
    if task.source.path and task.source.path.resolve().is_relative_to(folder):
        raise InputError(f"source.path lies in {folder}, where fuzzgen would write its output: choose another --out")


def snapshot(task: Task, folder: Path, say: Callable[[str], None]) -> Snapshot:
    """A folder of the user's is hashed on every call. Anything else is pinned, and so is fetched only once."""
    entry = _of_folder(task, task.source.path.resolve(), folder) if task.source.path else _of_pin(task, folder, say)
    return Snapshot(entry / "tree", **cache.facts_of(entry))


def refile(fetched: Snapshot, pin: Source, folder: Path) -> Snapshot:
    """Keeps what was fetched by a loose pin under its exact one, so that it is not fetched again."""
    if not cache.is_finished(entry := _entry_of(pin, folder)):
        cache.remove(entry)
        fetched.tree.parent.rename(entry)
    return replace(fetched, tree=entry / "tree")


def _entry_of(pin: Source, folder: Path) -> Path:
    return folder / "source" / cache.digest(pin.model_dump(exclude_none=True))


def _of_folder(task: Task, root: Path, folder: Path) -> Path:
    try:
        listing = list(trees.walk(root, partial(_is_not_source, task, root, folder)))
        content = trees.content_hash(root, listing)
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"source.path: cannot read {error.filename}: {error.strerror}") from error
    entry = folder / "source" / cache.digest(content)
    if not cache.is_finished(entry):
        cache.start(entry)
        if _keep(root, listing, entry) != content:
            raise InputError(f"source.path: {root} changed while it was being copied: try again")
        _seal(entry, content, {"sha256": content})
    return entry


def _of_pin(task: Task, folder: Path, say: Callable[[str], None]) -> Path:
    entry = _entry_of(task.source, folder)
    if not cache.is_finished(entry):
        say("fetching the source")
        cache.start(entry)
        (scratch := entry / "fetched").mkdir()
        root, revision = fetch(task.source, scratch)
        content = _keep(root, list(trees.walk(root, lambda path: path.name == ".git")), entry)
        cache.remove(scratch)
        _seal(entry, content, revision)
    return entry


def _keep(root: Path, listing: list[trees.Listed], entry: Path) -> str:
    """Copies a source into an entry, and returns the hash of the copy."""
    trees.copy(root, listing, entry / "tree")
    return trees.content_hash(entry / "tree", trees.walk(entry / "tree"))


def _seal(entry: Path, content: str, revision: dict[str, str]) -> None:
    cache.finish(entry, {"digest": content, "revision": revision, "outward_links": trees.confine(entry / "tree")})


def _is_not_source(task: Task, root: Path, folder: Path, path: Path) -> bool:
    """Whether something in the user's tree is git's or fuzzgen's own.

    What is left out of the hash is left out of the snapshot too, so no build can depend on it unnoticed.
    """
    if path.name == ".git" or path in (folder, folder.parent):
        return True
    if path.is_symlink():
        return False
    if path.is_dir():
        return any(os.path.exists(output / "build" / cache.LOCK) for output in (path, *path.iterdir()))
    if path.suffix not in (".toml", ".jsonl") or not path.is_file():
        return False
    if path.suffix == ".toml" and _is_task(path):
        return True
    given = (*task.program.docs, *task.program.assets, *task.program.examples)
    return path.suffix == ".jsonl" and not any(path.is_relative_to(root / name) for name in given) and _is_cases(path)


def _is_task(path: Path) -> bool:
    try:
        load_task(path)
    except InputError:
        return False
    return True


def _is_cases(path: Path) -> bool:
    """Judges by the first case, so that a mistake further down does not turn the file into source."""
    with path.open("rb") as file:
        start = file.read(MAX_FIRST_CASE).removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        first = json.loads(start.partition(b"\n")[0])
    except (ValueError, RecursionError):
        return False
    return isinstance(first, dict) and first.keys() <= CASE_INPUTS | CASE_LABELS and bool(first.keys() & CASE_INPUTS)
