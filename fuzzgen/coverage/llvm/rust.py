"""Rust, with or without cargo."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fuzzgen.coverage.llvm.calibration import calibrate
from fuzzgen.coverage.llvm.reader import LlvmMeter, build_environment
from fuzzgen.coverage.llvm.tools import find_tools
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.ownership import is_first_party
from fuzzgen.coverage.tool_runner import ask
from fuzzgen.coverage.toolchain import SYSTEM_PATH, Occasion, Recipe, Site, in_each_project
from fuzzgen.errors import InputError
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import Mount, Sandbox

MISSING = "Rust is not installed: install it with rustup, then run: rustup default stable"
ADVICE = "compiles it with cargo or rustc from PATH"

# cargo caps the lints of every crate that is not the project's own. Those stay plain, which keeps profiles small.
INSTRUMENTING_SHIM = """#!/bin/sh
case " $* " in
  *" --cap-lints "* | *" --crate-type proc-macro "* | *" --crate-name build_script_"*) exec {rustc} "$@" ;;
esac
exec {rustc} "$@" -Cinstrument-coverage -Cstrip=none \\
  -Cllvm-args=-runtime-counter-relocation -Cllvm-args=-instrprof-atomic-counter-update-all
"""
# Counters are placed before the optimiser runs, so this changes no line. Overflow checks stay as the project has them.
QUICK_RELEASE = {"OPT_LEVEL": "1", "LTO": "off", "CODEGEN_UNITS": "16", "DEBUG": "false"}

VENDOR = """mkdir -p .cargo && config=.cargo/config && { [ -f $config ] || config=$config.toml; } &&
{ grep -qs replace-with $config || { new=$(cargo vendor vendor/crates) && printf '\\n%s\\n' "$new" >>$config; }; }"""

# In an image, where rustup's variables are not ours to see.
FIND_SYSROOT = """
PATH=$PATH:/usr/local/cargo/bin:/root/.cargo/bin
for home in /usr/local/rustup /root/.rustup; do RUSTUP_HOME=$home rustc --print sysroot && exit; done
"""
PANIC = re.compile(rb"^thread '.*' (?:\(\d+\) )?panicked at ", re.MULTILINE)
PANIC_STATUS, PANIC_IN_OTHER_WORDS = 101, re.compile(rb"panic|crash", re.IGNORECASE)


class Rust:
    fills = False

    def __init__(self, sandbox: Sandbox) -> None:
        self.mounts, self._bin = find_rust(sandbox)
        description = ask(sandbox, '"$1/rustc" -vV', self._bin, mounts=self.mounts)
        facts = dict(re.findall(r"^(.+?): (.+)$", description, re.MULTILINE))
        if "LLVM version" not in facts:
            raise InputError(MISSING)
        self.version, self._host = f"rustc {facts['release']}", facts["host"]
        major = facts["LLVM version"].partition(".")[0]
        install = f"rustup component add llvm-tools, or apt-get install llvm-{major}"
        self._tools = find_tools(sandbox, major, f"{self._bin}/../lib/rustlib/{self._host}/bin", self.mounts, install)

    def fetch(self, command: str, source: Path) -> str | None:
        script = "cargo fetch" if "--target" in command else f"cargo fetch --target {self._host}"
        return in_each_project(script, "Cargo.toml", command, source)

    def vendor(self, command: str, source: Path) -> str | None:
        return in_each_project(VENDOR, "Cargo.toml", command, source)

    def recipe(self, occasion: Occasion) -> Recipe:
        env = {"PATH": f"{self._bin}:{SYSTEM_PATH}", "CARGO_HOME": occasion.cache, "CARGO_INCREMENTAL": "0"}
        env |= {"RUSTC": "rustc", "RUSTC_WRAPPER": ""}  # whatever the project's own settings name
        shims = {}
        if occasion.instrumented:
            shims["rustc"] = INSTRUMENTING_SHIM.format(rustc=shlex.quote(f"{self._bin}/rustc"))
            env |= {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in QUICK_RELEASE.items()}
        return Recipe(shims, env | build_environment(occasion), offline={"CARGO_NET_OFFLINE": "true"})

    def calibrate(self, site: Site) -> None:
        calibrate(site, self._tools, partial(is_first_party, site), ADVICE)

    def reader(self, site: Site, say: Callable[[str], None]) -> CoverageReader:
        return RustMeter(site, self._tools).announced(say)


class RustMeter(LlvmMeter):
    def crashed(self, outcome: Outcome) -> bool:
        """A panic in any thread, or one that the program's own hook has reworded."""
        reworded = outcome.status == PANIC_STATUS and PANIC_IN_OTHER_WORDS.search(outcome.stderr)
        return bool(reworded or PANIC.search(outcome.stderr))


def find_rust(sandbox: Sandbox) -> tuple[tuple[Mount, ...], str]:
    """What a room must be shown, and the folder in which it then finds rustc."""
    sysroot = _host_sysroot() if sandbox.uses_host else ask(sandbox, FIND_SYSROOT).strip()
    if not sandbox.uses_host or sysroot == "/usr":
        return (), f"{sysroot}/bin"
    mounts = tuple(Mount(Path(sysroot, part), f"/toolchain/rust/{part}") for part in ("bin", "lib"))
    return mounts, sandbox.locate(mounts[0])


def _host_sysroot() -> str:
    """The user's default toolchain. It is asked far from the source, which must not choose what runs on the host."""
    cargo_home = os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")
    if not (rustc := shutil.which("rustc") or shutil.which("rustc", path=f"{cargo_home}/bin")):
        raise InputError(MISSING)
    done = subprocess.run([os.path.abspath(rustc), "--print", "sysroot"], cwd="/", capture_output=True, check=False)
    if done.returncode:
        raise InputError(MISSING)
    return os.path.realpath(os.fsdecode(done.stdout.strip()))
