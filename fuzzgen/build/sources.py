"""Takes a private snapshot of a task's source. Builds start from it, so the user's later edits cannot affect them."""

import codecs
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from fuzzgen.build import cache, lfs, repository, trees
from fuzzgen.build.fetch import fetch
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.harness import printable
from fuzzgen.task import Source, Task, load_task

CASE_INPUTS = {"args", "stdin", "env", "files", "steps", "argv0", "tty"}
CASE_LABELS = {"name", "origin", "tags"}
MAX_FIRST_CASE_BYTES = 1 << 24
REPOSITORY = "repository"  # beside a snapshot's tree
MAX_POINTERS_SHOWN = 3


@dataclass(frozen=True)
class Snapshot:
    """A source's `tree`, which is safe to read, and the extras that only its builds get."""

    tree: Path
    digest: str  # of the content, and of the repository's state if there is one
    revision: dict[str, str]
    outward_links: dict[str, str]  # symlinks that lead outside
    lfs_pointers: dict[str, str] = field(default_factory=dict)  # the text of each, by its path
    commit: str = ""  # if set, builds get a git repository with this HEAD

    @classmethod
    def of_tree(cls, tree: Path) -> Self:
        return cls(tree, **cache.facts_of(tree.parent))

    def copy_for_build(self, target: Path, skip: Callable[[Path], bool] = lambda _: False) -> None:
        trees.copy(self.tree, trees.walk(self.tree, skip), target)
        self.add_extras(target)

    def add_extras(self, copy: Path) -> None:
        for name, text in self.lfs_pointers.items():
            (copy / name).write_bytes(text.encode())
            (copy / name).chmod(0o644)
        if self.commit:
            git_folder = self.tree.with_name(REPOSITORY)
            trees.copy(git_folder, trees.walk(git_folder), copy / ".git")
        for name, target in self.outward_links.items():
            (copy / name).symlink_to(target)

    def remove_extras(self, built: Path) -> None:
        """Removes the repository and the pointers from a built tree, which must have been through `trees.confine`."""
        if (built / ".git").is_dir() and not (built / ".git").is_symlink():
            cache.remove(built / ".git")
        for name in lfs.find_pointers(built) if self.lfs_pointers else ():
            (built / name).unlink()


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
    return Snapshot.of_tree(entry / "tree")


def move_to_exact_pin(fetched: Snapshot, pin: Source, folder: Path) -> Snapshot:
    """Moves a snapshot that was fetched by an inexact pin to the entry of its exact pin, to avoid a second fetch."""
    entry = _cache_entry(pin, folder)
    if not cache.is_usable(entry):
        cache.remove(entry)
        fetched.tree.parent.rename(entry)
    return replace(fetched, tree=entry / "tree")


def _cache_entry(pin: Source, folder: Path, command_reads_git: bool = False) -> Path:
    marks = ["git"] if command_reads_git else []
    return folder / "source" / cache.digest(pin.model_dump(exclude_none=True), *marks)


def _command_reads_git(task: Task) -> bool:
    return bool(repository.READS_GIT.search(task.build.command.encode()))


def _git_state(task: Task, root: Path, listing: list[trees.TreeEntry]) -> repository.GitState | None:
    """Returns None for a build that cannot depend on git, so that a commit or a tag does not cause it to be remade."""
    state = repository.read_state(root)
    return state if state and (_command_reads_git(task) or repository.reads_git(root, listing)) else None


def _snapshot_folder(task: Task, root: Path, folder: Path, say: Callable[[str], None]) -> Path:
    try:
        listing = list(trees.walk(root, partial(_is_not_source, task, root, folder)))
        content_hash = trees.content_hash(root, listing)
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"source.path: cannot read {error.filename}: {error.strerror}") from error
    state = _git_state(task, root, listing)
    entry = folder / "source" / cache.digest(content_hash, state and asdict(state))
    if not cache.is_usable(entry, say):
        cache.start(entry)
        if _copy_and_hash(root, listing, entry) != content_hash:
            raise InputError(f"source.path: {root} changed while it was being copied: try again")
        state = _copy_repository(root, state, entry, say)
        _finish_entry(entry, content_hash, {"sha256": content_hash}, state, say)
    return entry


def _snapshot_pinned(task: Task, folder: Path, say: Callable[[str], None]) -> Path:
    entry = _cache_entry(task.source, folder, bool(task.source.git) and _command_reads_git(task))
    if not cache.is_usable(entry, say):
        say("fetching the source")
        cache.start(entry)
        scratch = entry / "fetched"
        scratch.mkdir()
        root, revision = fetch(task.source, scratch, say)
        listing = list(trees.walk(root, lambda path: path.name == ".git"))
        content_hash = _copy_and_hash(root, listing, entry)
        state = _copy_repository(root, _git_state(task, root, listing), entry, say) if task.source.git else None
        cache.remove(scratch)
        _finish_entry(entry, content_hash, revision, state, say)
    return entry


def _copy_and_hash(root: Path, listing: list[trees.TreeEntry], entry: Path) -> str:
    """Copies a source into an entry, and returns the hash of the copy."""
    trees.copy(root, listing, entry / "tree")
    return trees.content_hash(entry / "tree", trees.walk(entry / "tree"))


def _copy_repository(
    root: Path, state: repository.GitState | None, entry: Path, say: Callable[[str], None]
) -> repository.GitState | None:
    """Returns the state of the copy, or None if there is no copy."""
    try:
        if state:
            repository.copy_repository(root, state, entry / REPOSITORY)
    except FuzzgenError as error:
        say(f"building without .git, which cannot be copied, so the program's version may differ. {error}")
        return None
    return state


def _finish_entry(
    entry: Path,
    content_hash: str,
    revision: dict[str, str],
    state: repository.GitState | None,
    say: Callable[[str], None],
) -> None:
    tree = entry / "tree"
    outward_links = trees.confine(tree)
    pointers = lfs.find_pointers(tree)
    for name in pointers:
        (tree / name).unlink()
    if pointers:
        shown = printable(", ".join(list(pointers)[:MAX_POINTERS_SHOWN]))
        more = f" and {len(pointers) - MAX_POINTERS_SHOWN} more" if len(pointers) > MAX_POINTERS_SHOWN else ""
        say(f"the source has only Git LFS pointers for {shown}{more}, which no test will use. {lfs.ADVICE}")
    facts = {
        "digest": cache.digest(content_hash, asdict(state)) if state else content_hash,
        "revision": revision,
        "outward_links": outward_links,
        "lfs_pointers": pointers,
        "commit": state.commit if state else "",
    }
    cache.finish(entry, facts)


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
