"""Rebuilds the gold binary incrementally, each time with some files changed."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fuzzgen.build.builder import BUILD_TIMEOUT, GOLD, BuildJob, log_tail
from fuzzgen.build.executables import UNWRAP
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH, Recipe, find_toolchain
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Command, CommandResult, Sandbox
from fuzzgen.syntax import SUFFIXES
from fuzzgen.task import Task

# ccache caches only a compilation of one source into one object, so this shim splits any other command into those.
CCACHE_SHIM = """#!/bin/bash
plain=${0%/*}/plain-${0##*/} all=("$@") flags=() sources=() link=() links=yes status=0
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
  for source in "${sources[@]}"; do ccache "$plain" "${flags[@]}" -c "$source" || status=1; done
  exit $status
fi
trap 'rm -f "$HOME/$$"-*.o' EXIT
for n in "${!sources[@]}"; do ccache "$plain" "${flags[@]}" -c "${sources[n]}" -o "$HOME/$$-$n.o" || status=1; done
((status == 0)) && "$plain" "${link[@]}"
"""
CCACHE_ENV = {"CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,time_macros", "CCACHE_COMPILERCHECK": "none"}
# The build id is removed: it hashes the source or debug information, which differ even if the code is the same.
PRINT_STRIPPED = (
    f'{UNWRAP}\nstrip -R .note.gnu.build-id -R .note.go.buildid -o "$HOME/built" -- "$EXECUTABLE" && cat "$HOME/built"'
)


class Rebuilder(BuildJob):
    """Builds mutants in the empty folder `home`.

    Once the tree is created, only the sandbox touches it. Not thread-safe.
    """

    def __init__(self, task: Task, source: Snapshot, home: Path, sandbox: Sandbox) -> None:
        super().__init__(task, source, home, sandbox, find_toolchain(task, sandbox), GOLD)
        self._in_place = True
        self._uses_ccache = False
        self._changed: list[str] = []
        self.unchanged = b""  # the executable built from the unmodified source

    def prepare(self, say: Callable[[str], None]) -> None:
        """Builds the unmodified source, and decides whether later builds can reuse its tree.

        Each gets a new tree if the command cannot run twice in one, or if the task is C or C++ and ccache is missing.
        """
        self._uses_ccache = self._is_c and bool(script_output(self.sandbox, "command -v ccache"))
        if self._is_c and not self._uses_ccache:
            say("mutants will be slow to build, as ccache is missing: apt-get install ccache")
        self.set_up()
        self.fetch(say)
        self.build(say)
        self.unchanged = self._run_script(PRINT_STRIPPED).stdout
        self._in_place = self._rebuild().stdout == self.unchanged and self._uses_ccache == self._is_c
        if not self._in_place:
            result = self._rebuild()
            if result.status != 0:
                raise FuzzgenError(f"the program cannot be built a second time:\n{log_tail(result.stderr)}")

    def close(self) -> None:
        self.worker.close()

    def build_with_changes(self, changes: dict[str, bytes]) -> tuple[bytes | None, bytes]:
        """Builds with some files replaced. Returns the stripped executable, or None if the build fails, and the log."""
        texts = {name: (self.source.tree / name).read_bytes() for name in self._changed} | changes
        self._changed = list(changes)
        result = self._rebuild(texts)
        return result.stdout if result.status == 0 else None, result.stderr

    @property
    def environment(self) -> dict[str, str]:
        """The build reports as many errors as it can."""
        env = super().environment
        name, flag = ("GOFLAGS", "-gcflags=-e") if self.task.language == "go" else ("MAKEFLAGS", "-k")
        return {**env, name: f"{env.get(name, '')} {flag}".strip()}

    @cached_property
    def recipe(self) -> Recipe:
        recipe = super().recipe
        if not self._uses_ccache:
            return recipe
        compilers = {name: script for name, script in recipe.shims.items() if name != "date"}
        shims = {f"plain-{name}": script for name, script in compilers.items()} | dict.fromkeys(compilers, CCACHE_SHIM)
        env = {**recipe.env, **CCACHE_ENV, "CCACHE_DIR": self.sandbox.locate(self.cache)}
        return replace(recipe, shims={**recipe.shims, **shims}, env=env)

    def _rebuild(self, texts: dict[str, bytes] | None = None) -> CommandResult:
        if not self._in_place:
            self.reset_tree()
        script = ['rm -f -- "$EXECUTABLE"']
        if self._uses_ccache:  # a Makefile may not know what includes what, so ccache decides what has changed
            names = " -o ".join(f"-name '*{suffix}'" for suffix in SUFFIXES[self.task.language])
            script.append(f"find . -type f '(' {names} ')' -exec touch {{}} +")
        for number, (file, text) in enumerate((texts or {}).items()):
            (self.shims.source / f"text-{number}").write_bytes(text)
            (self.shims.source / f"text-{number}").chmod(0o644)
            script.append(f"cat {shlex.quote(f'{self.sandbox.locate(self.shims)}/text-{number}')} >{shlex.quote(file)}")
        script += [f"({self.script}) >&2", PRINT_STRIPPED]
        return self._run_script("\n".join(script), self.environment)

    def _run_script(self, script: str, env: dict[str, str] | None = None) -> CommandResult:
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": self.worker.scratch,
            **(env or {}),
            "EXECUTABLE": self.task.build.executable,
        }
        return self.worker.run(Command(["sh", "-ec", script], self.root, env, BUILD_TIMEOUT))
