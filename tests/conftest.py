import io
import json
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import fuzzgen
from fuzzgen.fuzzer.budget import CampaignBudget, StopReason
from fuzzgen.process import tune
from fuzzgen.sandbox import open_sandbox

tune()

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["LITELLM_OFFLINE_MODE"] = "true"

BUILD_CACHE = "FUZZGEN_BUILD_CACHE"
SHARED_RESULTS = "FUZZGEN_TEST_SHARED_RESULTS"
AWKWARD = Path(__file__).parent / "awkward"

VERBS = r"""
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "one"))
        puts("first");
    else if (argc > 1 && !strcmp(argv[1], "two"))
        puts("second");
    else
        puts("usage: tool one|two");
    return 0;
}
"""


def pytest_configure(config):
    """Makes the folders that all workers and subprocesses share. Each run gets new ones, so nothing is ever stale."""
    config.addinivalue_line("markers", "slow: not in `make test-fast`, as it takes long or needs more than gcc")
    if not hasattr(config, "workerinput"):
        folder = tempfile.mkdtemp(prefix="fuzzgen-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        os.environ[BUILD_CACHE] = f"{folder}/builds"
        os.environ[SHARED_RESULTS] = f"{folder}/results"


def once_per_run(name, make):
    """Returns `make(folder)`, which is called by only one of the workers. Tests must not change the folder."""
    folder = Path(os.environ[SHARED_RESULTS]) / name
    folder.mkdir(parents=True, exist_ok=True)
    saved = folder.with_suffix(".pickle")
    with FileLock(folder.with_suffix(".lock")):
        if not saved.exists():
            saved.write_bytes(pickle.dumps(make(folder)))
        return pickle.loads(saved.read_bytes())


@pytest.fixture
def no_build_cache(monkeypatch):
    """For a test that must really build, or that patches how builds are made."""
    monkeypatch.delenv(BUILD_CACHE)


@pytest.fixture
def stops_with_the_model(monkeypatch):
    """Exploring ends when the model has finished, so that a test can give it more time than a slow machine needs."""
    exhausted = CampaignBudget.exhausted

    def or_finished(self, percent_of_lines, model_is_working):
        return exhausted(self, percent_of_lines, model_is_working) or (None if model_is_working else StopReason.PLATEAU)

    monkeypatch.setattr(CampaignBudget, "exhausted", or_finished)


@pytest.fixture(scope="session")
def sandbox():
    return open_sandbox("bwrap")


def run_awkward(out, sandbox):
    return fuzzgen.run(AWKWARD / "awkward.toml", corpus=[AWKWARD / "cases.jsonl"], time=0, out=out, sandbox=sandbox)


@pytest.fixture(scope="session")
def awkward_result():
    return once_per_run("awkward", lambda folder: run_awkward(folder / "an out folder é", "auto"))


def emptied(workspace):
    """Returns the workspace with an empty corpus. Tests share one, as opening it starts several workers."""
    workspace.corpus.store.clear()
    workspace.corpus.reload()
    return workspace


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


def write_tasks(folder: Path, **sources):
    """Writes a folder of task files, each for one C source and named by its keyword."""
    for name, source in sources.items():
        text = write_task(folder / name, {"tool.c": source}).read_text()
        (folder / f"{name}.toml").write_text(
            text.replace('"tool"', f'"{name}"', 1).replace('"source"', f'"{name}/source"')
        )
    return folder


def write_cases(path: Path, *cases):
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


FUZZGEN = [sys.executable, "-m", "fuzzgen"]


def cli(*args, prefix=(), **options):
    """Runs the command line as a user would. Whatever happens, the user must not see a traceback."""
    done = subprocess.run([*prefix, *FUZZGEN, *map(str, args)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def invoke(*args, cwd="."):
    """Like `cli`, but in this process, which saves the seconds that imports take. A traceback fails the test.

    Use `cli` where the process itself matters: its environment, input or signals, or what its children print.
    """
    from fuzzgen.cli.commands import app
    from fuzzgen.cli.errors import exit_on_error

    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        chdir(cwd),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
        exit_on_error(),
    ):
        app(list(map(str, args)), prog_name="fuzzgen")
    printed = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    done = subprocess.CompletedProcess(args, ended.value.code or 0, *printed)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextmanager
def running(*args, **options):
    command = [*FUZZGEN, *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        except AssertionError as failure:
            if process.poll() is not None and not process.stderr.closed:
                failure.add_note(f"fuzzgen had ended with status {process.returncode}:\n{process.stderr.read()}")
            raise
        finally:
            process.kill()


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return answer


def stored(out, task="tally"):
    """The ids of a task's kept cases, even while it runs."""
    try:
        with closing(sqlite3.connect(f"file:{out / task / 'corpus.db'}?mode=rw", uri=True, timeout=30)) as db:
            return {id for (id,) in db.execute("SELECT id FROM cases WHERE state = 'kept'")}
    except sqlite3.OperationalError:
        return set()


def bare_pytest(suite, program, *args, prefix=()):
    """Runs a suite under a pytest that cannot import fuzzgen."""
    start = "import sys, pytest; sys.modules['fuzzgen'] = None; sys.exit(pytest.main())"
    command = [*prefix, sys.executable, "-I", "-c", start, "-q", str(suite), *args]
    return subprocess.run(command, env={"FUZZGEN_EXECUTABLE": str(program)}, capture_output=True, text=True, cwd="/")


def processes_naming(text):
    """The command lines of live processes that hold `text`."""
    listing = subprocess.run(["ps", "-eww", "-o", "stat=,args="], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if text in line and not line.startswith("Z")]
