"""The Rust toolchain, with or without cargo."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from fuzzgen.coverage.llvm.calibration import calibrate
from fuzzgen.coverage.llvm.reader import LlvmCoverageReader, build_environment, profile_pattern
from fuzzgen.coverage.llvm.tools import find_tools
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.ownership import first_party_name
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.coverage.toolchain import SYSTEM_PATH, BuildContext, InstrumentedBuild, Recipe, in_each_project
from fuzzgen.errors import InputError
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import Mount, Sandbox

NOT_INSTALLED = "Rust is not installed: install it with rustup, then run: rustup default stable"
ADVICE = "compiles it with cargo or rustc from PATH"

# Paths are not remapped, so that each leads to its source. cargo caps the lints of every crate that is not the
# project's own. Those are not instrumented, which keeps profiles small.
INSTRUMENTING_SHIM = """#!/bin/sh
before=
for word; do
  shift
  case $before in --remap-path-prefix) ;; *)
    case $word in --remap-path-prefix | --remap-path-prefix=*) ;; *) set -- "$@" "$word" ;; esac ;;
  esac
  before=$word
done
case " $* " in
  *" --cap-lints "* | *" --crate-type proc-macro "* | *" --crate-name build_script_"*) exec {rustc} "$@" ;;
esac
exec {rustc} "$@" -Cinstrument-coverage -Cstrip=none \\
  -Cllvm-args=-runtime-counter-relocation -Cllvm-args=-instrprof-atomic-counter-update-all \\
  -Clink-arg={default_profile} -Clink-arg=-Wl,--defsym=__llvm_profile_filename=fuzzgen_profile_filename
"""
# rustc has no flag for the profile of a process whose environment names none, so the linker replaces that name.
DEFAULT_PROFILE = "const char fuzzgen_profile_filename[] = {name};"
# Counters are placed before the optimiser runs, so this changes no line. Overflow checks stay as the project has them.
FAST_RELEASE_PROFILE = {"OPT_LEVEL": "1", "LTO": "off", "CODEGEN_UNITS": "16", "DEBUG": "false"}

VENDOR = """mkdir -p .cargo && config=.cargo/config && { [ -f $config ] || config=$config.toml; } &&
{ grep -qs replace-with $config || { new=$(cargo vendor vendor/crates) && printf '\\n%s\\n' "$new" >>$config; }; }"""

# For use in an image, whose rustup variables are not available here.
FIND_SYSROOT = """
PATH=$PATH:/usr/local/cargo/bin:/root/.cargo/bin
for home in /usr/local/rustup /root/.rustup; do RUSTUP_HOME=$home rustc --print sysroot && exit; done
"""
PANIC = re.compile(rb"^thread '.*' (?:\(\d+\) )?panicked at ", re.MULTILINE)
PANIC_STATUS = 101
CUSTOM_PANIC = re.compile(rb"panic|crash", re.IGNORECASE)


class Rust:
    supports_auto_init = False

    def __init__(self, sandbox: Sandbox) -> None:
        self.mounts, self._bin = find_rust(sandbox)
        description = script_output(sandbox, '"$1/rustc" -vV', self._bin, mounts=self.mounts)
        fields = dict(re.findall(r"^(.+?): (.+)$", description, re.MULTILINE))
        if "LLVM version" not in fields:
            raise InputError(NOT_INSTALLED)
        self.version = f"rustc {fields['release']}"
        self._host = fields["host"]
        major = fields["LLVM version"].partition(".")[0]
        install = f"rustup component add llvm-tools, or apt-get install llvm-{major}"
        self._tools = find_tools(sandbox, major, f"{self._bin}/../lib/rustlib/{self._host}/bin", self.mounts, install)

    def fetch(self, command: str, source: Path) -> str | None:
        script = "cargo fetch" if "--target" in command else f"cargo fetch --target {self._host}"
        return in_each_project(script, "Cargo.toml", command, source)

    def vendor(self, command: str, source: Path) -> str | None:
        return in_each_project(VENDOR, "Cargo.toml", command, source)

    def recipe(self, context: BuildContext) -> Recipe:
        env = {"PATH": f"{self._bin}:{SYSTEM_PATH}", "CARGO_HOME": context.cache, "CARGO_INCREMENTAL": "0"}
        env |= {"RUSTC": "rustc", "RUSTC_WRAPPER": ""}  # whatever the project's own settings name
        offline = {"CARGO_NET_OFFLINE": "true"}
        if not context.instrumented:
            return Recipe({}, env, offline)
        env |= {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in FAST_RELEASE_PROFILE.items()}
        default_profile = shlex.quote(f"{context.cache}/default-profile.o")
        shim = INSTRUMENTING_SHIM.format(rustc=shlex.quote(f"{self._bin}/rustc"), default_profile=default_profile)
        source = DEFAULT_PROFILE.format(name=json.dumps(profile_pattern(context.counters), ensure_ascii=False))
        prologue = f"printf %s {shlex.quote(source)} | cc -x c -c -fPIC -o {default_profile} -"
        return Recipe({"rustc": shim}, env | build_environment(context), offline, prologue=prologue)

    def calibrate(self, build: InstrumentedBuild) -> None:
        calibrate(build, self._tools, first_party_name, ADVICE)

    def reader(self, build: InstrumentedBuild, say: Callable[[str], None]) -> CoverageReader:
        return RustCoverageReader(build, self._tools).warn_if_slow(say)


class RustCoverageReader(LlvmCoverageReader):
    def crashed(self, outcome: Outcome) -> bool:
        """Returns whether any thread panicked, even if the program's own panic hook changed the message."""
        reworded = outcome.status == PANIC_STATUS and CUSTOM_PANIC.search(outcome.stderr)
        return bool(reworded or PANIC.search(outcome.stderr))


def find_rust(sandbox: Sandbox) -> tuple[tuple[Mount, ...], str]:
    """Returns the mounts that a sandbox needs for Rust, and the folder of rustc inside it."""
    sysroot = _host_sysroot() if sandbox.uses_host else script_output(sandbox, FIND_SYSROOT).strip()
    if not sandbox.uses_host or sysroot == "/usr":
        return (), f"{sysroot}/bin"
    mounts = tuple(Mount(Path(sysroot, part), f"/toolchain/rust/{part}") for part in ("bin", "lib"))
    return mounts, sandbox.locate(mounts[0])


def _host_sysroot() -> str:
    """Returns the sysroot of the user's default toolchain.

    rustc runs outside the source tree, which must not choose what runs on the host.
    """
    cargo_home = os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")
    rustc = shutil.which("rustc") or shutil.which("rustc", path=f"{cargo_home}/bin")
    if not rustc:
        raise InputError(NOT_INSTALLED)
    done = subprocess.run([os.path.abspath(rustc), "--print", "sysroot"], cwd="/", capture_output=True, check=False)
    if done.returncode:
        raise InputError(NOT_INSTALLED)
    return os.path.realpath(os.fsdecode(done.stdout.strip()))
