"""C and C++ with gcc: gcov's counters steer, and gcovr reports."""

import re
from collections.abc import Callable
from pathlib import Path

from fuzzgen.coverage.gcc.calibration import calibrate
from fuzzgen.coverage.gcc.reader import GccCoverageReader, counters_environment
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.shims import FILL, clock_flags, compiler_shim, counter_flags
from fuzzgen.coverage.tool_runner import ask
from fuzzgen.coverage.toolchain import Occasion, Recipe, Site
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox

# Warnings that -O0 itself can bring on. Silencing the others would change what configure scripts find.
TOLERATE = tuple(
    f"-Wno-error={name}" for name in ("cpp", "maybe-uninitialized", "format-overflow", "format-truncation")
)
INSTRUMENT = (
    *("--coverage", "-O0", "-fno-lto"),
    "-fprofile-abs-path",  # so that a source resolves whichever folder it was compiled from
    "-Wp,-U_FORTIFY_SOURCE",  # which needs the optimiser
    *TOLERATE,
)
FIRST_TO_FILL = 12
HIDES_PATHS = ("-ffile-prefix-map=*", "-fprofile-prefix-map=*", "-fprofile-dir=*")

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
        listing = ask(sandbox, LIST_COMPILERS)
        found = re.findall(r"^(\S*/(\S+)) ([\d.]+)$", listing, re.MULTILINE)
        if not found:
            raise InputError("gcc is not installed: apt-get install build-essential")
        self.version = "gcc " + ", ".join(dict.fromkeys(version for _, _, version in found))
        self.fills = all(int(version.partition(".")[0]) >= FIRST_TO_FILL for _, _, version in found)
        paths = {name: path for path, name, _ in reversed(found)}
        self._compilers = paths | {
            alias: paths[name] for alias, name in (("cc", "gcc"), ("c++", "g++")) if name in paths
        }

    def fetch(self, command: str, source: Path) -> None:
        return None

    def vendor(self, command: str, source: Path) -> None:
        return None

    def recipe(self, occasion: Occasion) -> Recipe:
        flags, without = (
            (INSTRUMENT + counter_flags(occasion.threaded), HIDES_PATHS) if occasion.instrumented else ((), ())
        )
        last = [*flags, *(FILL + TOLERATE if occasion.filled else ()), *clock_flags(occasion.moment)]
        shims = {name: compiler_shim(path, last, without) for name, path in self._compilers.items()}
        return Recipe(shims, counters_environment(occasion.counters) if occasion.instrumented else {})

    def calibrate(self, site: Site) -> None:
        calibrate(site)

    def reader(self, site: Site, say: Callable[[str], None]) -> CoverageReader:
        return GccCoverageReader(site).announced(say)
