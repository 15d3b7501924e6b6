"""Finds the host's files that a suite's tests rely on, and collects those that no package can bring to a cleanroom."""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path

from fuzzgen.build import trees
from fuzzgen.executor.runner import Runner
from fuzzgen.export.archives import read_folder
from fuzzgen.harness import Entry, Files, printable
from fuzzgen.suite.folder import Suite
from fuzzgen.target import FuzzTarget
from fuzzgen.triage import Refusal
from fuzzgen.triage.reads import within
from fuzzgen.triage.syscall_policy import allowed_files_used
from fuzzgen.triage.traced_run import run_traced

MAX_FOLDER_BYTES = 512 << 20
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


def used_by_tests(target: FuzzTarget, suite: Suite, say: Callable[[str], None]) -> set[str]:
    """Traces each test. Returns what they open or start of `program.reads`, and what the listed programs do."""
    if not target.task.program.reads or not target.tools.strace:
        return set()
    say("running the tests once more, to find the files and programs that they use")
    used = set()
    with closing(Runner(target)) as runner:
        for test in suite.tests:
            with suppress(Refusal):  # a trace that is just too long this time
                run = run_traced(runner, test.case)
                used |= allowed_files_used(run.calls, run.bounds)
    return used


def unpackaged_files(needed: Collection[str], packaged: Collection[str], say: Callable[[str], None]) -> Files:
    """Returns those of the `needed` paths that no package holds, by their names below /.

    A listed folder comes whole if tests use files in it and none is packaged, as a rewrite may use others.
    """
    files: dict[bytes, Entry] = {}
    for path in map(Path, sorted(set(needed).difference(packaged))):
        name = os.fsencode(path)[1:]
        if within(str(path), _KERNEL_FOLDERS) or name in files:
            continue
        if path.is_symlink():
            if not path.readlink().is_relative_to("/etc/alternatives"):  # installing its package makes such a link
                files[name] = Entry("symlink", os.fsencode(path.resolve()))
        elif path.is_file():
            files[name] = Entry(data=path.read_bytes(), mode=trees.normalized_mode(path.stat().st_mode))
        elif _holds_any(path, needed) and not _holds_any(path, packaged):
            files |= _whole_folder(path, say)
    return files | _shared_folders(files)


def _holds_any(folder: Path, paths: Collection[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)


def _whole_folder(folder: Path, say: Callable[[str], None]) -> Files:
    size = sum((folder / name).lstat().st_size for name, _ in trees.walk(folder))
    if size > MAX_FOLDER_BYTES:
        limit = f"{MAX_FOLDER_BYTES >> 20} MiB"
        say(f"warning: {printable(str(folder))} is over {limit}, so the cleanroom gets only the files that tests use")
        return {}
    return read_folder(folder, os.fsencode(folder)[1:] + b"/")


def _shared_folders(files: Files) -> dict[bytes, Entry]:
    """Docker gives a folder the mode of the one that is copied over it, and /tmp must stay writable."""
    parents = {parent for name in files for parent in Path("/", os.fsdecode(name)).parents[:-1]}
    shared = (parent for parent in parents if parent.stat().st_mode & stat.S_ISVTX)
    return {os.fsencode(folder)[1:]: Entry("folder", mode=0o1777) for folder in shared}
