"""What lets a large program fit: sparse reading, postponed gains, upstream's test files, and parts of the whole."""

import hashlib
import random

import numpy as np
import pytest
from conftest import bare_pytest, write_cases, write_task
from hypothesis import given
from hypothesis import strategies as st

import fuzzgen
from fuzzgen.coverage import sums
from fuzzgen.coverage.gcc import gcov, gcovr
from fuzzgen.coverage.model import Coverage, Point
from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageMap
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_view
from fuzzgen.harness import Case, Outcome, Step, dumps, encode_files
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.proposers.search import postponed
from fuzzgen.proposers.search.embedded_inputs import embedded_inputs
from fuzzgen.sandbox import asset_pack
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import load_task
from fuzzgen.triage import RefusalReason

COUNTERS = st.integers(0, 11)
PARTS = {
    "main.c": '#include "part.h"\nint main(int n, char **v) {\n    return n > 1 ? other(n) : twice(n);\n}\n',
    "part.h": "int other(int);\nstatic int twice(int n) {\n  if (n > 5)\n    return 9;\n  return 2 * n + 1;\n}\n",
    "lib/other.c": (
        '#include "../part.h"\nint other(int n) {\n    // GCOVR_EXCL_START\n    if (n > 7)\n        return 8;\n'
        "    // GCOVR_EXCL_STOP\n    return twice(n);\n}\n"
    ),
}


@given(
    st.lists(st.dictionaries(COUNTERS, st.sampled_from([-1, 1, 2])), min_size=1),
    st.dictionaries(COUNTERS, st.integers(1, 5)),
)
def test_reading_by_the_counters_that_ran_gives_the_points_whose_sum_is_positive(points, counts):
    expected = [at for at, terms in enumerate(points) if sum(w * counts.get(c, 0) for c, w in terms.items()) > 0]
    numbers, values = np.array(sorted(counts.items()), np.int64).reshape(-1, 2).T
    for counters in (12, 2 * sums.MIN_SPARSE_COUNTERS):
        assert sums.Weights.of(points, counters).read_sparse(numbers, values).points.tolist() == expected


def test_while_triage_cannot_keep_up_small_gains_wait_and_the_largest_goes_first():
    coverage = CoverageMap([Point("a.c", line, "f") for line in range(20)])
    waiting = postponed.Postponed(coverage)
    for _ in range(postponed.KEPT_WITHOUT_LIMIT + 60):
        waiting.observe(Verdict(Execution(Case()), lines=1), waiting.min_gain)
    cases = {name: Case((Step((name.encode(),)),)) for name in ("small", "large", "covered since")}
    for name, points in zip(cases, ([0, 1], [2, 3, 4], [5, 6, 7, 8]), strict=True):
        execution = Execution(cases[name], (Outcome(0),), Coverage(np.array(points), 1))
        waiting.observe(Verdict(execution, RefusalReason.NO_GAIN), waiting.min_gain)
    assert waiting.min_gain > 4 and waiting.next_case() is None
    coverage.add(np.array([5, 6, 7, 8]), deflaked=True)
    waiting.record_runs(10_000)
    assert list(iter(waiting.next_case, None)) == [cases["large"], cases["small"]]


def test_the_input_is_taken_from_a_test_with_sections():
    text = b"--TEST--\r\nsums\r\n--FILE--\r\nshow 1 + 2\r\n--EXPECT--\r\n3\r\n"
    assert embedded_inputs(".phpt", text) == [b"show 1 + 2\r\n"]
    assert embedded_inputs(".txt", b"-- a comment --\nshow 1\n") == []


def test_a_tcl_script_becomes_sessions_that_repeat_the_definitions_they_need():
    filler = "".join(f"check t{n} {{\n  SHOW {n} AND {'9' * 300}\n}} {{{n}}}\n" for n in range(6))
    text = "if {plain words} {}\ncheck a {\n  MAKE basket;\n} {}\ncheck b {MAKE $name;} {}\n" + filler
    first, second = embedded_inputs(
        ".test", (text + "do_test c {\n  run {COUNT basket}\n} {expected words}\n").encode()
    )
    assert first.startswith(b"MAKE basket;\nSHOW 0 ") and b"name" not in first
    assert second.startswith(b"MAKE basket;\nSHOW 5 ") and second.endswith(b";\nCOUNT basket;\n")


def run_parts(folder, more=""):
    task = write_task(folder, PARTS, "cc -o tool main.c lib/other.c", more=more)
    cases = write_cases(folder / "cases.jsonl", {}, {"args": ["a"]})
    return fuzzgen.run(task, out=folder / "out", corpus=[cases], time=0)


def test_gcovr_gives_the_same_figures_in_parts(tmp_path, monkeypatch, no_build_cache):
    whole = run_parts(tmp_path / "whole")
    monkeypatch.setattr(gcovr, "GROUP_BYTES", 0)
    monkeypatch.setattr(gcov, "OBJECTS_AT_ONCE", 1)
    in_parts = run_parts(tmp_path / "parts")
    assert (in_parts.lines, in_parts.branches, in_parts.functions) == (whole.lines, whole.branches, whole.functions)
    assert whole.lines == fuzzgen.Share(7, 8)  # the excluded lines do not count


def test_a_task_can_aim_at_a_part_of_the_source(tmp_path):
    result = run_parts(tmp_path, '[coverage]\ninclude = ["lib"]')
    assert result.lines == fuzzgen.Share(2, 2)
    with pytest.raises(fuzzgen.InputError, match="include: the source has no 'library'"):
        run_parts(tmp_path, '[coverage]\ninclude = ["library"]')


def test_large_assets_reach_every_worker_and_a_change_to_one_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(asset_pack, "MIN_BYTES", 1)
    source = '#include <unistd.h>\nint main(int n, char **v) {\n    execlp("sh", "sh", "-c", v[1], NULL);\n}\n'
    files = {"tool.c": source, "data/a": "apples\n", "data/empty": "", "data/é": "pears\n"}
    task = write_task(tmp_path, files, more='[program]\nassets = ["data"]')
    (tmp_path / "source/data/noise").write_bytes(random.Random(0).randbytes(99))
    cases = write_cases(
        tmp_path / "cases.jsonl",
        {"args": ["cat data/a data/é; echo apples >data/a; echo 1 >data/empty"], "origin": "agent"},
    )
    result = fuzzgen.run(task, out=tmp_path / "out", corpus=[cases], time=0)
    ((outcome,),) = (test.expected for test in read_suite(result.suite).tests)
    assert outcome.stdout == b"apples\npears\n" and list(outcome.effects) == [b"data/empty"]
    assert bare_pytest(result.suite, result.gold).returncode == 0
    with open_view(load_task(task), Settings(out=tmp_path / "out"), Watcher()) as view:
        target = view.target
        as_stored_by_the_first_release = [target.build.key, target.settings, encode_files(target.assets), target.checks]
        assert target.key == hashlib.sha256(dumps(as_stored_by_the_first_release)).hexdigest()
        assert read_suite(result.suite, target.assets).assets is target.assets
