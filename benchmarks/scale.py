"""Memory on a large program and over many runs, and how freezing and checking grow with the suite."""

import json
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

import fuzzgen
from benchmarks import FUZZGEN, TASKS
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

TALLY = DEMO / "tally.toml"


def measure(options: Namespace) -> Iterator[str]:
    out = options.out / "scale"
    result, peak = watched(TASKS / "sqlite.toml", out, "--time", "60s")
    lines = fuzzgen.Share(**result["lines"])
    yield f"sqlite3 for 60 s: {result['tests']} tests, {lines} of lines, frozen in {result['freezing_seconds']} s"
    yield f"  fuzzgen's own processes, at their peak: {peak} MiB"
    for runs in (10_000, 100_000):
        yield f"The demo for {runs:,} runs: {watched(TALLY, out, '--runs', str(runs))[1]} MiB"
    for tests in (500, 5_000):
        freezing, checking = freeze_and_check(tests, out)
        yield f"{tests:,} tests: frozen in {freezing:.1f} s, checked in {checking:.2f} s"


def watched(task: Path, out: Path, *flags: str) -> tuple[dict, int]:
    """A run's result, and the most that it, its workers and gcovr held together. Compilers and programs don't count."""
    command, peak = [*FUZZGEN, "run", str(task), "--out", str(out), "--fresh", "--json", *flags], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [each for each in (root, *root.children(recursive=True)) if "python" in each.name()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.2)
        return json.loads(process.communicate()[0]), peak >> 20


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
