"""Judges how a run ended, and compares a rerun with the first run."""

import re
from dataclasses import replace

from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import Conditions
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import ending, excerpt
from fuzzgen.triage.diagnosis import diagnose, require_no_harness_error
from fuzzgen.triage.host_leaks import output_text
from fuzzgen.triage.refusal import Refusal, RefusalReason


class Difference(Exception):
    """A rerun gave another result."""

    def __init__(self, expected: Execution, rerun: Execution, conditions: Conditions) -> None:
        self.expected = expected
        self.rerun = rerun
        self.conditions = conditions

    def diagnose(self, runner: Runner) -> Refusal:
        try:
            return diagnose(runner, self.expected, self.rerun, self.conditions)
        except Refusal as refusal:
            return refusal


def require_clean_end(execution: Execution) -> None:
    """Refuses a case that hung, flooded, crashed or left a process running, or that fuzzgen failed to run."""
    require_no_harness_error(execution)
    if execution.killed_parent:
        raise Refusal(RefusalReason.ESCAPES, "it kills its parent process, which on a grader is the test runner")
    last = execution.observation[-1]
    if last.fault:
        raise Refusal(RefusalReason(last.fault), f"it {ending(last)}")
    if execution.crash:
        message = f": {excerpt(execution.crash.stderr)}" if execution.crash.stderr else ""
        raise Refusal(RefusalReason.CRASH, f"it {ending(execution.crash)}{message}")
    if execution.lingered:
        raise Refusal(RefusalReason.LINGERS, "it leaves a process running, which would outlive the test")


def timed_out(execution: Execution) -> bool:
    return execution.observation[-1].fault == "hang"


def _differs_beyond_numbers(first: Execution, second: Execution) -> bool:
    texts = {re.sub(rb"[\d. ]+", b"", output_text(execution.observation)) for execution in (first, second)}
    return len(texts) > 1


def require_same(runner: Runner, expected: Execution, rerun: Execution, conditions: Conditions) -> None:
    """Raises Difference or Refusal. A crash or hang on altered answers is no finding: no real machine gave them."""
    alteration = conditions.alteration
    if alteration and "elapsed" in alteration.facts and _differs_beyond_numbers(expected, rerun):
        # A progress meter appears after much CPU time, which a busy grader does not add to.
        conditions = replace(conditions, alteration=replace(alteration, little_cpu_time=True))
        (rerun,) = runner.run_gold([expected.case], conditions)
    if not alteration:
        require_clean_end(rerun)
    elif timed_out(rerun):
        raise Refusal(RefusalReason.SLOW, "it times out when the clocks and the machine's figures are altered")
    require_no_harness_error(rerun)
    if rerun.observation != expected.observation:
        raise Difference(expected, rerun, conditions)
