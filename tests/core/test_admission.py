"""Which cases enter the corpus, in what form, and what is recorded about the others."""

import pytest
from fakes import SECONDS_PER_RUN, case, command_of, make_fuzzer
from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.executor.conditions import DEFLAKE_RUNS
from fuzzgen.fuzzer import admit
from fuzzgen.fuzzer.admit import MAX_LOGGED_REFUSALS
from fuzzgen.fuzzer.revalidate import apply_retirements
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import KillsMutant
from fuzzgen.triage import FINDINGS


@pytest.fixture
def fuzzer():
    return make_fuzzer()


def test_a_case_is_credited_only_with_the_lines_and_branches_that_are_new(fuzzer):
    fuzzer.add("1 20")
    verdict = fuzzer.add("1 2 3 20 21", reason="inherited")
    assert (verdict.kept, verdict.lines, verdict.branches) == (True, 2, 1)
    assert (fuzzer.corpus.coverage.lines.covered, fuzzer.corpus.coverage.branches.covered) == (3, 2)


def test_a_case_with_no_gain_is_neither_triaged_nor_logged(fuzzer):
    fuzzer.add("1 2")
    assert fuzzer.add("2 1").reason == fuzzer.add("2 fail").reason == fuzzer.search("2")[0].reason == "no-gain"
    assert fuzzer.kept() == fuzzer.triage.screened == ["1 2"]
    assert fuzzer.refused() == {}


def test_an_authored_success_is_kept_as_it_is_for_a_new_set_of_features(fuzzer):
    fuzzer.add("1 2")
    assert fuzzer.add("2 realistic input").kept
    assert fuzzer.add("2 again").reason == "no-gain"
    assert fuzzer.kept() == ["1 2", "2 realistic input"]


def test_an_inherited_test_is_kept_whole_without_gain(fuzzer):
    fuzzer.add("1")
    verdict = fuzzer.add("1 padding", reason="inherited")
    assert (verdict.kept, verdict.lines) == (True, 0)
    assert fuzzer.kept() == fuzzer.triage.deflaked == ["1", "1 padding"]


def test_inheriting_a_stored_case_changes_its_reason_and_keeps_its_name(fuzzer):
    fuzzer.add("1", name="first")
    assert fuzzer.add("1", reason="inherited").kept
    assert [(entry.case.name, entry.reason) for entry in fuzzer.corpus.entries] == [("first", "inherited")]
    assert fuzzer.add("1", reason="inherited").detail == "the corpus has it already"


def test_a_case_that_kills_a_mutant_needs_no_gain_and_is_minimized_to_what_kills(fuzzer):
    fuzzer.add("1 2")
    mutant = KillsMutant(1, is_killed_by=lambda execution: "poison" in command_of(execution.case))
    assert fuzzer.evaluator.evaluate_one(policies.kills_mutant(case("1 2 poison padding"), mutant)).kept
    assert fuzzer.kept() == ["1 2", "1 poison"]


def test_code_that_only_search_has_reached_can_count_as_new(fuzzer):
    fuzzer.search("1 2")
    assert fuzzer.add("1 fail").reason == "no-gain"
    assert fuzzer.evaluator.evaluate_one(policies.single(case("1 fail"), ignore_search_coverage=True)).kept
    assert not fuzzer.evaluator.evaluate_one(policies.single(case("fail 1"), ignore_search_coverage=True)).kept


def test_minimizing_keeps_the_gain_and_the_exit_status_and_nothing_else(fuzzer):
    fuzzer.add("1")
    verdict = fuzzer.add("padding 1 2 fail more")
    assert command_of(verdict.case) == "2 fail"
    assert fuzzer.corpus.get(case_id(verdict.case)).points == BitMap([2])


def test_giving_a_case_again_after_it_was_minimized_adds_nothing(fuzzer):
    fuzzer.add("1")
    assert command_of(fuzzer.add("1 2", origin="user").case) == "2"
    assert fuzzer.add("1 2", origin="user").reason == "no-gain"


