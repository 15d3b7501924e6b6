"""The checks that make a case a fair test.

`require_no_simple_dummy` looks at one execution. `screen` takes a few runs of the gold binary, and refuses most unfair
cases. `deflake` takes enough further runs to find a rare flake.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from fuzzgen.case import case_id, input_text
from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import ALWAYS_ALTERED, BASELINE, VARIATIONS, Conditions, variation
from fuzzgen.executor.runner import Runner
from fuzzgen.executor.sandboxed import TIMEOUT_MARGIN
from fuzzgen.harness import Observation, Rules, printable
from fuzzgen.pool import Pool
from fuzzgen.sandbox import Alteration, Fact
from fuzzgen.triage import questions, syscall_policy
from fuzzgen.triage.diagnosis import DIAGNOSIS_RUNS, VARIES, first_difference, require_no_harness_error
from fuzzgen.triage.dummies import real_dummies_that_may_pass, simple_dummy_that_passes
from fuzzgen.triage.flake_risk import EXPENSIVE_WORK, FlakeHistory, Risk
from fuzzgen.triage.host_dependence import HostDependence, forbid_pinned_messages
from fuzzgen.triage.host_leaks import forbid_host_leaks
from fuzzgen.triage.masking import SLOWED, learn_rules, may_show_the_clock, recorded_with, with_learned_rules
from fuzzgen.triage.refusal import Refusal, RefusalReason
from fuzzgen.triage.reruns import Difference, require_same, timed_out
from fuzzgen.triage.round_trips import round_trip_rules
from fuzzgen.triage.screens import mask_what_varies
from fuzzgen.triage.traced_run import TracedRun, run_traced

# Stored with each corpus entry. Increment it when a check becomes stricter, and older entries are triaged again.
TRIAGE_VERSION = 3

ALTERNATE_SCREEN_CODE = b"\x1b[?1049h"
MAX_LEARNING_ROUNDS = 2  # as an order that varies only now and then may first show once a clock is masked
ALTERED_RERUN = 2  # the rerun that is made under ALWAYS_ALTERED. Every case gets this far.


@dataclass(frozen=True)
class Screening:
    """What screening learned about a case that passed."""

    programs: tuple[str, ...] = ()  # the names of the other programs that the case needs
    seconds: float = 0.0  # how long it takes on the gold binary
    missing_files: tuple[bytes, ...] = ()  # that it looked for in its own folders, named as a case would name them
    observation: Observation = ()  # what its test expects, if a part of what was seen is masked


class Triage(Protocol):
    """The checks that compare an execution with runs of the gold binary. Thread-safe."""

    def screen(self, execution: Execution) -> Screening:
        """Raises Refusal if the case fails."""
        ...

    def deflake(self, executions: Sequence[Execution], risk: Risk = Risk.NORMAL) -> list[Refusal | None]:
        """Runs screened cases under further variations of the conditions. Returns None for each case that passes."""
        ...


@dataclass(frozen=True)
class _Traced:
    """What the traces of a case showed."""

    screening: Screening = field(default_factory=Screening)
    facts: frozenset[Fact] = frozenset()
    may_differ_for_root: bool = False
    random_sources: questions.RandomSources | None = None


class SandboxTriage:
    """The real `Triage`."""

    def __init__(self, runners: Pool[Runner]) -> None:
        self._runners = runners
        self._history = FlakeHistory()
        self._host_dependence = HostDependence()
        self._random_sources: dict[str, questions.RandomSources | None] = {}  # of expensive cases, by id
        self._late_rules: dict[str, list[Rules]] = {}  # that deflaking has found a case to need, by id

    def close(self) -> None:
        self._host_dependence.close()

    def screen(self, execution: Execution) -> Screening:
        try:
            with self._runners.borrow() as runner:
                return self._screen(runner, execution)
        except Refusal as refusal:
            if refusal.reason is RefusalReason.FLAKY:
                self._history.record_flake(execution)
            raise

    def _screen(self, runner: Runner, execution: Execution) -> Screening:
        """A case whose runs differ is checked again, under rules that are learned from such runs."""
        _check_for_source(runner, execution)
        if execution.case.has_terminal:
            execution = replace(execution, observation=mask_what_varies(runner, execution))
            require_no_simple_dummy(execution)
        execution = replace(execution, case=execution.as_test)
        run = _trace_if_possible(runner, execution)
        rules = self._late_rules.get(case_id(execution.case))
        rules = rules or (round_trip_rules(execution, run.calls, run.bounds.root) if run else [])
        if any(rules):
            execution = recorded_with(runner, execution, rules)
            run = _trace_if_possible(runner, execution)
        rounds_left = MAX_LEARNING_ROUNDS
        while True:
            try:
                return self._check(runner, execution, run)
            except Difference as difference:
                asks_for_pid = run is not None and "pid" in questions.facts_asked(run.calls, run.bounds)
                masked = with_learned_rules(runner, difference, asks_for_pid) if rounds_left else None
                if masked is None:
                    raise difference.diagnose(runner) from None
            rounds_left -= 1
            execution = masked
            run = _trace_if_possible(runner, masked)

    def _check(self, runner: Runner, execution: Execution, run: TracedRun | None) -> Screening:
        """`run` is the case's trace under the baseline. Raises Refusal or Difference."""
        target = runner.target
        if target.tools.ptrace and may_show_the_clock(execution):
            require_same(runner, execution, runner.run_gold([execution.case], SLOWED)[0], SLOWED)
        traced = self._check_trace(runner, execution, run) if run else _Traced()
        if traced.may_differ_for_root and target.sandbox.isolates:
            self._check_trace(runner, execution, run_traced(runner, execution.case, VARIATIONS[0]))
        seconds = _check_against_gold(runner, execution)  # this runs as root, so it must follow the trace check
        forbid_host_leaks(target, execution.case, execution.observation)
        if traced.facts and target.tools.ptrace:
            _check_other_answers(runner, execution, traced.facts)
        _check_uninitialized_memory(runner, execution)
        _check_real_dummies(runner, execution)
        if execution.work >= EXPENSIVE_WORK:
            self._random_sources[case_id(execution.case)] = traced.random_sources
        return replace(traced.screening, seconds=seconds, observation=execution.observation)

    def _check_trace(self, runner: Runner, execution: Execution, run: TracedRun) -> _Traced:
        """Checks the case's system calls."""
        if run.execution.observation != execution.observation:
            require_same(runner, execution, run.execution, VARIATIONS[0])
        if execution.case.has_terminal:
            syscall_policy.forbid_unknown_surroundings(run.calls, run.bounds)
        bare = self._host_dependence.check(runner, run)
        programs = syscall_policy.programs_started(bare.calls, bare.bounds)
        forbid_pinned_messages(run, programs)
        names = tuple(sorted(set(map(posixpath.basename, programs))))
        own_calls = syscall_policy.without_helper_calls(run.calls, run.bounds)
        return _Traced(
            Screening(names, missing_files=syscall_policy.missing_files(own_calls, run.bounds)),
            questions.facts_asked(bare.calls, bare.bounds),
            questions.may_differ_for_root([*run.calls, *bare.calls]),
            questions.random_sources(run.calls),
        )

    def deflake(self, executions: Sequence[Execution], risk: Risk = Risk.NORMAL) -> list[Refusal | None]:
        refusals: list[Refusal | None] = [None] * len(executions)
        executions = [replace(execution, case=execution.as_test) for execution in executions]
        with self._runners.borrow() as runner:
            tools = runner.target.tools
            sources = [self._sources_if_expensive(runner, each) if risk is Risk.NORMAL else None for each in executions]
            wanted = [
                self._history.reruns(execution, risk, used, runner.target.task.language)
                for execution, used in zip(executions, sources, strict=True)
            ]
            first = 1 if tools.strace else 0  # one more makes up for the traced run
            for number in range(first, max(wanted, default=0) + 1):
                conditions = ALWAYS_ALTERED if number == ALTERED_RERUN and tools.ptrace else variation(number)
                due = [index for index, refusal in enumerate(refusals) if not refusal and number <= wanted[index]]
                reruns = runner.run_gold([executions[index].case for index in due], conditions)
                for index, rerun in zip(due, reruns, strict=True):
                    refusals[index] = refusal = self._judge_rerun(runner, executions[index], rerun, conditions)
                    if refusal and refusal.reason is RefusalReason.FLAKY and not refusal.may_be_masked:
                        self._history.record_flake(executions[index], sources[index], number)
        for index, execution in enumerate(executions):
            if not refusals[index]:
                self._history.record_pass(execution, sources[index], wanted[index])
        return refusals

    def _judge_rerun(
        self, runner: Runner, execution: Execution, rerun: Execution, conditions: Conditions
    ) -> Refusal | None:
        """If a rule could allow what differs, it is remembered for when the case is screened again."""
        try:
            require_same(runner, execution, rerun, conditions)
        except Refusal as refusal:
            return refusal
        except Difference as difference:
            learned = learn_rules([execution.observation, difference.rerun.observation])
            if learned is None:
                return difference.diagnose(runner)
            self._late_rules[case_id(execution.case)] = [outcome.rules for outcome in learned]
            detail = f"{VARIES}: {first_difference(execution.observation, difference.rerun.observation)}"
            return Refusal(RefusalReason.FLAKY, detail, may_be_masked=True)
        return None

    def _sources_if_expensive(self, runner: Runner, execution: Execution) -> questions.RandomSources | None:
        """A case that another process screened is traced again, which costs less than the runs that it may save."""
        if execution.work < EXPENSIVE_WORK or not runner.target.tools.strace:
            return None
        id = case_id(execution.case)
        if id in self._random_sources:
            return self._random_sources[id]
        try:
            return questions.random_sources(run_traced(runner, execution.case).calls)
        except Refusal:
            return None


