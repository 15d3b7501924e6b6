"""How many deflaking runs a case gets."""

import numpy as np
from fakes import case
from pyroaring import BitMap

from fuzzgen.coverage.model import Coverage
from fuzzgen.executor import Execution
from fuzzgen.harness import Case
from fuzzgen.triage.flake_risk import (
    CASES_BEFORE_TRUST,
    LOW_RISK_RERUNS,
    SCREENING_RUNS,
    TRUSTED_RERUNS,
    FlakeHistory,
    Risk,
    suspects,
)

FULL = 23
SEEDED = frozenset({("getrandom 0x4", 1)})


def reaching(*points):
    return Execution(case(""), coverage=Coverage(np.array(points, dtype=np.intp), work=1))


def history_of_steady_cases(sources):
    history = FlakeHistory()
    for _ in range(CASES_BEFORE_TRUST):
        assert history.reruns(reaching(1), Risk.NORMAL, sources, "c") == FULL
        history.record_pass(reaching(1), sources, FULL)
    return history


def test_go_gets_enough_runs_to_catch_one_flake_in_eight():
    runs = FlakeHistory().reruns(reaching(1), Risk.NORMAL, None, "go") + SCREENING_RUNS
    assert (7 / 8) ** runs < 1 / 1000


def test_a_case_gets_fewer_runs_only_if_steady_cases_used_the_same_random_sources():
    history = history_of_steady_cases(SEEDED)
    assert history.reruns(reaching(2), Risk.NORMAL, SEEDED, "c") == TRUSTED_RERUNS
    assert history.reruns(reaching(2), Risk.NORMAL, SEEDED | {("/dev/urandom", 1)}, "c") == FULL


def test_unknown_sources_are_never_trusted():
    assert history_of_steady_cases(None).reruns(reaching(2), Risk.NORMAL, None, "c") == FULL


def test_a_flake_that_fewer_runs_would_have_missed_ends_the_trust():
    history = history_of_steady_cases(SEEDED)
    history.record_flake(reaching(1, 3), SEEDED, reruns=TRUSTED_RERUNS + 1)
    assert history.reruns(reaching(2), Risk.NORMAL, SEEDED, "c") == FULL


def test_code_that_has_only_flaked_gets_twice_the_runs():
    history = history_of_steady_cases(SEEDED)
    history.record_flake(reaching(1, 3))
    assert history.reruns(reaching(1, 3, 4), Risk.LOW, None, "c") == 2 * FULL
    assert history.reruns(reaching(1, 4), Risk.LOW, None, "c") == LOW_RISK_RERUNS


def test_suspects_share_uncommon_code_with_a_flaky_case():
    stored = {f"other {number}": BitMap([0, 10 + number]) for number in range(20)}
    stored |= {"near": BitMap([0, 1]), "nearest": BitMap([0, 1, 2])}
    assert suspects(stored, [BitMap([0, 1, 2, 3])]) == ["nearest", "near"]


def test_a_flake_that_showed_late_gets_suspects_enough_runs_to_find_one_as_rare():
    history = FlakeHistory()
    suspect = Execution(Case(), coverage=Coverage(np.array([1]), 1))
    before = history.reruns(suspect, Risk.HIGH, None, "c")
    history.record_flake(suspect, reruns=40)
    runs = history.reruns(suspect, Risk.HIGH, None, "c")
    assert (1 - 1 / 40) ** runs < 1 / 1_000 < (1 - 1 / 40) ** before
