"""Builds the runtime that maps a program's gcov counters to a file, and gives the flags that link it.

gcc looks in a -B folder first for its assembler and its libraries. The assembler there gathers all counters in one
section, which every linker keeps together. The libgcov there has runtime.c added to it.
"""

import json
import shlex
from importlib.resources import files

# Without these, gcc wraps the calls in dumps and resets, and takes it that `exec` always returns.
PLAIN_CALLS = ("fork", "execl", "execle", "execlp", "execv", "execve", "execvp")
# The assembler needs its input in a file, and libgcov must be linked after every object.
REPLACED_FLAGS = ("-pipe", "-lgcov")

ASSEMBLER = r"""#!/bin/sh
for input; do :; done
section='^\([[:space:]]*\.section[[:space:]]*\)\.bss\.__gcov0\.[^,]*'
if grep -qs -e "$section" -- "$input"; then sed -i "s/$section/\1fuzzgen_counters/" -- "$input" || exit; fi
exec as "$@"
"""
# If this fails, the build goes on with the usual libgcov, and calibration finds that the counters are not mapped.
BUILD = """(
  mkdir -p {folder} && cd {folder} &&
  printf %s {assembler} >as && chmod 755 as &&
  printf %s {source} >runtime.c &&
  {compiler} -x c -c -O2 -fPIC -w {default_folder} -DPAGE_BYTES="$(getconf PAGESIZE)" runtime.c &&
  objcopy --redefine-sym __gcov_init=__fuzzgen_libgcov_init "$({compiler} -print-file-name=libgcov.a)" partial.a &&
  ar rs partial.a runtime.o && mv partial.a libgcov.a
) || :
"""


def runtime_flags(folder: str) -> list[str]:
    """Returns the flags for a compiler whose runtime is in `folder`."""
    return [f"-B{folder}/", "-fdata-sections", *(f"-fno-builtin-{name}" for name in PLAIN_CALLS)]


def build_script(compiler: str, folder: str, default_counters: str) -> str:
    """Returns a script that builds the compiler's runtime in `folder`.

    A process whose environment names no folder for its counters uses `default_counters`.
    """
    words = {
        "compiler": compiler,
        "folder": folder,
        "assembler": ASSEMBLER,
        "source": files(__package__).joinpath("runtime.c").read_text(),
        "default_folder": f"-DDEFAULT_FOLDER={json.dumps(default_counters, ensure_ascii=False)}",
    }
    return BUILD.format_map({name: shlex.quote(word) for name, word in words.items()})