def require_no_simple_dummy(execution: Execution) -> None:
    """Refuses a case that a program which does no work would pass."""
    if dummy := simple_dummy_that_passes(execution.case, execution.observation):
        raise Refusal(RefusalReason.DUMMY, f"{dummy} would pass it")


def require_no_screen_codes(execution: Execution) -> None:
    """Refuses a case that expects the codes with which a screen is drawn, as a rewrite would draw it with others."""
    printed = b"".join(outcome.stdout + outcome.stderr for outcome in execution.observation)
    if ALTERNATE_SCREEN_CODE in printed and ALTERNATE_SCREEN_CODE not in input_text(execution.case):
        detail = 'it pins the codes that draw a screen: give it "terminal": [80, 24], to compare the screen itself'
        raise Refusal(RefusalReason.SCREEN_CODES, detail)


def _trace_if_possible(runner: Runner, execution: Execution) -> TracedRun | None:
    return run_traced(runner, execution.case) if runner.target.tools.strace else None


def _check_for_source(runner: Runner, execution: Execution) -> None:
    if copied := runner.target.source_index.files_copied_in(input_text(execution.case).replace(b"\0", b"\n")):
        raise Refusal(RefusalReason.SOURCE, f"it holds much of the program's own source file {printable(copied[0])}")


