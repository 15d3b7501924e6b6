import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fuzzgen.sandbox import open_sandbox

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["LITELLM_OFFLINE_MODE"] = "true"


@pytest.fixture(scope="session")
def sandbox():
    return open_sandbox("bwrap")


def write_task(folder: Path, files: dict, command="cc -O2 -o tool *.c", language="c", executable="tool", more=""):
    """Writes a source tree and its task file, and returns the task file. `more` follows the keys of [build]."""
    for name, text in files.items():
        path = folder / "source" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    task = folder / "tool.toml"
    task.write_text(
        f'name = "tool"\nlanguage = "{language}"\n[source]\npath = "source"\n'
        f"[build]\ncommand = {json.dumps(command)}\nexecutable = {json.dumps(executable)}\n{more}"
    )
    return task


def write_cases(path: Path, *cases):
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


FUZZGEN = [sys.executable, "-m", "fuzzgen"]


def cli(*args, prefix=(), **options):
    """Runs the command line as a user would. Whatever happens, the user must not see a traceback."""
    done = subprocess.run([*prefix, *FUZZGEN, *map(str, args)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def bare_pytest(suite, program, *args, prefix=()):
    """Runs a suite under a pytest that cannot import fuzzgen."""
    start = "import sys, pytest; sys.modules['fuzzgen'] = None; sys.exit(pytest.main())"
    command = [*prefix, sys.executable, "-I", "-c", start, "-q", str(suite), *args]
    return subprocess.run(command, env={"FUZZGEN_EXECUTABLE": str(program)}, capture_output=True, text=True, cwd="/")


def processes_naming(text):
    """The command lines of live processes that hold `text`."""
    listing = subprocess.run(["ps", "-eww", "-o", "stat=,args="], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if text in line and not line.startswith("Z")]
