"""Selecting the suite's tests, and replacing those that fail a late check."""

from collections import Counter

import pytest
from fakes import case, command_of, make_fuzzer

from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.fuzzer.verify_selection import DEFLAKE_BATCH, select_verified_tests
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, KillsMutant, Policy
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.minimize import NO_EFFORT


@pytest.fixture
def fuzzer():
    return make_fuzzer()


def store_whole(fuzzer, command, authored=False):
    """Admits a case without minimizing or deflaking it, even if generated cases reach all that it does."""
    policy = Policy(effort=NO_EFFORT, defer_deflaking=True, authored=authored, ignore_search_coverage=True)
    assert fuzzer.evaluator.evaluate_one(Candidate(case(command), policy)).kept


def selected(fuzzer, **options):
    return [command_of(test.case) for test in select_verified_tests(fuzzer.evaluator, fuzzer.triage, 2, **options)]


def test_a_redundant_case_is_neither_selected_nor_deflaked_but_stays_in_the_corpus(fuzzer):
    store_whole(fuzzer, "1")
    store_whole(fuzzer, "1 2")
    assert selected(fuzzer) == fuzzer.triage.deflaked == ["1 2"]
    assert fuzzer.kept() == ["1", "1 2"]


def test_many_small_tests_are_preferred_to_one_large_one(fuzzer):
    for command in ("1 2 3", "1", "2", "3"):
        store_whole(fuzzer, command)
    assert selected(fuzzer) == ["1", "2", "3"]


def test_a_success_is_preferred_to_a_smaller_error(fuzzer):
    store_whole(fuzzer, "1 fail")
    store_whole(fuzzer, "1 with-a-long-argument")
    assert selected(fuzzer) == ["1 with-a-long-argument"]


def test_an_authored_case_is_preferred_to_a_better_generated_one(fuzzer):
    store_whole(fuzzer, "1")
    store_whole(fuzzer, "1 fail", authored=True)
    assert selected(fuzzer) == ["1 fail"]


def test_inherited_tests_are_always_selected(fuzzer):
    fuzzer.add("1")
    fuzzer.add("1 old", reason="inherited")
    fuzzer.add("1 older", reason="inherited")
    assert selected(fuzzer) == ["1 old", "1 older"]


def test_a_test_that_kills_a_mutant_displaces_no_other(fuzzer):
    fuzzer.add("1")
    mutant = KillsMutant(1, is_killed_by=lambda execution: "poison" in command_of(execution.case))
    fuzzer.evaluator.evaluate_one(policies.kills_mutant(case("1 poison"), mutant))
    assert selected(fuzzer) == ["1", "1 poison"]


def test_each_test_is_deflaked_once_however_often_it_is_frozen(fuzzer):
    commands = [str(number) for number in range(2 * DEFLAKE_BATCH)]
    fuzzer.search(*commands)
    progress = []
    assert selected(fuzzer, progress=progress.append) == selected(fuzzer) == commands
    assert sorted(fuzzer.triage.deflaked, key=int) == commands
    assert progress == [0.5, 1.0]


def test_a_flaky_test_is_replaced_by_its_backup(fuzzer):
    fuzzer.search("1 2", "1 backup")
    fuzzer.triage.fails_deflaking.add("1 2")
    assert selected(fuzzer) == ["1"]
    assert fuzzer.refused() == {"1 2": "flaky"}
    assert fuzzer.corpus.coverage.lines.covered == 1


def test_a_flaky_test_is_replaced_by_a_case_that_it_had_made_redundant(fuzzer):
    store_whole(fuzzer, "1")
    store_whole(fuzzer, "1 2")
    fuzzer.triage.fails_deflaking.add("1 2")
    assert selected(fuzzer) == ["1"]
    assert fuzzer.triage.deflaked == ["1 2", "1"]


def test_coverage_is_given_back_if_the_backup_is_flaky_too(fuzzer):
    fuzzer.search("1", "1 backup")
    fuzzer.triage.fails_deflaking.update({"1", "1 backup"})
    assert selected(fuzzer) == []
    assert fuzzer.corpus.coverage.lines.covered == 0


def test_a_test_that_fails_the_replay_is_withdrawn_and_the_rest_are_replayed_again(fuzzer):
    fuzzer.search("1", "2")
    replays = []

    def replay(tests):
        replays.append([command_of(test.case) for test in tests])
        return [(test, Refusal(RefusalReason.FLAKY, "it failed")) for test in tests if command_of(test.case) == "2"]

    assert selected(fuzzer, replay=replay) == ["1"]
    assert replays == [["1", "2"], ["1"]]
    assert fuzzer.refused() == {"2": "flaky"}


def keep_for_behaviour(fuzzer, command):
    claim = Claim(Behaviour(BehaviourKind.INPUT, "", detail=command))
    assert fuzzer.evaluator.evaluate_one(policies.bulk(case(command, origin="search"), (claim,))).kept


def test_a_test_with_no_code_of_its_own_is_deflaked_with_few_runs(fuzzer):
    fuzzer.search("1")
    keep_for_behaviour(fuzzer, "-a 1")
    keep_for_behaviour(fuzzer, "-b 1")
    assert selected(fuzzer, size=10) == ["1", "-a 1", "-b 1"]
    assert fuzzer.triage.quickly_deflaked == ["-a 1", "-b 1"]


def test_a_test_that_shares_an_option_with_a_flaky_case_gets_every_run(fuzzer):
    store_whole(fuzzer, "1", authored=True)
    unrelated = [f"-b{number} 1" for number in range(10)]
    for command in ("-a 1 flaky", "-a 1", *unrelated):
        keep_for_behaviour(fuzzer, command)
    fuzzer.triage.fails_deflaking.add("-a 1 flaky")
    selected(fuzzer, size=20)
    fully_deflaked = Counter(fuzzer.triage.deflaked) - Counter(fuzzer.triage.quickly_deflaked)
    assert set(fully_deflaked) == {"1", "-a 1"}


def test_a_deflaked_test_is_run_again_once_a_case_on_its_code_has_flaked(fuzzer):
    for number in range(2, 32):
        store_whole(fuzzer, f"1 {number}")
    assert "1 2" in selected(fuzzer)
    fuzzer.evaluator.admission.log_refusal(case("1 2 35"), Refusal(RefusalReason.FLAKY, "it varies"), always=True)
    fuzzer.triage.fails_deflaking.add("1 2")
    assert "1 2" not in selected(fuzzer)
    assert fuzzer.triage.deflaked_at_high_risk == ["1 2"]