def test_a_models_case_keeps_its_arguments_and_its_name(fuzzer):
    verdict = fuzzer.add("1 padding", origin="agent", name="pads")
    assert (command_of(verdict.case), verdict.case.name) == ("1 padding", "pads")


def test_a_case_with_no_name_is_named_for_its_command_and_result(fuzzer):
    assert fuzzer.add("1").case.name == "tool prints"


@pytest.mark.parametrize("check", ["fails_screening", "fails_deflaking"])
def test_the_original_is_kept_if_triage_refuses_the_minimized_case(fuzzer, check):
    getattr(fuzzer.triage, check).add("1")
    assert fuzzer.add("1 padding").kept
    assert fuzzer.triage.screened == ["1", "1 padding"]
    assert (fuzzer.kept(), fuzzer.refused()) == (["1 padding"], {})


def test_a_bulk_case_gets_no_second_try_as_its_original(fuzzer):
    fuzzer.triage.fails_screening.add("1")
    assert fuzzer.search("1 padding")[0].reason == "date"
    assert fuzzer.triage.screened == ["1"]


def test_a_refused_case_leaves_its_lines_for_another(fuzzer):
    fuzzer.triage.fails_deflaking.add("1 2")
    refused = fuzzer.add("1 2")
    assert (refused.reason, refused.lines) == ("flaky", 2)
    assert fuzzer.corpus.coverage.lines.covered == 0
    assert fuzzer.add("1").lines == 1


def test_only_coverage_that_a_second_run_repeats_counts(fuzzer):
    assert fuzzer.add("1?").detail == "it does not reach the same code each time"
    assert fuzzer.add("2 3?").lines == 1
    assert fuzzer.corpus.coverage.lines.covered == 1


def test_a_case_loses_its_gain_to_one_that_was_stored_during_its_triage(tmp_path, monkeypatch):
    first = make_fuzzer(tmp_path / "corpus.db")
    second = make_fuzzer(tmp_path / "corpus.db")
    screen = first.triage.screen

    def screen_while_another_is_added(execution):
        second.add("1 2")
        return screen(execution)

    monkeypatch.setattr(first.triage, "screen", screen_while_another_is_added)
    assert first.add("1").detail == "another case got there first"
    assert first.kept() == ["1 2"]


@pytest.mark.parametrize(
    ("word", "reason"),
    [("crash", "crash"), ("hang", "hang"), ("silent", "dummy"), ("vanish", "unmeasured"), ("linger", "lingers")],
)
def test_a_case_that_is_plainly_unfit_is_refused_before_triage(fuzzer, word, reason):
    assert fuzzer.add(f"1 {word}").reason == reason
    assert fuzzer.refused() == {f"1 {word}": reason}
    assert fuzzer.kept() == fuzzer.triage.screened == []


def test_a_workers_death_is_a_harness_error_and_not_a_finding(fuzzer):
    for verdict in (fuzzer.add("1 lost"), *fuzzer.search("2 lost")):
        assert verdict.reason == "harness-error"
        assert verdict.reason not in FINDINGS
        assert "not a crash of the program" in verdict.detail


def test_deflaking_is_immediate_for_a_user_and_deferred_for_search(fuzzer):
    fuzzer.add("1")
    fuzzer.search("2")
    assert [entry.deflaked for entry in fuzzer.corpus.entries] == [True, False]
    assert (fuzzer.triage.screened, fuzzer.triage.deflaked) == (["1", "2"], ["1"])


def test_deflaking_is_no_longer_deferred_once_the_backlog_is_at_its_limit(fuzzer):
    fuzzer.evaluator.admission.limit_deferred_deflaking(1.5 * DEFLAKE_RUNS * SECONDS_PER_RUN)
    fuzzer.search("1", "2", "3")
    assert [entry.deflaked for entry in fuzzer.corpus.entries] == [False, False, True]


