"""Stored cases are checked again when triage, the build or the retired tests change."""

import pytest
from fakes import case, make_fuzzer

from fuzzgen.case import case_id
from fuzzgen.fuzzer import admit
from fuzzgen.fuzzer import revalidate as revalidate_module
from fuzzgen.fuzzer.revalidate import revalidate
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import TRIAGE_VERSION


@pytest.fixture
def path(tmp_path):
    """A corpus with a user's case, one from search, and an inherited test that has no gain."""
    fuzzer = make_fuzzer(tmp_path / "corpus.db")
    fuzzer.add("1")
    fuzzer.search("2")
    fuzzer.add("1 padding", reason="inherited")
    return tmp_path / "corpus.db"


@pytest.fixture
def stricter_triage(path, monkeypatch):
    for module in (admit, revalidate_module):
        monkeypatch.setattr(module, "TRIAGE_VERSION", TRIAGE_VERSION + 1)


def messages_of_revalidating(fuzzer, retired=None):
    messages = []
    revalidate(fuzzer.evaluator, retired or {}, messages.append)
    return messages


def test_nothing_is_run_if_nothing_has_changed(path):
    fuzzer = make_fuzzer(path)
    assert messages_of_revalidating(fuzzer) == fuzzer.executor.singles == []


def test_a_stricter_triage_checks_every_case_once_and_keeps_its_id_and_reason(path, stricter_triage):
    fuzzer = make_fuzzer(path)
    before = [(entry.id, entry.reason, entry.authored) for entry in fuzzer.corpus.entries]
    assert messages_of_revalidating(fuzzer) == ["triage has become stricter: checking 3 stored cases again"]
    assert fuzzer.triage.screened == fuzzer.triage.deflaked == ["1", "2", "1 padding"]
    assert [(entry.id, entry.reason, entry.authored) for entry in fuzzer.corpus.entries] == before
    assert {entry.triage_version for entry in fuzzer.corpus.entries} == {TRIAGE_VERSION + 1}
    assert messages_of_revalidating(make_fuzzer(path)) == []


def test_a_case_that_fails_a_stricter_triage_loses_its_coverage_and_says_why(path, stricter_triage):
    fuzzer = make_fuzzer(path)
    fuzzer.triage.fails_screening.add("2")
    messages_of_revalidating(fuzzer)
    assert fuzzer.kept() == ["1", "1 padding"]
    assert fuzzer.refused() == {"2": "date"}
    assert fuzzer.corpus.coverage.lines.covered == 1


def test_a_new_build_checks_every_case_again(path):
    make_fuzzer(path).corpus.store.mark_all_stale()
    fuzzer = make_fuzzer(path)
    assert fuzzer.kept() == []
    assert messages_of_revalidating(fuzzer) == ["the task has changed: checking 3 stored cases again"]
    assert fuzzer.kept() == ["1", "2", "1 padding"]


def after_a_new_build(path, fails_screening=()):
    make_fuzzer(path).corpus.store.mark_all_stale()
    fuzzer = make_fuzzer(path)
    fuzzer.triage.fails_screening.update(fails_screening)
    return fuzzer, messages_of_revalidating(fuzzer)


def test_a_case_that_a_new_build_refuses_is_set_aside_until_the_next_and_keeps_its_place(path):
    broken, messages = after_a_new_build(path, fails_screening={"2", "1 padding"})
    assert broken.kept() == ["1"]
    assert "set aside 2 of the stored cases, which are now refused (date: 2)" in messages[-1]
    unchanged = make_fuzzer(path)
    assert messages_of_revalidating(unchanged) == unchanged.executor.singles == []
    after_a_new_build(path, fails_screening={"2"})
    mended, _ = after_a_new_build(path)
    assert mended.kept() == ["1", "2", "1 padding"]
    assert [entry.reason for entry in mended.corpus.entries] == ["coverage", "coverage", "inherited"]


def test_a_case_that_fails_a_later_check_is_tried_again_on_the_next_build(path):
    fuzzer = make_fuzzer(path)
    fuzzer.evaluator.admission.withdraw(fuzzer.corpus.entries[1], Refusal(RefusalReason.FLAKY, "it varies"))
    assert make_fuzzer(path).kept() == ["1", "1 padding"]
    assert "2" in after_a_new_build(path)[0].kept()


def test_a_test_comes_back_when_the_task_no_longer_retires_it(path):
    retired = {case_id(case("2")): "unfair"}
    without = make_fuzzer(path, retired)
    messages_of_revalidating(without, retired)
    assert without.kept() == ["1", "1 padding"]
    restored = make_fuzzer(path)
    messages_of_revalidating(restored)
    assert restored.kept() == ["1", "1 padding", "2"]


def test_a_case_that_the_harness_fails_to_run_stays_for_the_next_run(path, stricter_triage):
    fuzzer = make_fuzzer(path)
    run = fuzzer.executor.run
    fuzzer.executor.run = lambda _, timeout=None: run(case("lost"))
    messages_of_revalidating(fuzzer)
    assert fuzzer.kept() == []
    healthy = make_fuzzer(path)
    messages_of_revalidating(healthy)
    assert healthy.kept() == ["1", "2", "1 padding"]
