"""Builds the gold binary again and again with one file changed, and compiles only what the change touches."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fuzzgen.build import cache
from fuzzgen.build.compiling import BUILD_TIMEOUT, GOLD, Job, end_of_log
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH, Recipe, find_toolchain
from fuzzgen.coverage.tool_runner import ask
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Command, CommandResult, Sandbox
from fuzzgen.syntax import SUFFIXES
from fuzzgen.task import Task

# ccache keeps only a compilation of one source into one object, so any other is taken apart.
CACHING_SHIM = """#!/bin/bash
plain=${0%/*}/plain-${0##*/} all=("$@") flags=() sources=() link=() links=yes
while (($#)); do
  case $1 in
    -E | -S | -M* | -x* | -) exec ccache "$plain" "${all[@]}" ;;
    -o) link+=("$1" "$2") && shift ;;
    -c) links= ;;
    -[lL]?* | -Wl,* | [!-]*.o | [!-]*.a | [!-]*.so) link+=("$1") ;;
    [!-]*.c | [!-]*.cc | [!-]*.cpp | [!-]*.cxx) link+=("$HOME/$$-${#sources[@]}.o") sources+=("$1") ;;
    *) flags+=("$1") link+=("$1") ;;
  esac
  shift
done
if [ -z "$links" ]; then
  ((${#sources[@]} > 1)) || exec ccache "$plain" "${all[@]}"
  for source in "${sources[@]}"; do ccache "$plain" "${flags[@]}" -c "$source" || exit; done
  exit
fi
trap 'rm -f "$HOME/$$"-*.o' EXIT
for n in "${!sources[@]}"; do ccache "$plain" "${flags[@]}" -c "${sources[n]}" -o "$HOME/$$-$n.o" || exit; done
"$plain" "${link[@]}"
"""
CCACHE = {"CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,time_macros", "CCACHE_COMPILERCHECK": "none"}
# A build's id hashes its source or its debug information, which differ even where the code does not.
DELIVER = 'strip -R .note.gnu.build-id -R .note.go.buildid -o "$HOME/built" -- "$EXECUTABLE" && cat "$HOME/built"'


class Rebuilder(Job):
    """Works in `home`, which is empty. Once the tree is laid out, only the sandbox touches it. Not thread-safe."""

    def __init__(self, task: Task, source: Snapshot, home: Path, sandbox: Sandbox) -> None:
        super().__init__(task, source, home, sandbox, find_toolchain(task, sandbox), GOLD)
        self._is_c = task.language in ("c", "cpp")
        self._in_place, self._caches = True, False
        self._changed: list[str] = []
        self.unchanged = b""  # the executable that the source itself gives

    def prepare(self, say: Callable[[str], None]) -> None:
        """A command that cannot run twice in one tree gets a new one each time, as does C without ccache."""
        self._caches = self._is_c and bool(ask(self.sandbox, "command -v ccache"))
        if self._is_c and not self._caches:
            say("mutants will be slow to build, as ccache is missing: apt-get install ccache")
        self.set_up()
        self.fetch(say)
        self.build()
        self.unchanged = self._ask(DELIVER).stdout
        self._in_place = self._rebuild().stdout == self.unchanged and self._caches == self._is_c
        if not self._in_place and (again := self._rebuild()).status != 0:
            raise FuzzgenError(f"the program cannot be built a second time:\n{end_of_log(again.stderr)}")

    def with_change(self, file: str, text: bytes) -> bytes | None:
        """The stripped executable, or None if it does not build."""
        texts = {name: (self.source.tree / name).read_bytes() for name in self._changed} | {file: text}
        self._changed = [file]
        finished = self._rebuild(texts)
        return finished.stdout if finished.status == 0 else None

    @cached_property
    def recipe(self) -> Recipe:
        recipe = super().recipe
        if not self._caches:
            return recipe
        compilers = {name: script for name, script in recipe.shims.items() if name != "date"}
        shims = {f"plain-{name}": script for name, script in compilers.items()} | dict.fromkeys(compilers, CACHING_SHIM)
        env = {**recipe.env, **CCACHE, "CCACHE_DIR": self.sandbox.locate(self.cache)}
        return replace(recipe, shims={**recipe.shims, **shims}, env=env)

    def _rebuild(self, texts: dict[str, bytes] | None = None) -> CommandResult:
        if not self._in_place:
            self.worker.close()
            cache.remove(self.tree.source)
            self.copy_source()
        script = ['rm -f -- "$EXECUTABLE"']
        if self._caches:  # a Makefile may not know what includes what, so ccache decides what has changed
            names = " -o ".join(f"-name '*{suffix}'" for suffix in SUFFIXES[self.task.language])
            script.append(f"find . -type f '(' {names} ')' -exec touch {{}} +")
        for number, (file, text) in enumerate((texts or {}).items()):
            (self.shims.source / f"text-{number}").write_bytes(text)
            (self.shims.source / f"text-{number}").chmod(0o644)
            script.append(f"cat {shlex.quote(f'{self.sandbox.locate(self.shims)}/text-{number}')} >{shlex.quote(file)}")
        script += [f"sh -ec {shlex.quote(self.task.build.command)} >&2", DELIVER]
        return self._ask("\n".join(script), self.environment)

    def _ask(self, script: str, env: dict[str, str] | None = None) -> CommandResult:
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": self.worker.scratch,
            **(env or {}),
            "EXECUTABLE": self.task.build.executable,
        }
        return self.worker.run(Command(["sh", "-ec", script], self.root, env, BUILD_TIMEOUT))
