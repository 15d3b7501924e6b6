"""Runs plain cases on a fork server, and observes them as the harness would.

The kernel reports which files a program changes, so a case costs nothing for the assets that it leaves alone.
This runs in the sandbox, so it uses only the standard library.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from dataclasses import replace

from fuzzgen.harness.v1 import replay as v1
from fuzzgen.harness.v2.model import Case, Outcome
from fuzzgen.sandbox.folders import WritableFolders
from fuzzgen.sandbox.fork_server import ForkServer, NotForked
from fuzzgen.sandbox.inotify import NEW_OR_GONE, Inotify
from fuzzgen.sandbox.messages import ForkedRun, ForkSetup

_TIMES = (v1.FIXTURE_TIME, v1.FIXTURE_TIME)


class ForkedStage:
    """After NotForked, close it and make another."""

    def __init__(self, folders: WritableFolders, assets: v1.Files, setup: ForkSetup, program: v1.Program) -> None:
        v1.empty(folders.counters)
        stage = v1.Stage(folders.root, assets)
        stage.lay_out({})
        self._work, self._home, self._tmp = (stage.root + name for name in (b"/work", b"/home", b"/tmp"))
        self._places = {self._work: v1.WORK, self._home: v1.HOME, program.path: v1.PROGRAM}
        self._places[os.path.realpath(program.path)] = v1.PROGRAM
        self._assets = stage.assets
        self._asset_paths = frozenset(map(self._path, stage.assets))
        in_assets = [self._path(name) for name, entry in stage.assets.items() if entry.kind == "folder"]
        self._observed_folders = frozenset({self._work, self._home, *in_assets})
        self._open_folders = self._observed_folders | {self._tmp, *folders.shared}  # in which files may be made
        self._files: v1.Files = {}  # what the folders hold beside the assets
        self._names: set[tuple[bytes, bytes]] = set()  # that those folders may hold beside the assets
        self._subfolders: set[bytes] = set()  # that the case has made
        own = {b"HOME": self._home, b"TMPDIR": self._tmp, b"PWD": self._work}
        self._server = ForkServer(setup, program, {**v1.BASE_ENV, **own, **program.env}, self._work, folders.counters)
        try:
            self._inotify = Inotify()
            self._inotify.watch(folders.counters, NEW_OR_GONE)
            for folder in (*folders.watched, *self._open_folders):
                self._inotify.watch(folder)
        except OSError as error:
            self._server.close()
            raise NotForked(f"its files cannot be watched: {error.strerror}") from error

    def close(self) -> None:
        self._server.close()
        self._inotify.close()

    def run(self, case: Case, program: v1.Program) -> ForkedRun | None:
        """Returns None for a case that replaces an asset."""
        files = v1.with_parents(case.files) if case.files else {}
        for name in files.keys() & self._assets.keys() if files else ():
            if files.pop(name) != v1.FOLDER or self._assets[name] != v1.FOLDER:
                return None
        started = time.perf_counter()
        outcomes = []
        counts = []
        self._has_changed = False
        try:
            if files or self._names:
                self._lay_out(files)
            for step in case.steps:
                raw, step_counts = self._server.run(step, program)
                outcomes.append(self._observed(raw, program.max_output))
                counts.append(step_counts)
                if raw.fault or raw.status < 0:
                    break
        except (OSError, OverflowError) as error:
            raise NotForked("it has left its folders in an unusual state") from error
        return ForkedRun(tuple(outcomes), time.perf_counter() - started, tuple(counts))

    def _lay_out(self, files: v1.Files) -> None:
        changed_folders = {folder for folder, _ in self._names}
        for folder, name in self._names:
            _remove(folder + b"/" + name)
        names = sorted(files, key=lambda name: (name.count(b"/"), name))
        self._subfolders = {self._path(name) for name in names if files[name].kind == "folder"}
        for name in names:
            v1._make(self._path(name), files[name])
        for name in reversed(names):  # a folder's mode may bar the way to what it holds
            path = self._path(name)
            if path in self._subfolders:
                self._inotify.watch(path)
            if files[name].kind != "symlink":
                os.chmod(path, files[name].mode)
            os.utime(path, _TIMES, follow_symlinks=False)
        self._files = files
        places = (self._path(name).rpartition(b"/") for name in names)
        self._names = {(folder, name) for folder, _, name in places if folder not in self._subfolders}
        for folder in changed_folders.union(folder for folder, _ in self._names) & self._observed_folders:
            os.utime(folder, _TIMES)
        self._inotify.changes()

    def _observed(self, raw: Outcome, max_output: int) -> Outcome:
        changes = self._inotify.changes()
        for folder, name in changes:
            if name and folder in self._open_folders and folder + b"/" + name not in self._asset_paths:
                self._names.add((folder, name))
            elif folder not in self._subfolders:
                raise NotForked("it changes an asset, or something outside its folders")
        self._has_changed |= bool(changes)  # a later step may write in a new folder, which is not watched
        effects = self._effects(max_output) if self._has_changed else {}
        stdout, stderr = (v1.conceal(text, self._places) for text in (raw.stdout, raw.stderr))
        return Outcome(raw.status, stdout, stderr, effects, raw.fault)

    def _effects(self, room: int) -> dict[bytes, v1.Entry | None]:
        before = self._files
        after: dict[bytes, v1.Entry] = {}
        for name, path, info in self._entries():
            room -= info.st_size if stat.S_ISREG(info.st_mode) else 0
            room += len(before[name].data) if name in before else 0
            if room < 0 or len(after) > len(before) + v1.MAX_ENTRIES:
                raise OverflowError
            after[name] = v1._read(path, info)
        self._files = after
        changed = {name: after.get(name) for name in sorted({*before, *after}) if before.get(name) != after.get(name)}
        return {
            name: entry and replace(entry, data=v1.conceal(entry.data, self._places)) for name, entry in changed.items()
        }

    def _entries(self) -> Iterator[tuple[bytes, bytes, os.stat_result]]:
        for folder, child in self._names:
            path = folder + b"/" + child
            if folder not in self._observed_folders or not os.path.lexists(path):
                continue
            name = b"~/" + child if folder == self._home else path[len(self._work) + 1 :]
            name = b"./~" if name == b"~" else name
            info = os.lstat(path)
            yield name, path, info
            if stat.S_ISDIR(info.st_mode):
                yield from v1._walk(path, info, name + b"/", v1.MAX_DEPTH - 1)

    def _path(self, name: bytes) -> bytes:
        return self._home + name[1:] if name.startswith(b"~/") else self._work + b"/" + name.removeprefix(b"./")


def _remove(path: bytes) -> None:
    try:
        os.unlink(path)
    except IsADirectoryError:
        os.chmod(path, 0o700)
        v1.empty(path)
        os.rmdir(path)
    except FileNotFoundError:
        pass
