"""Takes a private snapshot of a task's source. Builds start from it, so the user's later edits cannot affect them."""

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
MAX_FIRST_CASE_BYTES = 1 << 24


@dataclass(frozen=True)
class Snapshot:
    tree: Path
    digest: str  # of the content
    revision: dict[str, str]
    outward_links: dict[str, str]  # symlinks that lead outside: builds get them, but `tree` does not


def require_source_outside(task: Task, folder: Path) -> None:
    """Raises InputError if the source is inside the output folder."""
    if task.source.path and task.source.path.resolve().is_relative_to(folder):
        raise InputError(f"source.path lies in {folder}, where fuzzgen would write its output: choose another --out")


def snapshot(task: Task, folder: Path, say: Callable[[str], None]) -> Snapshot:
    """Returns the source's snapshot. A local folder is hashed on every call; a pinned source is fetched only once."""
    entry = (
        _snapshot_folder(task, task.source.path.resolve(), folder, say)
        if task.source.path
        else _snapshot_pinned(task, folder, say)
    )
    return Snapshot(entry / "tree", **cache.facts_of(entry))


def move_to_exact_pin(fetched: Snapshot, pin: Source, folder: Path) -> Snapshot:
    """Moves a snapshot that was fetched by an inexact pin to the entry of its exact pin, to avoid a second fetch."""
    entry = _cache_entry(pin, folder)
    if not cache.is_usable(entry):
        cache.remove(entry)
        fetched.tree.parent.rename(entry)
    return replace(fetched, tree=entry / "tree")


def _cache_entry(pin: Source, folder: Path) -> Path:
    return folder / "source" / cache.digest(pin.model_dump(exclude_none=True))


def _snapshot_folder(task: Task, root: Path, folder: Path, say: Callable[[str], None]) -> Path:
    try:
        listing = list(trees.walk(root, partial(_is_not_source, task, root, folder)))
        content_hash = trees.content_hash(root, listing)
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"source.path: cannot read {error.filename}: {error.strerror}") from error
    entry = folder / "source" / cache.digest(content_hash)
    if not cache.is_usable(entry, say):
        cache.start(entry)
        if _copy_and_hash(root, listing, entry) != content_hash:
            raise InputError(f"source.path: {root} changed while it was being copied: try again")
        _finish_entry(entry, content_hash, {"sha256": content_hash})
    return entry


def _snapshot_pinned(task: Task, folder: Path, say: Callable[[str], None]) -> Path:
    entry = _cache_entry(task.source, folder)
    if not cache.is_usable(entry, say):
        say("fetching the source")
        cache.start(entry)
        scratch = entry / "fetched"
        scratch.mkdir()
        root, revision = fetch(task.source, scratch)
        content_hash = _copy_and_hash(root, list(trees.walk(root, lambda path: path.name == ".git")), entry)
        cache.remove(scratch)
        _finish_entry(entry, content_hash, revision)
    return entry


def _copy_and_hash(root: Path, listing: list[trees.TreeEntry], entry: Path) -> str:
    """Copies a source into an entry, and returns the hash of the copy."""
    trees.copy(root, listing, entry / "tree")
    return trees.content_hash(entry / "tree", trees.walk(entry / "tree"))


def _finish_entry(entry: Path, content_hash: str, revision: dict[str, str]) -> None:
    cache.finish(entry, {"digest": content_hash, "revision": revision, "outward_links": trees.confine(entry / "tree")})


def _is_not_source(task: Task, root: Path, folder: Path, path: Path) -> bool:
    """Returns whether a path in the user's tree belongs to git or to fuzzgen.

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
    if path.suffix == ".toml" and _is_task_file(path):
        return True
    declared = (*task.program.docs, *task.program.assets, *task.program.examples)
    return (
        path.suffix == ".jsonl"
        and not any(path.is_relative_to(root / name) for name in declared)
        and _is_case_file(path)
    )


def _is_task_file(path: Path) -> bool:
    try:
        load_task(path)
    except InputError:
        return False
    return True


def _is_case_file(path: Path) -> bool:
    """Returns whether the first line is a case.

    Later lines are ignored, so that a mistake in one does not make the file count as source.
    """
    with path.open("rb") as file:
        start = file.read(MAX_FIRST_CASE_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        first = json.loads(start.partition(b"\n")[0])
    except (ValueError, RecursionError):
        return False
    return isinstance(first, dict) and first.keys() <= CASE_INPUTS | CASE_LABELS and bool(first.keys() & CASE_INPUTS)
