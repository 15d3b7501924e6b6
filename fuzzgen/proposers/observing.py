"""Runs a proposer's cases without storing any, for a caller that wants them for something other than coverage."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals

T = TypeVar("T")


def observe_only(
    proposals: Proposals[T], on_verdict: Callable[[Candidate, Verdict], None] = lambda candidate, verdict: None
) -> Proposals[T]:
    try:
        candidates = next(proposals)
        while True:
            verdicts = yield [replace(each, policy=replace(each.policy, observe_only=True)) for each in candidates]
            for candidate, verdict in zip(candidates, verdicts, strict=True):
                on_verdict(candidate, verdict)
            candidates = proposals.send(verdicts)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        proposals.close()
