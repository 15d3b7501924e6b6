"""Builds a solver's submission as ProgramBench's harness does, but in the sandbox."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from fuzzgen.build import trees
from fuzzgen.build.archives import scratch_folder, unpack
from fuzzgen.build.builder import log_tail
from fuzzgen.coverage import offline_build_environment
from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker

WORKSPACE = "/workspace"
COMPILE_SECONDS = 900  # the same limit as ProgramBench's harness
COMPILE_SCRIPT = """exec 2>&1
rm -f executable
[ -d .git ] || { git init -q && git add -A && git -c user.name=a -c user.email=a commit -qm a; } >/dev/null 2>&1
chmod +x compile.sh && ./compile.sh
"""

_SUFFIXES = {
    "c": ".c", "cpp": ".cc .cpp .cxx", "rust": ".rs", "go": ".go", "python": ".py", "javascript": ".js .mjs .cjs",
    "typescript": ".ts", "java": ".java", "kotlin": ".kt", "csharp": ".cs", "ruby": ".rb", "perl": ".pl .pm",
    "shell": ".sh .bash", "lua": ".lua", "haskell": ".hs", "ocaml": ".ml", "zig": ".zig", "php": ".php", "awk": ".awk",
}  # fmt: skip
LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
IGNORED_FOLDERS = frozenset({".git", "vendor", "third_party", "node_modules", "target", "test", "tests", "testdata"})


@dataclass(frozen=True)
class Submission:
    workspace: Mount  # as the build left it, read-only
    language: str | None = None
    gold_copies: tuple[str, ...] = ()
    problem: str | None = None  # why there is nothing to test


@contextmanager
def build_submission(given: Path, gold_sha256: str, assets: Collection[str], sandbox: Sandbox) -> Iterator[Submission]:
    """Unpacks and builds a submission in a temporary folder.

    Copies of the gold binary are removed before the build. A copy that exists afterwards can only be reported.
    """
    with scratch_folder() as scratch:
        root = scratch / "workspace"
        workspace = Mount(root, WORKSPACE)
        try:
            unpack(given, root, sandbox)
        except InputError as error:
            yield Submission(workspace, problem=str(error))
            return
        _make_readable(root)
        language = _main_language(root, assets)
        shipped = _find_copies(root, gold_sha256)
        for name in shipped:
            (root / name).unlink()
        problem = _compile(replace(workspace, writable=True), sandbox)
        _make_readable(root)
        yield Submission(workspace, language, tuple(sorted({*shipped, *_find_copies(root, gold_sha256)})), problem)


def _compile(workspace: Mount, sandbox: Sandbox) -> str | None:
    root = workspace.source
    if not os.path.lexists(root / "compile.sh"):
        nested = next((name for name in _files(root) if name.endswith("/compile.sh")), None)
        return "it has no compile.sh at its root" + (f", only {printable(nested)}" if nested else "")
    mounts, env = offline_build_environment(sandbox)
    with Worker(sandbox, SandboxSpec((workspace, *mounts), limits=BUILD_LIMITS)) as worker:
        env |= {"HOME": worker.scratch, "LANG": "C.UTF-8"}
        finished = worker.run(Command(["bash", "-c", COMPILE_SCRIPT], sandbox.locate(workspace), env, COMPILE_SECONDS))
        if finished.status != 0:
            reason = "ran out of time" if finished.status is None else f"failed with status {finished.status}"
            return f"compile.sh {reason}:\n{log_tail(finished.stdout)}".strip()
        executable_check = worker.run(
            Command(["sh", "-c", "test -f executable && chmod a+rx executable"], sandbox.locate(workspace))
        )
    return None if executable_check.status == 0 else "compile.sh made no ./executable"


def _make_readable(root: Path) -> None:
    """Makes every file readable, because ProgramBench's harness runs as root and so ignores modes.

    Symlinks are left alone, and are followed only inside the sandbox.
    """
    root.chmod(0o755)
    for name, mode in trees.walk(root):
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            (root / name).chmod(trees.normalized_mode(mode))


def _files(root: Path) -> Iterator[str]:
    return (name for name, mode in trees.walk(root) if stat.S_ISREG(mode))


def _find_copies(root: Path, sha256: str) -> list[str]:
    def digest(name: str) -> str:
        with (root / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return [name for name in _files(root) if trees.is_compiled(root / name) and digest(name) == sha256]


def _main_language(root: Path, assets: Collection[str]) -> str | None:
    """Returns the language with the most bytes of source."""
    sizes = Counter[str]()
    for name in _files(root):
        path = PurePosixPath(name)
        own = name != "compile.sh" and name not in assets and IGNORED_FOLDERS.isdisjoint(path.parts)
        if own and path.suffix in LANGUAGES:
            sizes[LANGUAGES[path.suffix]] += (root / name).stat().st_size
    return max(sorted(sizes), key=sizes.__getitem__, default=None)
