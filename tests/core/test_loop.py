"""The loop: how candidates reach their verdicts, and why it stops."""

import itertools
import threading
from dataclasses import dataclass, field

import pytest
from fakes import case, command_of, make_fuzzer

from fuzzgen.fuzzer import budget as budget_module
from fuzzgen.fuzzer import loop
from fuzzgen.fuzzer.budget import SPENT, CampaignBudget, Spent, StopReason
from fuzzgen.fuzzer.loop import fuzz
from fuzzgen.fuzzer.result import RunSummary
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.harness import Case, Step
from fuzzgen.proposers import policies

PATIENCE = 60  # seconds, after which a wait for another thread fails


@pytest.fixture
def fuzzer(monkeypatch):
    monkeypatch.setattr(loop, "TICK", 0.01)
    return make_fuzzer()


def budget_for(fuzzer, **limits):
    return CampaignBudget(Settings(**limits), fuzzer.corpus.metadata)


@dataclass
class ListProposer:
    """Proposes each command in a round of its own, and finishes after the last."""

    budget: CampaignBudget
    commands: object
    name: str = "list"
    parallel: bool = True
    uses_model: bool = False
    verdicts: list = field(default_factory=list)

    def __post_init__(self):
        self.commands = iter(self.commands)

    def propose(self):
        command = next(self.commands, None)
        if command is None:
            return "no more"
        if self.budget.take_runs(1):
            self.verdicts.extend((yield [policies.bulk(case(command))]))
        return None


@dataclass
class FunctionProposer:
    """Calls a function in each round, and proposes nothing."""

    function: object
    name: str = "function"
    parallel: bool = True
    uses_model: bool = False

    def propose(self):
        yield []
        return self.function()


def test_bulk_cases_share_a_batch_and_verdicts_come_in_the_order_proposed(fuzzer):
    candidates = [policies.bulk(case("1")), policies.single(case("2")), policies.bulk(case("crash"))]
    verdicts = fuzzer.evaluator.evaluate(candidates)
    assert [(command_of(each.case), each.reason) for each in verdicts] == [("1", None), ("2", None), ("crash", "crash")]
    assert fuzzer.executor.batches == [["1", "crash"]]


def test_an_invalid_case_is_never_run(fuzzer):
    verdict = fuzzer.evaluator.evaluate_one(policies.single(Case((Step(args=(b"a\0b",)),))))
    assert verdict.reason == "invalid"
    assert fuzzer.executor.singles == []


def test_a_proposer_sees_each_verdict_before_it_proposes_again(fuzzer):
    def proposals():
        (first,) = yield [policies.single(case("1 crash"))]
        (second,) = yield [policies.single(case("1" if first.reason == "crash" else "2"))]
        return command_of(second.case)

    assert fuzzer.evaluator.evaluate_proposals(proposals()) == "1"


@pytest.mark.parametrize("jobs", [1, 3])
def test_it_stops_after_exactly_the_runs_that_were_asked(fuzzer, jobs):
    budget = budget_for(fuzzer, runs=25)
    proposer = ListProposer(budget, itertools.cycle("123"))
    assert fuzz([proposer], fuzzer.evaluator, budget, jobs).stop_reason == StopReason.RUNS
    assert len(proposer.verdicts) == fuzzer.corpus.metadata.get(SPENT).runs == 25
    assert sorted(fuzzer.kept()) == ["1", "2", "3"]


def test_a_larger_budget_adds_only_the_difference(fuzzer):
    for runs in (4, 10):
        budget = budget_for(fuzzer, runs=runs)
        proposer = ListProposer(budget, itertools.repeat("1"))
        fuzz([proposer], fuzzer.evaluator, budget, jobs=1)
    assert len(proposer.verdicts) == 6


def test_it_stops_when_the_time_of_all_runs_together_is_spent(fuzzer):
    fuzzer.corpus.metadata.set(SPENT, Spent(seconds=3599.95))
    budget = budget_for(fuzzer, time="1h")
    result = fuzz([ListProposer(budget, itertools.repeat("1"))], fuzzer.evaluator, budget, jobs=1)
    assert result.stop_reason == StopReason.TIME
    assert fuzzer.corpus.metadata.get(SPENT).seconds >= 3600


def test_it_stops_at_the_target_share_of_lines(fuzzer):
    budget = budget_for(fuzzer, target=15)
    result = fuzz([ListProposer(budget, ["1", "20", "2", "3", "4"])], fuzzer.evaluator, budget, jobs=1)
    assert result.stop_reason == StopReason.TARGET
    assert fuzzer.kept() == ["1", "20", "2", "3"]


def test_a_plateau_is_counted_from_the_last_gain(fuzzer, monkeypatch):
    monkeypatch.setattr(budget_module, "PLATEAU_RUNS", 10)
    budget = budget_for(fuzzer)
    proposer = ListProposer(budget, ["1"] * 7 + ["2"] * 100)
    result = fuzz([proposer], fuzzer.evaluator, budget, jobs=1)
    assert (result.stop_reason, result.finished) == (StopReason.PLATEAU, {})
    assert len(proposer.verdicts) == 8 + 11


