"""Memory on a large program and over many runs, and how freezing and checking grow with the suite."""

import json
import subprocess
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import psutil

import fuzzgen
from benchmarks import FUZZGEN, TASKS, Table
from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusEntry
from fuzzgen.demo import DEMO
from fuzzgen.feedback import to_bitmap
from fuzzgen.fuzzer.finish import finish
from fuzzgen.fuzzer.result import RunSummary
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.harness import Case, Step
from fuzzgen.task import load_task

SAMPLE_SECONDS = 0.5
TALLY = DEMO / "tally.toml"


def measure_sqlite(options: Namespace) -> Table:
    result, peak = watched(TASKS / "sqlite.toml", options.out, "--time", "10m", "--seed", "1")
    lines = fuzzgen.Share(**result["lines"])
    raw = {key: result[key] for key in ("lines", "branches", "tests", "executions", "freezing_seconds", "health")}
    fit = "yes" if result["health"]["fit"] else "no"
    row = ["sqlite3", lines, f"{result['tests']:,}", fit, f"{result['freezing_seconds']:.0f}", f"{peak:,}"]
    return Table(["Program", "Lines", "Tests", "Fit", "Freezing, s", "Peak memory, MiB"], [row], raw | {"peak": peak})


def measure(options: Namespace) -> Table:
    out = options.out / "scale"
    table = Table(["On the demo's program", "Cost"])
    for runs in (10_000, 100_000):
        table.rows.append([f"Peak memory in {runs:,} runs", f"{watched(TALLY, out, '--runs', str(runs))[1]} MiB"])
    for tests in (500, 5_000):
        freezing, checking = freeze_and_check(tests, out)
        table.rows.append([f"Freezing {tests:,} tests", f"{freezing:.0f} s"])
        table.rows.append([f"Checking {tests:,} tests", f"{checking:.1f} s"])
    return table


def watched(task: Path, out: Path, *flags: str) -> tuple[dict, int]:
    """A run's result, and its peak memory in MiB."""
    printed, peak = with_peak_memory([*FUZZGEN, "run", str(task), "--out", str(out), "--fresh", "--json", *flags])
    return json.loads(printed), peak


def with_peak_memory(command: list[str]) -> tuple[str, int]:
    """What a command printed, and the most MiB that it, its jobs, its workers and gcovr held together.

    Compilers and programs do not count. A page that several processes share counts once.
    """
    peak = 0
    with tempfile.TemporaryFile("w+") as printed, subprocess.Popen(command, stdout=printed) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(map(_own_memory, (root, *root.children(recursive=True)))))
            time.sleep(SAMPLE_SECONDS)
        printed.seek(0)
        return printed.read(), peak >> 20


def _own_memory(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.memory_full_info().pss) if "python" in process.name() else 0
    return 0


def freeze_and_check(tests: int, out: Path) -> tuple[float, float]:
    """The cases go straight into the corpus, not deflaked and as inherited tests, so that all are selected."""
    settings = Settings(out=out, fresh=True)
    cases = [Case((Step(stdin=b"2024-01-01 food %d.50\n" % number),), name="an amount") for number in range(tests)]
    with open_workspace(load_task(TALLY), settings, fuzzgen.Watcher(), exclusive=True) as workspace:
        for execution in map(workspace.executor.run, cases):
            points = to_bitmap(workspace.evaluator.feedback.features(execution))
            entry = CorpusEntry(case_id(execution.case), execution.case, "inherited", points, execution.observation)
            workspace.corpus.store.add(entry)
        result = finish(workspace, settings, RunSummary())
    started = time.perf_counter()
    assert fuzzgen.check(result.suite, result.gold).passed == tests
    return result.freezing_seconds, time.perf_counter() - started
