"""A fuzzer with the real loop, admission and corpus, around a program that exists only as a function.

The program reads each argument as a word:

    7        reaches point 7. Points below 20 are lines, and the rest are branches.
    7?       reaches point 7, but only the first time that the case is run
    fail     exits with status 3
    silent   prints nothing
    crash    dies of SIGSEGV
    hang     never ends
    slow     ends, but not within a batch's timeout
    vanish   writes no coverage
    linger   leaves a process running
    lost     is never run, as the worker dies

Any other word does nothing, so minimizing removes it.
"""

from dataclasses import dataclass, field

import numpy as np

from fuzzgen.case import check_case
from fuzzgen.corpus import Corpus, CorpusStore
from fuzzgen.coverage.model import Coverage, Point
from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback
from fuzzgen.feedback.behaviour import BehaviourFeedback
from fuzzgen.fuzzer.admit import Admission
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.harness import Case, Outcome, Step
from fuzzgen.interface import Interface
from fuzzgen.manual import Manual
from fuzzgen.proposers import policies
from fuzzgen.timing import StageTimes
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import Screening
from fuzzgen.triage.flake_risk import Risk

LINES = 20
POINTS = [Point("tool.c", number, "main", None if number < LINES else 0) for number in range(2 * LINES)]
SECONDS_PER_RUN = 0.01


def case(command, **labels):
    return Case((Step(args=tuple(command.encode().split())),), **labels)


def command_of(case):
    return b" ".join(case.steps[0].args).decode()


@dataclass
class FakeExecutor:
    batches: list = field(default_factory=list)  # the commands of each batch
    singles: list = field(default_factory=list)  # the commands that ran alone
    _seen: set = field(default_factory=set)

    def run_batch(self, cases):
        self.batches.append([command_of(case) for case in cases])
        return [self._execute(case, timing_out={"hang", "slow"}) for case in cases]

    def run(self, case, timeout=None):
        self.singles.append(command_of(case))
        return self._execute(case, timing_out={"hang"})

    def _execute(self, case, timing_out):
        command = command_of(case)
        words = set(command.split())
        if "lost" in words:
            return Execution(case, (Outcome(127),), harness_error="the worker ended")
        if words & timing_out:
            return Execution(case, (Outcome(-9, fault="hang"),))
        if "crash" in words:
            return Execution(case, (Outcome(-11),), crash=Outcome(-11))
        numbers = words if command in self._seen else {word.removesuffix("?") for word in words}
        self._seen.add(command)
        points = np.array(sorted(int(word) for word in numbers if word.isdigit()), dtype=np.intp)
        coverage = None if "vanish" in words else Coverage(points, work=len(points))
        outcome = Outcome(3 if "fail" in words else 0, b"" if "silent" in words else b"done\n")
        return Execution(case, (outcome,), coverage, SECONDS_PER_RUN, lingered="linger" in words)


@dataclass
class FakeTriage:
    """Passes every command that a test has not put in one of the two sets."""

    fails_screening: set = field(default_factory=set)
    fails_deflaking: set = field(default_factory=set)
    screened: list = field(default_factory=list)
    deflaked: list = field(default_factory=list)
    quickly_deflaked: list = field(default_factory=list)
    deflaked_at_high_risk: list = field(default_factory=list)

    def screen(self, execution):
        command = command_of(execution.case)
        self.screened.append(command)
        if command in self.fails_screening:
            raise Refusal(RefusalReason.DATE, "it depends on the date")
        return Screening(seconds=SECONDS_PER_RUN)

    def deflake(self, executions, risk=Risk.NORMAL):
        commands = [command_of(execution.case) for execution in executions]
        self.deflaked += commands
        self.quickly_deflaked += commands if risk is Risk.LOW else []
        self.deflaked_at_high_risk += commands if risk is Risk.HIGH else []
        flaky = Refusal(RefusalReason.FLAKY, "it varies")
        return [flaky if command in self.fails_deflaking else None for command in commands]


@dataclass(frozen=True)
class FakeFuzzer:
    evaluator: Evaluator
    triage: FakeTriage

    @property
    def corpus(self):
        return self.evaluator.corpus

    @property
    def executor(self):
        return self.evaluator.executor

    def add(self, command, reason="coverage", **labels):
        """Evaluates a case as a user's."""
        return self.evaluator.evaluate_one(policies.single(case(command, **labels), reason))

    def search(self, *commands):
        """Evaluates a batch of cases as search's."""
        return self.evaluator.evaluate([policies.bulk(case(command, origin="search")) for command in commands])

    def kept(self):
        return [command_of(entry.case) for entry in self.corpus.entries]

    def refused(self):
        return {command_of(row.case): row.reason for row in self.corpus.refusals()}


def make_fuzzer(path=":memory:", retired=None, deterministic=False):
    """The only place in these tests that connects the parts. Give two fuzzers one `path` to share a corpus."""
    executor = FakeExecutor()
    triage = FakeTriage()
    feedback = CoverageFeedback()
    interface = Interface(Manual({"help": "-a  one\n-b  two\n"}), ["tool"], {})
    behaviour_feedback = BehaviourFeedback(executor, lambda: interface)
    times = StageTimes()
    corpus = Corpus(CorpusStore(path), POINTS)
    admission = Admission(
        executor,
        feedback,
        behaviour_feedback,
        triage,
        corpus,
        program="tool",
        retired=retired or {},
        times=times,
        deterministic=deterministic,
    )
    return FakeFuzzer(Evaluator(executor, feedback, behaviour_feedback, corpus, admission, check_case, times), triage)