@pytest.mark.parametrize(
    ("limits", "runs", "model_is_working", "expected"),
    [
        ({}, 150_001, False, StopReason.PLATEAU),
        ({}, 150_000, False, None),
        ({}, 150_001, True, None),
        ({"time": "1h"}, 150_001, False, None),
        ({"runs": 200_000}, 150_001, False, None),
    ],
)
def test_a_plateau_needs_half_as_many_runs_again_no_budget_and_no_working_model(
    fuzzer, limits, runs, model_is_working, expected
):
    fuzzer.corpus.metadata.set(SPENT, Spent(runs=runs, runs_at_last_gain=100_000))
    assert budget_for(fuzzer, **limits).exhausted(50, model_is_working) == expected


def test_it_ends_when_every_proposer_has_finished(fuzzer):
    budget = budget_for(fuzzer)
    proposers = [ListProposer(budget, ["1"], "a"), ListProposer(budget, ["2", "3"], "b", parallel=False)]
    announced = []
    result = fuzz(proposers, fuzzer.evaluator, budget, 1, on_finish=lambda proposer, _: announced.append(proposer.name))
    assert (result.stop_reason, result.finished) == (StopReason.PLATEAU, {"a": "no more", "b": "no more"})
    assert sorted(announced) == ["a", "b"]
    assert sorted(fuzzer.kept()) == ["1", "2", "3"]


def test_ctrl_c_is_recorded_as_interrupted_whatever_the_jobs_find_afterwards(fuzzer):
    budget = budget_for(fuzzer)
    all_working = threading.Barrier(3, timeout=PATIENCE)

    def reach_a_plateau_after_ctrl_c():
        all_working.wait()
        assert budget.stopping.wait(PATIENCE)
        budget.take_runs(10 * budget_module.PLATEAU_RUNS)
        return "plateau"

    def press_ctrl_c():
        all_working.wait()
        raise KeyboardInterrupt

    result = fuzz([FunctionProposer(reach_a_plateau_after_ctrl_c)], fuzzer.evaluator, budget, 2, press_ctrl_c)
    assert budget.exhausted(0, model_is_working=False) == StopReason.PLATEAU
    assert result.stop_reason == StopReason.INTERRUPTED
    assert RunSummary(result.stop_reason).was_cut_short


def test_an_error_in_one_proposer_stops_the_others_and_is_raised(fuzzer):
    def fail():
        raise ZeroDivisionError

    budget = budget_for(fuzzer, time="1h")
    with pytest.raises(ZeroDivisionError):
        fuzz([ListProposer(budget, itertools.repeat("1")), FunctionProposer(fail)], fuzzer.evaluator, budget, jobs=1)


def test_cases_that_another_process_adds_count_towards_the_target(tmp_path):
    running = make_fuzzer(tmp_path / "corpus.db")
    other = make_fuzzer(tmp_path / "corpus.db")
    other.add("1 2")
    budget = budget_for(running, target=10, time=PATIENCE)
    result = fuzz([ListProposer(budget, itertools.repeat("padding"))], running.evaluator, budget, jobs=1)
    assert result.stop_reason == StopReason.TARGET


@pytest.mark.parametrize(("limits", "kept"), [({"time": "1h"}, "1 a b c"), ({"runs": 1}, "1")])
def test_the_end_of_the_time_cuts_minimizing_short_and_the_end_of_the_runs_does_not(fuzzer, monkeypatch, limits, kept):
    budget = budget_for(fuzzer, **limits)
    run_batch = fuzzer.executor.run_batch

    def run_for_two_hours(cases):
        monkeypatch.setattr(CampaignBudget, "_elapsed", 7200)
        assert budget.stopping.wait(PATIENCE)
        return run_batch(cases)

    fuzzer.executor.run_batch = run_for_two_hours
    fuzz([ListProposer(budget, ["1 a b c"])], fuzzer.evaluator, budget, jobs=1)
    fuzzer.add("2 a b c")
    assert fuzzer.kept() == [kept, "2"]


def test_ctrl_c_cuts_minimizing_short_and_the_case_is_kept(fuzzer):
    budget = budget_for(fuzzer)
    running = threading.Event()
    run_batch = fuzzer.executor.run_batch

    def run_until_ctrl_c(cases):
        running.set()
        assert budget.stopping.wait(PATIENCE)
        return run_batch(cases)

    def press_ctrl_c():
        assert running.wait(PATIENCE)
        raise KeyboardInterrupt

    fuzzer.executor.run_batch = run_until_ctrl_c
    fuzz([ListProposer(budget, ["1 a b c"])], fuzzer.evaluator, budget, 1, press_ctrl_c)
    assert fuzzer.kept() == ["1 a b c"]