def test_a_deterministic_run_never_defers_deflaking():
    fuzzer = make_fuzzer(deterministic=True)
    fuzzer.evaluator.admission.limit_deferred_deflaking(1_000)
    fuzzer.search("1")
    assert fuzzer.triage.deflaked == ["1"]


def test_one_backup_is_stored_for_coverage_that_is_not_yet_deflaked(fuzzer):
    fuzzer.add("1")
    fuzzer.search("2", "1 needless", "2 backup", "2 surplus")
    assert [command_of(backup) for backup in fuzzer.corpus.store.backups(BitMap([1, 2]))] == ["2 backup"]
    assert fuzzer.kept() == ["1", "2"]


def test_search_backs_off_from_code_that_only_refused_cases_reach(fuzzer):
    fuzzer.triage.fails_screening.add("1")
    verdicts = fuzzer.search(*["1"] * 20)
    assert [number for number, verdict in enumerate(verdicts, 1) if verdict.reason == "date"] == [1, 2, 3, 4, 8, 16]


def test_search_waits_for_only_a_few_of_the_cases_that_time_out(fuzzer, monkeypatch):
    monkeypatch.setattr(admit, "CASES_BEFORE_FIRST_RERUN", 3)
    monkeypatch.setattr(admit, "CASES_PER_RERUN", 4)
    reasons = [verdict.reason for verdict in fuzzer.search(*["hang"] * 8)]
    assert reasons == ["slow", "slow", "hang", "slow", "slow", "slow", "hang", "slow"]


def test_a_slow_case_that_search_waits_for_can_be_kept(fuzzer, monkeypatch):
    monkeypatch.setattr(admit, "CASES_BEFORE_FIRST_RERUN", 0)
    assert fuzzer.search("1 slow")[0].kept


def test_only_the_first_refusals_of_each_reason_from_search_are_stored(fuzzer):
    fuzzer.search(*(f"crash x{number}" for number in range(MAX_LOGGED_REFUSALS + 5)), "vanish")
    first = {f"crash x{number}": "crash" for number in range(MAX_LOGGED_REFUSALS)}
    assert fuzzer.refused() == {**first, "vanish": "unmeasured"}


def test_the_limit_on_refusals_holds_across_runs_but_not_for_a_user(tmp_path):
    make_fuzzer(tmp_path / "corpus.db").search(*(f"crash x{number}" for number in range(MAX_LOGGED_REFUSALS)))
    resumed = make_fuzzer(tmp_path / "corpus.db")
    resumed.search("crash searched")
    resumed.add("crash given")
    assert "crash searched" not in resumed.refused()
    assert "crash given" in resumed.refused()


def test_a_refusal_is_forgotten_once_the_case_is_kept(fuzzer):
    fuzzer.triage.fails_screening.add("1")
    fuzzer.add("1")
    assert fuzzer.refused() == {"1": "date"}
    fuzzer.triage.fails_screening.clear()
    fuzzer.add("1")
    assert fuzzer.refused() == {}


def test_a_retired_test_is_refused_with_the_tasks_reason():
    fuzzer = make_fuzzer(retired={case_id(case("1")): "ties are unordered"})
    assert fuzzer.add("1", reason="inherited").detail == "the task has retired it: ties are unordered"
    assert [retired.case for retired in fuzzer.corpus.store.retired()] == [case("1")]


def test_a_case_that_minimizes_to_a_retired_test_is_refused():
    fuzzer = make_fuzzer(retired={case_id(case("1")): "unfair"})
    assert fuzzer.add("1 padding").reason == "retired"
    assert fuzzer.kept() == []


def test_code_that_only_a_retired_test_reached_is_no_gain(fuzzer):
    fuzzer.add("1")
    retired = fuzzer.add("1 2 3", reason="inherited").case
    apply_retirements(fuzzer.evaluator, {case_id(retired): "unfair"})
    assert fuzzer.kept() == ["1"]
    assert fuzzer.add("2 fail").reason == "no-gain"
    assert fuzzer.add("2 3 4").reason == "retired"
    assert fuzzer.add("2 4").lines == 1
