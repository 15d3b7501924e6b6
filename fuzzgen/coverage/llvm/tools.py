"""Finds llvm-profdata and llvm-cov of the compiler's own version: no other can be trusted to read its profiles."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox

LLVM_VARIABLE = "FUZZGEN_LLVM"
# Takes a major version, then patterns in which % stands for a tool. Prints each that exists, up to one that fits.
SEARCH_SCRIPT = """
major=$1; shift
for pattern; do
  cov=$(command -v "${pattern%\\%*}llvm-cov${pattern##*%}") || continue
  profdata=$(command -v "${pattern%\\%*}llvm-profdata${pattern##*%}") || continue
  version=$("$cov" --version | sed -n 's/.*LLVM version \\([0-9][0-9.]*\\).*/\\1/p')
  printf '%s\\t%s\\t%s\\n' "$version" "$cov" "$profdata"
  case $version in "$major".*) break ;; esac
done
"""


@dataclass(frozen=True)
class LlvmTools:
    version: str
    cov: str  # as the sandbox sees it
    profdata: str
    mounts: tuple[Mount, ...]


def find_tools(sandbox: Sandbox, major: str, beside: str, mounts: Sequence[Mount], install: str) -> LlvmTools:
    """Searches the folder in FUZZGEN_LLVM if that is set, and otherwise the folder `beside` the compiler and PATH.

    `mounts` are those that make the compiler's folder visible.
    """
    patterns = [f"{beside}/%", f"%-{major}", f"/usr/lib/llvm-{major}/bin/%", f"/usr/lib64/llvm{major}/bin/%", "%"]
    chosen = os.environ.get(LLVM_VARIABLE)
    if sandbox.uses_host and chosen:
        folder = Path(chosen).resolve()
        if not folder.is_dir():
            raise InputError(f"{LLVM_VARIABLE}: {chosen} is not a folder. Name the one that holds llvm-cov")
        wanted = (Mount(folder, "/toolchain/llvm/bin"), Mount(folder.parent / "lib", "/toolchain/llvm/lib"))
        mounts = [mount for mount in wanted if mount.source.is_dir()]
        patterns = [f"{sandbox.locate(mounts[0])}/%"]
    listing = script_output(sandbox, SEARCH_SCRIPT, major, *patterns, mounts=mounts)
    found = re.findall(r"^([\d.]+)\t(.+)\t(.+)$", listing, re.MULTILINE)
    for version, cov, profdata in found:
        if version.startswith(f"{major}."):
            return LlvmTools(version, cov, profdata, tuple(mounts))
    others = ", ".join(dict.fromkeys(version for version, _, _ in found))
    raise InputError(
        f"this compiler's coverage needs llvm-cov and llvm-profdata of LLVM {major}, but "
        f"{f'those found are of LLVM {others}' if others else 'none were found'}: {install}, "
        f"or let {LLVM_VARIABLE} name the folder that holds them"
    )
