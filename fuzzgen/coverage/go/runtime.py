"""Adds runtime.go to the standard library of an instrumented build, through an overlay. GOROOT is not changed."""

import json
import shlex
from importlib.resources import files

# runtime.go calls mmap as these machines define it.
CONSTRAINT = "//go:build linux && (amd64 || arm64 || riscv64 || ppc64le || loong64)\n\n"
# The package that writes Go's coverage files: its folder since Go 1.23, and before.
WRITERS = ("internal/coverage/cfile", "runtime/coverage")
SILENCER = """package {package}

import "internal/coverage"

func init() {{ covProfileAlreadyEmitted = coverage.FuzzgenReplacesFiles }}
"""
OVERLAY = "overlay.json"


def overlay_flag(folder: str) -> str:
    return f"-overlay={folder}/{OVERLAY}"


def build_script(goroot: str, folder: str, default_counters: str) -> str:
    """Returns a script that writes the overlay in `folder`.

    A process whose environment names no folder for its counters uses `default_counters`. If this Go cannot compile
    the runtime, the overlay is left empty, and calibration finds that the counters are not mapped.
    """
    source = files(__package__).joinpath("runtime.go").read_text()
    default = f"\nconst fuzzgenDefaultFolder = {json.dumps(default_counters, ensure_ascii=False)}\n"
    lines = [f"mkdir -p {shlex.quote(folder)}", f"cd {shlex.quote(folder)}"]
    lines.append(_write("runtime.go", CONSTRAINT + source + default))
    for writer in WRITERS:
        added = {"internal/coverage": "runtime.go", writer: "silencer.go"}
        replace = {f"{goroot}/src/{package}/fuzzgen.go": f"{folder}/{file}" for package, file in added.items()}
        lines += [
            f"if [ -f {shlex.quote(f'{goroot}/src/{writer}/emit.go')} ]; then",
            _write("silencer.go", CONSTRAINT + SILENCER.format(package=writer.rpartition("/")[2])),
            _write(OVERLAY, json.dumps({"Replace": replace})),
            "fi",
        ]
    compile_runtime = shlex.join([f"{goroot}/bin/go", "build", overlay_flag(folder), "runtime/coverage"])
    lines.append(f"GOWORK=off {compile_runtime} || {_write(OVERLAY, '{}')}")
    return "\n".join(lines)


def _write(file: str, text: str) -> str:
    return f"printf %s {shlex.quote(text)} >{file}"
