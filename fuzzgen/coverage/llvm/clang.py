"""C and C++ with clang."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fuzzgen.coverage.llvm.calibration import calibrate
from fuzzgen.coverage.llvm.reader import LlvmMeter, build_environment
from fuzzgen.coverage.llvm.tools import find_tools
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.ownership import is_in_tree
from fuzzgen.coverage.shims import FILL, clock_flags, compiler_shim, counter_flags
from fuzzgen.coverage.tool_runner import ask
from fuzzgen.coverage.toolchain import Occasion, Recipe, Site
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox

INSTRUMENT = (
    *("-fprofile-instr-generate", "-fcoverage-mapping", "-O0", "-fno-lto"),
    *("-mllvm", "-runtime-counter-relocation"),  # lets the counters live in their file
    "-Wno-unused-command-line-argument",  # which that is, when linking
    "-Wp,-U_FORTIFY_SOURCE",  # which needs the optimiser
)
HIDES_PATHS = ("-ffile-prefix-map=*", "-fcoverage-prefix-map=*", "-f*-compilation-dir=*")
STRIPS = ("-s", "-Wl,-s", "-Wl,--strip-all")
ADVICE = "compiles it with cc, clang, c++ or clang++ from PATH, not by an absolute path"

# Prints the path and version of `clang`, or else of the newest versioned one, and whether it has its profile runtime.
DESCRIBE = """
clang=$(command -v clang || ls -v /usr/bin/clang-[0-9]* | tail -n 1)
runtime=$("$clang" -### -fprofile-instr-generate -x c /dev/null 2>&1 | grep -o '/[^"]*libclang_rt.profile[^"]*')
echo "$clang" "$(readlink -f "$clang")" "$("$clang" -dumpversion)" "$([ -f "$runtime" ] && echo whole || echo bare)"
"""


class Clang:
    mounts: tuple[Mount, ...] = ()
    fills = True

    def __init__(self, sandbox: Sandbox) -> None:
        if not (found := re.match(r"(\S+) (\S+) ((\d+)[\d.]*) (\w+)", ask(sandbox, DESCRIBE))):
            raise InputError("clang is not installed: apt-get install clang libclang-rt-dev llvm")
        self._path, real_path, version, self._major, runtime = found.groups()
        if runtime != "whole":
            raise InputError(f"clang lacks its coverage runtime: apt-get install libclang-rt-{self._major}-dev")
        self.version = f"clang {version}"
        install = f"apt-get install llvm-{self._major}"
        self._tools = find_tools(sandbox, self._major, posixpath.dirname(real_path), (), install)

    def fetch(self, command: str, source: Path) -> None:
        return None

    def vendor(self, command: str, source: Path) -> None:
        return None

    def recipe(self, occasion: Occasion) -> Recipe:
        """Answers to gcc's names too, which many a Makefile has written into it."""
        flags, without = (
            (INSTRUMENT + counter_flags(occasion.threaded), HIDES_PATHS + STRIPS) if occasion.instrumented else ((), ())
        )
        last = [*flags, *(FILL if occasion.filled else ()), *clock_flags(occasion.moment)]
        c, cpp = (compiler_shim(self._path, [*mode, *last], without) for mode in ((), ("--driver-mode=g++",)))
        shims = dict.fromkeys(("cc", "gcc", "clang", f"clang-{self._major}"), c)
        shims |= dict.fromkeys(("c++", "g++", "clang++", f"clang++-{self._major}"), cpp)
        return Recipe(shims, build_environment(occasion))

    def calibrate(self, site: Site) -> None:
        calibrate(site, self._tools, partial(is_in_tree, site), ADVICE)

    def reader(self, site: Site, say: Callable[[str], None]) -> CoverageReader:
        return LlvmMeter(site, self._tools).announced(say)
