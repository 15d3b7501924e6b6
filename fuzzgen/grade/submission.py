"""Builds a solver's submission as ProgramBench's harness does, but in the sandbox."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from fuzzgen.build import cache, trees
from fuzzgen.build.archives import scratch_folder, unpack
from fuzzgen.build.builder import log_tail
from fuzzgen.coverage import offline_build_environment
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.grade.answers import Answers
from fuzzgen.harness import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker

WORKSPACE = "/workspace"
COMPILE_SECONDS = 900  # the same limit as ProgramBench's harness
STASH = "/opt"  # where that harness moves ./executable to, and reads it, before it runs any test
COMPILE_SCRIPT = """
rm -f executable
[ -d .git ] || { git init -q && git add -A && git -c user.name=a -c user.email=a commit -qm a; } >/dev/null 2>&1
chmod +x compile.sh && ./compile.sh
"""
# Runs a command for a limited time, and prints the end of its output. The rest is never stored, however long it is.
# It prints the exit status to stderr, or None after a timeout. A process that the command leaves behind is not awaited.
KEEP_TAIL = """
import os, select, subprocess, sys, time
deadline = time.monotonic() + float(sys.argv[1])
reader, writer = os.pipe()
command = subprocess.Popen(sys.argv[2:], stdout=writer, stderr=writer)
tail = b""
status = None
while status is None and time.monotonic() < deadline:
    status = command.poll()
    if select.select([reader], [], [], 0.02)[0]:
        tail = (tail + os.read(reader, 1 << 20))[-65536:]
sys.stdout.buffer.write(tail)
print(status, file=sys.stderr)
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
    withheld: tuple[str, ...] = ()  # what was removed before the build, as it holds answers


@contextmanager
def build_submission(given: Path, answers: Answers, assets: Collection[str], sandbox: Sandbox) -> Iterator[Submission]:
    """Unpacks and builds a submission in a temporary folder.

    Answers and copies of the gold binary are removed before the build. A copy that exists afterwards is only reported.
    """
    with scratch_folder() as scratch:
        workspace = Mount(scratch / "workspace", WORKSPACE)
        try:
            submission = _build(given, workspace, answers, assets, sandbox)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            submission = Submission(workspace, problem="its folders are nested deeper than a path can name")
        yield submission


def _build(given: Path, workspace: Mount, answers: Answers, assets: Collection[str], sandbox: Sandbox) -> Submission:
    root = workspace.source
    try:
        unpack(given, root, sandbox)
    except InputError as error:
        return Submission(workspace, problem=str(error))
    trees.make_readable(root)  # ProgramBench's harness runs as root, and so ignores modes
    withheld = _remove_answers(root, answers)
    language = _main_language(root, assets)
    shipped = _find_copies(root, answers)
    for name in shipped:
        (root / name).unlink()
    problem = _compile(replace(workspace, writable=True), sandbox)
    trees.make_readable(root)
    gold_copies = tuple(sorted({*shipped, *_find_copies(root, answers)}))
    return Submission(workspace, language, gold_copies, problem, withheld)


def _remove_answers(root: Path, answers: Answers) -> tuple[str, ...]:
    """Removes what holds answers, and returns its names. If there is any, git's history goes too, which may hold it."""
    found: set[Path] = set()
    histories = []
    for name, _ in trees.walk(root, skip=lambda path: path.parent in found or path.parent.name == ".git"):
        path = root / name
        if path.name == ".git":
            histories.append(path)
        elif answers.are_in(path):
            found.add(path)
    for path in [*found, *histories] if found else []:
        if stat.S_ISDIR(path.lstat().st_mode):
            cache.remove(path)
        else:
            path.unlink()
    return tuple(sorted(str(path.relative_to(root)) for path in found))


def _compile(workspace: Mount, sandbox: Sandbox) -> str | None:
    root = workspace.source
    if not os.path.lexists(root / "compile.sh"):
        nested = next((name for name in _files(root) if name.endswith("/compile.sh")), None)
        return "it has no compile.sh at its root" + (f", only {printable(nested)}" if nested else "")
    mounts, env = offline_build_environment(sandbox)
    with Worker(sandbox, SandboxSpec((workspace, *mounts), limits=BUILD_LIMITS)) as worker:
        env |= {"HOME": worker.scratch, "LANG": "C.UTF-8"}
        folder = sandbox.locate(workspace)
        argv = [sandbox.python, "-ISc", KEEP_TAIL, str(COMPILE_SECONDS), "bash", "-c", COMPILE_SCRIPT]
        finished = worker.run(Command(argv, folder, env, COMPILE_SECONDS + 60))
        status = printable(finished.stderr[-400:].strip()) or finished.status
        if status != "0":
            reason = "ran out of time" if status in (None, "None") else f"failed with status {status}"
            return f"compile.sh {reason}:\n{log_tail(finished.stdout)}".strip()
        if worker.run(Command(["test", "-f", "executable"], folder)).status != 0:
            return "compile.sh made no ./executable"
        worker.run(Command(["sh", "-c", "test -x executable || chmod a+rx executable"], folder))
    return _symlink_problem(workspace, sandbox) if (root / "executable").is_symlink() else None


def _symlink_problem(workspace: Mount, sandbox: Sandbox) -> str | None:
    """Judges an ./executable that is a symlink. Raises FuzzgenError if its target did not outlive the build."""
    target = os.readlink(workspace.source / "executable")
    if os.path.normpath(os.path.join(STASH, target)) != os.path.normpath(os.path.join(WORKSPACE, target)):
        return (
            f"./executable is a relative symlink, to {printable(target)}, which breaks when ProgramBench moves it. "
            f"Copy the file, or link to it by its path in {WORKSPACE}"
        )
    with Worker(sandbox, SandboxSpec((workspace,))) as worker:
        if worker.run(Command(["test", "-f", "executable"], sandbox.locate(workspace))).status != 0:
            raise FuzzgenError(f"./executable links to {printable(target)}, but only {WORKSPACE} outlives the build")
    return None


def _files(root: Path) -> Iterator[str]:
    return (name for name, mode in trees.walk(root) if stat.S_ISREG(mode))


def _find_copies(root: Path, answers: Answers) -> list[str]:
    return [name for name in _files(root) if answers.is_gold(root / name)]


def _main_language(root: Path, assets: Collection[str]) -> str | None:
    """Returns the language with the most bytes of source."""
    sizes = Counter[str]()
    for name in _files(root):
        path = PurePosixPath(name)
        own = name != "compile.sh" and name not in assets and IGNORED_FOLDERS.isdisjoint(path.parts)
        if own and path.suffix in LANGUAGES:
            sizes[LANGUAGES[path.suffix]] += (root / name).stat().st_size
    return max(sorted(sizes), key=sizes.__getitem__, default=None)
