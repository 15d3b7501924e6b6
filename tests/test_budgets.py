"""When a run stops, and what a seed fixes."""

import json

import pytest
from conftest import VERBS, cli, write_task

import fuzzgen
from fuzzgen.demo import DEMO
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

TALLY = DEMO / "tally.toml"


def test_a_seed_and_a_count_of_runs_fix_the_suite(tmp_path):
    for name, hash_seed in (("a", "1"), ("b", "2")):
        flags = ("--seed", 7, "--runs", 300, "--jobs", 1, "--out", tmp_path / name)
        assert cli("run", TALLY, *flags, prefix=["env", f"PYTHONHASHSEED={hash_seed}"]).returncode == 0
    one, other = ((tmp_path / name / "tally/suite/manifest.json").read_text() for name in "ab")
    assert one == other
    assert len(json.loads(one)["tests"]) > 10


def test_budgets_add_up_over_runs(tmp_path):
    first = fuzzgen.run(TALLY, runs=40, out=tmp_path)
    frozen = (first.suite / "manifest.json").stat().st_mtime_ns
    again = fuzzgen.run(TALLY, runs=40, out=tmp_path)
    assert (again.executions, again.stop_reason) == (40, "runs")
    assert (first.suite / "manifest.json").stat().st_mtime_ns == frozen
    further = fuzzgen.run(TALLY, runs=200, out=tmp_path)
    assert (further.executions, len(read_suite(first.suite.with_name("previous-suite")).tests)) == (200, first.tests)
    assert further.lines.covered > first.lines.covered
    fresh = fuzzgen.run(TALLY, target=10, fresh=True, out=tmp_path)
    assert fresh.stop_reason == "target"
    assert fresh.executions < 200


def test_with_no_budget_a_run_stops_on_a_plateau(tmp_path, monkeypatch):
    monkeypatch.setattr("fuzzgen.fuzzer.budget.PLATEAU_RUNS", 300)
    task = write_task(tmp_path, {"tool.c": VERBS})
    first, again = (fuzzgen.run(task, out=tmp_path / "out") for _ in range(2))
    assert (first.stop_reason, again.stop_reason, again.executions) == ("plateau", "plateau", first.executions)
