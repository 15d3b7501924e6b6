"""The gcc toolchain for C and C++. Raw gcov counters guide the fuzzer, and gcovr makes the reports."""

import re
from collections.abc import Callable
from pathlib import Path

from fuzzgen.coverage.gcc.calibration import calibrate
from fuzzgen.coverage.gcc.reader import GccCoverageReader, counters_environment
from fuzzgen.coverage.gcc.runtime import REPLACED_FLAGS, build_script, runtime_flags
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.shims import AUTO_INIT_FLAGS, clock_flags, compiler_shim, counter_flags
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.coverage.toolchain import BuildContext, InstrumentedBuild, Recipe
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox

# Warnings that -O0 itself can cause. Silencing the others would change what configure scripts detect.
NO_ERROR_FLAGS = tuple(
    f"-Wno-error={name}" for name in ("cpp", "maybe-uninitialized", "format-overflow", "format-truncation")
)
INSTRUMENT_FLAGS = (
    *("--coverage", "-O0", "-fno-lto"),
    "-fprofile-abs-path",  # so that a source resolves whichever folder it was compiled from
    "-Wp,-U_FORTIFY_SOURCE",  # which needs the optimiser
    *NO_ERROR_FLAGS,
)
MIN_GCC_FOR_AUTO_INIT = 12
PATH_REMAPPING_FLAGS = ("-ffile-prefix-map=*", "-fprofile-prefix-map=*", "-fprofile-dir=*")

# Prints the path and version of every native gcc and g++ on PATH, plain, versioned or with the machine's triplet.
LIST_COMPILERS = """
machine=$(gcc -dumpmachine) || exit
IFS=:
for folder in $PATH; do
  for stem in gcc g++ "$machine-gcc" "$machine-g++"; do
    for path in "$folder/$stem" "$folder/$stem"-[0-9]*; do
      if [ -x "$path" ]; then echo "$path" "$("$path" -dumpfullversion)"; fi
    done
  done
done
"""


class Gcc:
    mounts: tuple[Mount, ...] = ()

    def __init__(self, sandbox: Sandbox) -> None:
        listing = script_output(sandbox, LIST_COMPILERS)
        found = re.findall(r"^(\S*/(\S+)) ([\d.]+)$", listing, re.MULTILINE)
        if not found:
            raise InputError("gcc is not installed: apt-get install build-essential")
        self.version = "gcc " + ", ".join(dict.fromkeys(version for _, _, version in found))
        self.supports_auto_init = all(
            int(version.partition(".")[0]) >= MIN_GCC_FOR_AUTO_INIT for _, _, version in found
        )
        self._versions = {path: version for path, _, version in found}
        paths = {name: path for path, name, _ in reversed(found)}
        self._compilers = paths | {
            alias: paths[name] for alias, name in (("cc", "gcc"), ("c++", "g++")) if name in paths
        }

    def fetch(self, command: str, source: Path) -> None:
        return None

    def vendor(self, command: str, source: Path) -> None:
        return None

    def recipe(self, context: BuildContext) -> Recipe:
        common = [*(AUTO_INIT_FLAGS + NO_ERROR_FLAGS if context.filled else ()), *clock_flags(context.build_time)]
        if not context.instrumented:
            return Recipe({name: compiler_shim(path, common) for name, path in self._compilers.items()})
        flags = [*INSTRUMENT_FLAGS, *counter_flags(context.threaded), *common]
        runtimes = {path: f"{context.cache}/gcov-{self._versions[path]}" for path in self._compilers.values()}
        shims = {
            name: compiler_shim(path, [*flags, *runtime_flags(runtimes[path])], PATH_REMAPPING_FLAGS + REPLACED_FLAGS)
            for name, path in self._compilers.items()
        }
        builders = {folder: path for path, folder in runtimes.items()}
        prologue = "".join(build_script(path, folder, context.counters) for folder, path in builders.items())
        return Recipe(shims, counters_environment(context.counters), prologue=prologue)

    def calibrate(self, build: InstrumentedBuild) -> None:
        calibrate(build)

    def reader(self, build: InstrumentedBuild, say: Callable[[str], None]) -> CoverageReader:
        return GccCoverageReader(build).warn_if_slow(say)
