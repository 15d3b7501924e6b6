"""Checks that a built executable is a standalone binary, and whether it may start threads."""

import os
import re
from pathlib import Path

from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import Command, Mount, Sandbox, SandboxSpec, Worker

MAX_SUGGESTIONS = 5
# The shell's form of `find_binary`: it changes $EXECUTABLE from libtool's wrapper to the program.
UNWRAP = """wrapped=$(dirname -- "$EXECUTABLE")/.libs/$(basename -- "$EXECUTABLE")
if [ -f "$wrapped" ] && [ "$(head -c 2 -- "$EXECUTABLE")" = '#!' ]; then EXECUTABLE=$wrapped; fi"""

# Prints "never" if neither a dynamic executable nor its libraries refer to a function that starts threads, or to
# fork, after which two processes share the counters.
# The C and C++ runtimes are skipped, since they define those functions.
DETECT_THREADS = r"""
libraries=$(ldd "$0" | grep -o '/[^ ]*') || exit
others=$(echo "$libraries" | grep -Ev '/(libc|libpthread|libstdc\+\+|libgcc_s|ld-linux[^/]*)\.so')
imports=$(nm -Du "$0" $others) || exit
echo "$imports" | grep -qE ' (fork|forkpty|_Fork)(@|$)' && exit
grep -qE 'pthread_create|thrd_create|_M_start_thread|timer_create' "$0" $others
[ $? = 1 ] && echo never
"""


def find_binary(tree: Path, executable: str) -> str:
    """Returns the path of the ELF file that the build left at `executable`, or behind libtool's wrapper there.

    Raises FuzzgenError if there is none. `tree` must have been through `trees.confine`.
    """
    if not os.path.isfile(tree / executable):
        built = [str(path.relative_to(tree)) for path in sorted(tree.rglob("*")) if _is_program(path)]
        built.sort(key=lambda path: Path(path).name != Path(executable).name)
        hint = f"it made {printable(', '.join(built[:MAX_SUGGESTIONS]))}" if built else "it made no program at all"
        raise FuzzgenError(f"build.executable: the build left no file {executable!r} below the source's root; {hint}")
    wrapped = Path(executable).parent / ".libs" / Path(executable).name
    for path in (executable, str(wrapped)):
        if os.path.isfile(tree / path) and _is_elf(tree / path):
            return path
    raise FuzzgenError(
        f"build.executable: {executable!r} is a script or other file, not a compiled program. "
        "Name the binary that it starts"
    )


def require_standalone(executable: Path, sandbox: Sandbox, log: Path) -> None:
    """Raises FuzzgenError if the executable, a copy beside the build tree, needs a library from that tree."""
    libraries = _run_script_on(executable, 'ldd "$0"', sandbox)
    from_tree = re.escape(os.fsencode(executable.parent))  # visible without a sandbox
    if project_libraries := re.findall(rb"(\S+) => (?:not found|%s)" % from_tree, libraries):
        raise FuzzgenError(
            f"build.executable: it needs {printable(b', '.join(project_libraries))}, "
            f"but must run without its build tree, and fuzzgen could not link that in (see {log}). "
            "Let build.command compile the library and link it statically: list its sources or its archive in the "
            "executable's link, and make any SHARED of CMake or shared_library of meson a static one"
        )


def may_start_threads(executable: Path, sandbox: Sandbox) -> bool:
    return _run_script_on(executable, DETECT_THREADS, sandbox) != b"never\n"


def _run_script_on(executable: Path, script: str, sandbox: Sandbox) -> bytes:
    mount = Mount(executable, "/program/executable")
    with Worker(sandbox, SandboxSpec((mount,))) as worker:
        return worker.run(Command(["sh", "-c", script, sandbox.locate(mount)])).stdout


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK) and ".so" not in path.suffixes and _is_elf(path)


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
