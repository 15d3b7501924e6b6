"""Looks for a replacement of a kept case that expects the same as another, since a stub would pass both.

The replacement reaches the same new code, and has a result of its own.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from pyroaring import BitMap

from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback, to_bitmap
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim, is_clean_success
from fuzzgen.harness import Case
from fuzzgen.interface import Interface
from fuzzgen.proposers import policies
from fuzzgen.proposers.search.bases import Base
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.input_classes import ORDINARY_WORDS
from fuzzgen.suite.stub import digest_of

MAX_OUTPUT_SEARCHED = 2_000  # bytes


class DistinctResults:
    def __init__(self, bases: Sequence[Base]) -> None:
        """`bases` grows while bases are being found."""
        self._bases = bases
        self._expectations: set[bytes] = set()
        self._new_words = (b"%s%s" % (word, b"s" * round) for round in itertools.count() for word in ORDINARY_WORDS)

    def is_repeated(self, entry: CorpusEntry) -> bool:
        """Records the entry's result, and returns whether an earlier entry has the same."""
        expectation = digest_of(entry.observation)
        is_known = expectation in self._expectations
        self._expectations.add(expectation)
        return is_known

    def replace(self, entry: CorpusEntry, own_points: BitMap, interface: Interface) -> Stage[None]:
        """`own_points` are those that the entry was the first to reach."""
        executions = yield list(self._variants(entry.execution, interface))
        for execution in executions:
            is_new = digest_of(execution.observation) not in self._expectations
            reaches_the_same = own_points <= to_bitmap(CoverageFeedback().features(execution))
            if is_new and reaches_the_same and is_clean_success(execution.observation):
                command, _ = interface.locate(execution.case.steps[-1].args)
                behaviour = Behaviour(BehaviourKind.INPUT, command.name, detail=f"in place of {entry.id}")
                yield [policies.bulk(execution.case, (Claim(behaviour),))]
                return

    def _variants(self, execution: Execution, interface: Interface) -> Iterator[Case]:
        """The case with another word in its input, and then its arguments on a base with another word."""
        varied = list(self._with_another_word(MutableCase(execution.case), execution.observation[-1].stdout))
        yield from varied
        own = MutableCase(execution.case)
        command, start = interface.locate(own.args)
        base = next((base for base in self._bases if base.command.path == command.path and base.reads_input), None)
        if base and not (varied and is_clean_success(execution.observation)):
            on_base = MutableCase(base.execution.case)
            _, position = interface.locate(on_base.args)
            on_base.args[position:position] = [arg for arg in own.args[start:] if arg not in on_base.files]
            on_base.env |= own.env
            yield from self._with_another_word(on_base, base.execution.observation[-1].stdout)

    def _with_another_word(self, mutable: MutableCase, output: bytes) -> Iterator[Case]:
        """Replaces the last word that the program printed back from an input. Yields nothing if there is none."""
        texts = [slot for slot in mutable.slots() if not isinstance(slot, int)]
        arguments = b" ".join(mutable.args)
        for word in reversed(re.findall(rb"[a-z]{4,}", output[:MAX_OUTPUT_SEARCHED])):
            holders = [slot for slot in texts if word in mutable[slot]]
            if holders and word not in arguments:
                new_word = next(self._new_words)
                for slot in holders:
                    mutable[slot] = mutable[slot].replace(word, new_word)
                yield mutable.case()
                return
