import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap
from test_case import CASE

from fuzzgen.case import case_size, parse_case
from fuzzgen.corpus import CorpusEntry
from fuzzgen.harness import Case, Outcome, Step
from fuzzgen.suite.select import select_tests
from fuzzgen.triage import reducer
from fuzzgen.triage.reducer import reduce_case


def counting(predicate):
    def counted(case):
        counted.calls += 1
        return predicate(case)

    counted.calls = 0
    return counted


@given(CASE, st.integers(0, 50), st.integers(2, 5))
def test_reducing_is_repeatable_bounded_and_keeps_what_it_must(case, calls, modulus):
    def still_good(candidate):
        return case_size(candidate) % modulus == case_size(case) % modulus

    small = reduce_case(case, asked := counting(still_good), calls)
    assert still_good(small)
    assert case_size(small) <= case_size(case)
    assert asked.calls <= calls
    assert reduce_case(case, still_good, calls) == small


@given(st.integers(0, 999))
def test_one_line_in_a_thousand_is_found_in_a_few_dozen_calls(position):
    lines = [b"line %d\n" % number for number in range(1000)]
    needle = counting(lambda case: lines[position] in case.steps[0].stdin)
    assert reduce_case(Case((Step(stdin=b"".join(lines)),)), needle, 1000).steps[0].stdin == lines[position]
    assert needle.calls <= 40


@pytest.mark.parametrize("pattern", [b"x\n", b"x\ny\n", b"a\nb\nc\n"])
def test_a_long_repetitive_input_needs_few_candidates(pattern):
    case = Case((Step(stdin=pattern * 90_000),))
    asked_before_each_candidate = counting(lambda _: False)
    small = reduce_case(
        case, lambda candidate: candidate == case, 120, False, lambda: asked_before_each_candidate(None)
    )
    assert small == case
    assert asked_before_each_candidate.calls < 1000


def test_an_input_with_more_lines_than_pieces_is_still_cut_to_one_line():
    case = Case((Step(stdin=b"".join(b"this is the line with the number %d\n" % n for n in range(90_000))),))
    small = reduce_case(
        case, lambda candidate: b"this is the line with the number 777\n" in candidate.steps[0].stdin, 120
    )
    assert small.steps[0].stdin == b"this is the line with the number 777\n"


def test_candidates_that_cost_no_call_are_limited_too(monkeypatch):
    monkeypatch.setattr(reducer, "MAX_SKIPPED", 10)
    asked_before_each_candidate = counting(lambda _: False)
    reduce_case(
        Case((Step(args=(b"same",) * 500),)), lambda _: False, 120, False, lambda: asked_before_each_candidate(None)
    )
    assert asked_before_each_candidate.calls < 20


def test_a_stop_returns_the_smallest_case_so_far():
    case = Case((Step(stdin=b"line\n" * 1000),))
    not_empty = counting(lambda candidate: candidate.steps[0].stdin)
    small = reduce_case(case, not_empty, 120, should_stop=lambda: not_empty.calls == 2)
    assert (not_empty.calls, small.steps[0].stdin) == (2, b"line\n" * 500)


def test_an_option_goes_with_its_value_and_short_text_stays_whole():
    def still_good(case):
        (step,) = case.steps
        return b"-x" in step.args and (b"-w" in step.args) == (b"80" in step.args) and step.stdin

    small = reduce_case(parse_case({"args": ["-w", "80", "-x", "-v"], "stdin": "hello world\n"}), still_good, 50)
    assert small == parse_case({"args": ["-x"], "stdin": "hello world\n"})


def entry(number, points, reason="coverage", status=0):
    return CorpusEntry(str(number), Case((Step((b"x" * number,)),)), reason, BitMap(points), (Outcome(status),))


@given(st.lists(st.tuples(st.sets(st.integers(0, 20)), st.sampled_from(["coverage", "coverage", "inherited"]))))
def test_selection_loses_no_point_and_keeps_no_case_without_a_reason(rows):
    corpus = [entry(number, *row) for number, row in enumerate(rows)]
    chosen = select_tests(corpus, size=None)

    def reach(cases):
        return {point for case in cases for point in case.points}

    assert reach(chosen) == reach(corpus)
    assert all(case in chosen for case in corpus if case.reason == "inherited")
    for case in chosen:
        assert case.reason == "inherited" or reach(other for other in chosen if other is not case) != reach(chosen)


def test_a_case_that_kills_a_mutant_displaces_no_other():
    corpus = [entry(1, {1}), entry(2, {1, 2}, "mutant")]
    assert select_tests(corpus, size=None) == corpus


def test_selection_prefers_small_successes():
    failure, small, other, large = entry(1, {1}, status=1), entry(2, {1}), entry(3, {2}), entry(90, {1, 2})
    assert select_tests([large, failure, small, other], size=None) == [small, other]
