"""The Go toolchain. The raw counters of `go build -cover` guide the fuzzer, and `go tool covdata` makes the reports."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from fuzzgen.coverage.go.calibration import calibrate
from fuzzgen.coverage.go.covdata import COVDATA
from fuzzgen.coverage.go.reader import GoCoverageReader, counters_environment
from fuzzgen.coverage.go.runtime import build_script, overlay_flag
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.coverage.toolchain import SYSTEM_PATH, BuildContext, InstrumentedBuild, Recipe, in_each_project
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox

GO_VARIABLE = "FUZZGEN_GO"
MIN_VERSION = (1, 20)  # the first with `go build -cover`
INSTALL = f"micromamba create -n go -c conda-forge go-nocgo, then put its `go` on PATH or name it in {GO_VARIABLE}"
FIND_GOROOT = "PATH=/usr/local/go/bin:$PATH GOTOOLCHAIN=local go env GOROOT"

# Covers every package below the source's root. Go takes only a relative path for that, and from where -C leads.
INSTRUMENTING_SHIM = """#!/bin/sh
here=. before= builds=
for word; do
  case $before in -C) here=$word ;; esac
  case $word in build | install) builds=yes ;; -C=*) here=${{word#-C=}} ;; esac
  before=$word
done
if [ "$builds" ]; then
  root=$(realpath --no-symlinks --relative-to="$here" {root})
  case $root in .) packages=./... ;; ..|*/..) packages=$root/... ;; *) packages=./...,$root/... ;; esac
  export GOFLAGS="$GOFLAGS -cover -covermode=atomic -coverpkg=$packages "{overlay}
fi
exec {go} "$@"
"""
# Go ships its standard library as source, and recent releases covdata too. Together they take 30 s to compile.
PRIMER = """
echo 'package main; import (_ "encoding/json"; _ "flag"; _ "regexp"); func main() {}' >main.go
go build main.go
go build -cover -covermode=atomic main.go
go tool -n covdata
"""
KEEP_COVDATA = f'cp "$(cd / && go tool -n covdata)" {COVDATA}'
VENDOR = '{ [ -d vendor ] || if [ "$(go env GOWORK)" ]; then go work vendor; else go mod vendor; fi; }'


class Go:
    supports_auto_init = False

    def __init__(self, sandbox: Sandbox) -> None:
        self.mounts, self._root = find_go(sandbox)
        description = script_output(sandbox, 'GOROOT=$1 "$1/bin/go" version', self._root, mounts=self.mounts)
        found = re.search(r"\bgo((\d+)\.(\d+)\S*)", description)
        if not found:
            raise InputError(f"Go is not installed: {INSTALL}")
        if (int(found[2]), int(found[3])) < MIN_VERSION:
            raise InputError(f"Go {found[1]} cannot measure a program's coverage, which takes 1.20 or later: {INSTALL}")
        self.version = f"go {found[1]}"

    def fetch(self, command: str, source: Path) -> str | None:
        if "GO111MODULE=off" in command:
            return None
        return in_each_project("{ [ -d vendor ] || go mod download; }", "go.mod", command, source)

    def vendor(self, command: str, source: Path) -> str | None:
        if "GO111MODULE=off" in command:
            return None
        return in_each_project(VENDOR, "go.mod", command, source)

    def recipe(self, context: BuildContext) -> Recipe:
        env = {"PATH": f"{self._root}/bin:{SYSTEM_PATH}", "GOROOT": self._root, "GOTOOLCHAIN": "local"}
        env |= {"GOCACHE": f"{context.cache}/build", "GOMODCACHE": f"{context.cache}/modules"}
        env |= {"GOFLAGS": "-modcacherw -buildvcs=false"}
        offline = {"GOPROXY": "off"}
        if not context.instrumented:
            return Recipe({}, env, offline, primer=PRIMER)
        runtime = f"{context.cache}/runtime"
        shim = INSTRUMENTING_SHIM.format(
            go=shlex.quote(f"{self._root}/bin/go"),
            root=shlex.quote(context.root),
            overlay=shlex.quote(f'"{overlay_flag(runtime)}"'),  # GOFLAGS has quoting of its own
        )
        env |= counters_environment(context.counters)
        prologue = build_script(self._root, runtime, context.counters)
        return Recipe({"go": shim}, env, offline, KEEP_COVDATA, prologue=prologue)

    def calibrate(self, build: InstrumentedBuild) -> None:
        calibrate(build, self.version)

    def reader(self, build: InstrumentedBuild, say: Callable[[str], None]) -> CoverageReader:
        return GoCoverageReader(build, self.version).warn_if_slow(say)


def find_go(sandbox: Sandbox) -> tuple[tuple[Mount, ...], str]:
    """Returns the mounts that a sandbox needs for Go, and the GOROOT inside it."""
    root = _host_goroot() if sandbox.uses_host else script_output(sandbox, FIND_GOROOT).strip()
    if not sandbox.uses_host or root.startswith("/usr/"):
        return (), root
    mount = Mount(Path(root), "/toolchain/go")
    return (mount,), sandbox.locate(mount)


def _host_goroot() -> str:
    chosen = os.environ.get(GO_VARIABLE)
    go = shutil.which(chosen) if chosen else shutil.which("go") or shutil.which("/usr/local/go/bin/go")
    if not go:
        raise InputError(f"{GO_VARIABLE}: {chosen} is not a program" if chosen else f"Go is not installed: {INSTALL}")
    done = subprocess.run([os.path.abspath(go), "env", "GOROOT"], cwd="/", capture_output=True, check=False)
    root = Path(os.fsdecode(done.stdout.strip()))
    if done.returncode or not (root / "bin/go").is_file():
        raise InputError(f"{go} cannot find its own GOROOT: {INSTALL}")
    return str(root.resolve())