def _check_against_gold(runner: Runner, execution: Execution) -> float:
    """Runs the gold binary once under changed conditions. Returns the seconds that it took."""
    (gold,) = runner.run_gold([execution.case], VARIATIONS[0])
    require_same(runner, execution, gold, VARIATIONS[0])
    waits = sum(1 + len(step.actions) for step in execution.case.steps)
    limit = runner.target.task.program.timeout * waits / TIMEOUT_MARGIN
    if gold.seconds > limit:
        detail = f"it takes {gold.seconds:.1f} s, and past {limit:g} s a busy grader may time out"
        raise Refusal(RefusalReason.SLOW, detail)
    return gold.seconds


def _check_other_answers(runner: Runner, execution: Execution, facts: frozenset[Fact]) -> None:
    """Gives the answers of a large machine and of a small one, as a result may change only past a threshold."""
    for larger in (True, False):
        conditions = Conditions(alteration=Alteration(facts, larger))
        (rerun,) = runner.run_gold([execution.case], conditions)
        require_same(runner, execution, rerun, conditions)


def _check_uninitialized_memory(runner: Runner, execution: Execution) -> None:
    filled = runner.run_with_filled_memory(execution.case)
    if filled and timed_out(filled):  # the machine may have been busy
        filled = runner.run_with_filled_memory(execution.case)
    if filled is None or filled.observation == execution.observation:
        return
    require_no_harness_error(filled)
    if timed_out(filled):
        raise Refusal(RefusalReason.SLOW, "it timed out twice on the build that fills uninitialized memory")
    difference = first_difference(execution.observation, filled.observation)
    reruns = runner.run_gold([execution.case] * (1 if execution.case.is_live else DIAGNOSIS_RUNS))
    for rerun in reruns:
        require_same(runner, execution, rerun, BASELINE)
    raise Refusal(RefusalReason.BUILD, f"it depends on memory that the program never set: {difference}", "unset memory")


def _check_real_dummies(runner: Runner, execution: Execution) -> None:
    for dummy in real_dummies_that_may_pass(execution.case, execution.observation):
        if runner.run_system_program(execution.case, dummy).observation == execution.observation:
            raise Refusal(RefusalReason.DUMMY, f"{dummy} would pass it")
