"""A case is kept for a behaviour only if its control cases confirm the claim."""

import pytest
from fakes import case, make_fuzzer

from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.proposers import policies

VALUE = Behaviour(BehaviourKind.VALUE, "", "-a", "-a 2")


@pytest.fixture
def fuzzer():
    fuzzer = make_fuzzer()
    fuzzer.search("1")
    return fuzzer


def propose(fuzzer, command, claim):
    return fuzzer.evaluator.evaluate_one(policies.bulk(case(command, origin="search"), (claim,)))


def test_a_confirmed_behaviour_is_kept_once_and_not_minimized(fuzzer):
    claim = Claim(VALUE, differs_from=(case("silent"),))
    assert propose(fuzzer, "1 rich input", claim).behaviours == 1
    assert propose(fuzzer, "1 other input", claim).reason == "no-gain"
    assert fuzzer.kept() == ["1", "1 rich input"]


@pytest.mark.parametrize(
    ("command", "claim"),
    [
        ("1 x", Claim(VALUE, differs_from=(case("1"),))),
        ("1 x", Claim(VALUE, same_as=case("silent"))),
        ("1 x", Claim(VALUE, differs_from=(case("lost"),))),
        ("1 fail", Claim(VALUE)),
        ("1 x", Claim(Behaviour(BehaviourKind.ERROR, ""))),
    ],
    ids=["no effect", "another result", "the control never ran", "a failure", "an error that succeeds"],
)
def test_an_unconfirmed_claim_is_no_gain(fuzzer, command, claim):
    assert propose(fuzzer, command, claim).reason == "no-gain"
    assert claim.behaviour not in fuzzer.corpus.behaviours
