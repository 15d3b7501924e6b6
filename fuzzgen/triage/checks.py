"""The checks that make a case a fair test.

`require_clean_end` and `require_no_simple_dummy` look at one execution. `screen` takes a few runs of the gold
binary, and refuses most unfair cases. `deflake` takes enough further runs to find a rare flake.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from fuzzgen.case import input_text, symlinks
from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import BASELINE, QUICK_DEFLAKE_VARIATIONS, VARIATIONS, Conditions
from fuzzgen.executor.runner import Runner
from fuzzgen.executor.sandboxed import TIMEOUT_MARGIN
from fuzzgen.harness import Observation, differences, ending, excerpt, printable, to_name
from fuzzgen.pool import Pool
from fuzzgen.triage import syscall_policy
from fuzzgen.triage.dummies import real_dummies_that_may_pass, simple_dummy_that_passes
from fuzzgen.triage.host_leaks import forbid_host_leaks
from fuzzgen.triage.refusal import Refusal, RefusalReason
from fuzzgen.triage.strace import read_trace

# Stored with each corpus entry. Increment it when a check becomes stricter, and older entries are triaged again.
TRIAGE_VERSION = 2

DIAGNOSIS_RUNS = 12  # a result that is a coin toss looks constant over these one time in 2,048
VARIES = "it varies from run to run, as with random numbers, addresses or process ids"

# What to tell the user when a change to one field of `Conditions` alone changes a result.
CAUSES = {
    "clock": (RefusalReason.DATE, "the date"),
    "folder": (RefusalReason.PLACE, "where the working folder lies"),
    "executable": (RefusalReason.PLACE, "where the executable lies"),
    "user": (RefusalReason.USER, "the user"),
    "hostname": (RefusalReason.MACHINE, "the host name"),
    "cpus": (RefusalReason.MACHINE, "the number of CPUs"),
    "order": (RefusalReason.FILE_ORDER, "the order in which files were made"),
    "on_disk": (RefusalReason.FILE_ORDER, "the file system, and the order in which it lists files"),
}


@dataclass(frozen=True)
class Screening:
    """What screening learned about a case that passed."""

    programs: tuple[str, ...] = ()  # other programs that the case starts
    seconds: float = 0.0  # how long it takes on the gold binary
    missing_files: tuple[bytes, ...] = ()  # that it looked for in its own folders, named as a case would name them


class Triage(Protocol):
    """The checks that compare an execution with runs of the gold binary. Thread-safe."""

    def screen(self, execution: Execution) -> Screening:
        """Raises Refusal if the case fails."""
        ...

    def deflake(self, executions: Sequence[Execution], quick: bool = False) -> list[Refusal | None]:
        """Runs screened cases under the other variations of the conditions, or under a few if `quick`.

        Returns None for each case that passes.
        """
        ...


class SandboxTriage:
    """The real `Triage`."""

    def __init__(self, runners: Pool[Runner]) -> None:
        self._runners = runners

    def screen(self, execution: Execution) -> Screening:
        with self._runners.borrow() as runner:
            _check_for_source(runner, execution)
            screening = _check_trace(runner, execution) if runner.target.tools.strace else Screening()
            seconds = _check_against_gold(runner, execution)  # this runs as root, so it must follow the trace check
            forbid_host_leaks(runner.target, execution.case, execution.observation)
            _check_uninitialized_memory(runner, execution)
            _check_real_dummies(runner, execution)
        return replace(screening, seconds=seconds)

    def deflake(self, executions: Sequence[Execution], quick: bool = False) -> list[Refusal | None]:
        variations = VARIATIONS[1 : 1 + QUICK_DEFLAKE_VARIATIONS] if quick else VARIATIONS[1:]
        refusals: list[Refusal | None] = [None] * len(executions)
        with self._runners.borrow() as runner:
            for conditions in variations if runner.target.tools.strace else (*variations, BASELINE):
                passing = [index for index, refusal in enumerate(refusals) if refusal is None]
                reruns = runner.run_gold([executions[index].case for index in passing], conditions)
                for index, rerun in zip(passing, reruns, strict=True):
                    try:
                        _require_same(runner, executions[index], rerun, conditions)
                    except Refusal as refusal:
                        refusals[index] = refusal
        return refusals


def require_clean_end(execution: Execution) -> None:
    """Refuses a case that hung, flooded, crashed or left a process running, or that fuzzgen failed to run."""
    _require_no_harness_error(execution)
    last = execution.observation[-1]
    if last.fault:
        raise Refusal(RefusalReason(last.fault), f"it {ending(last)}")
    if execution.crash:
        message = f": {excerpt(execution.crash.stderr)}" if execution.crash.stderr else ""
        raise Refusal(RefusalReason.CRASH, f"it {ending(execution.crash)}{message}")
    if execution.lingered:
        raise Refusal(RefusalReason.LINGERS, "it leaves a process running, which would outlive the test")


def require_no_simple_dummy(execution: Execution) -> None:
    """Refuses a case that a program which does no work would pass."""
    if dummy := simple_dummy_that_passes(execution.case, execution.observation):
        raise Refusal(RefusalReason.DUMMY, f"{dummy} would pass it")


def _require_no_harness_error(*executions: Execution) -> None:
    for execution in executions:
        if execution.harness_error:
            detail = f"fuzzgen could not run it, and this is not a crash of the program: {execution.harness_error}"
            raise Refusal(RefusalReason.HARNESS_ERROR, detail)


def _check_for_source(runner: Runner, execution: Execution) -> None:
    if copied := runner.target.source_index.files_copied_in(input_text(execution.case).replace(b"\0", b"\n")):
        raise Refusal(RefusalReason.SOURCE, f"it holds much of the program's own source file {printable(copied[0])}")


def _check_trace(runner: Runner, execution: Execution) -> Screening:
    """Checks the case's system calls."""
    target = runner.target
    case = execution.case
    trace = runner.trace(case)
    _require_no_harness_error(trace.execution)
    if not trace.log:
        raise Refusal(RefusalReason.UNMEASURED, "it makes too many system calls to be traced")
    links = symlinks({**target.assets, **case.files}, f"{trace.root}/work", f"{trace.root}/home")
    aliases = {f"{trace.root}/bin/{to_name(step.argv0)}" for step in case.steps if step.argv0}
    calls = list(read_trace(trace.log, {trace.program, *aliases}, f"{trace.root}/work", links))
    bounds = syscall_policy.CaseBounds(
        trace.root, trace.program, target.task.program.reads, input_text(case), target.sandbox.uses_host
    )

    syscall_policy.forbid_escapes(calls, bounds)
    programs = syscall_policy.programs_started(calls, bounds)
    host_files = syscall_policy.host_files(calls, bounds)
    if trace.execution.observation != execution.observation:
        raise _diagnose(runner, execution, trace.execution, VARIATIONS[0])
    if host_files:
        without_them = runner.trace(case, hidden=host_files)
        _require_no_harness_error(without_them.execution)
        if without_them.execution.observation != execution.observation or b"(INJECTED)" not in without_them.log:
            raise syscall_policy.depends_on(host_files)
    for name in syscall_policy.STANDARD_PROGRAMS.intersection(programs):
        message = re.compile(rb"(^|[/\n])" + re.escape(name.encode()) + b": ")
        if any(message.search(outcome.stderr) for outcome in execution.observation):
            detail = f"it pins an error message of {name}, whose wording differs between systems"
            raise Refusal(RefusalReason.HOST_FILE, detail)
    return Screening(programs, missing_files=syscall_policy.missing_files(calls, bounds))


def _check_against_gold(runner: Runner, execution: Execution) -> float:
    """Runs the gold binary once under changed conditions. Returns the seconds that it took."""
    (gold,) = runner.run_gold([execution.case], VARIATIONS[0])
    _require_same(runner, execution, gold, VARIATIONS[0])
    limit = runner.target.task.program.timeout * len(execution.case.steps) / TIMEOUT_MARGIN
    if gold.seconds > limit:
        detail = f"it takes {gold.seconds:.1f} s, and past {limit:g} s a busy grader may time out"
        raise Refusal(RefusalReason.SLOW, detail)
    return gold.seconds


def _check_uninitialized_memory(runner: Runner, execution: Execution) -> None:
    filled = runner.run_with_filled_memory(execution.case)
    if filled is None or filled.observation == execution.observation:
        return
    _require_no_harness_error(filled)
    difference = _first_difference(execution.observation, filled.observation)
    reruns = runner.run_gold([execution.case] * DIAGNOSIS_RUNS)
    if any(rerun.observation != execution.observation for rerun in reruns):
        raise Refusal(RefusalReason.FLAKY, f"{VARIES}: {difference}")
    raise Refusal(RefusalReason.BUILD, f"it depends on memory that the program never set: {difference}")


def _check_real_dummies(runner: Runner, execution: Execution) -> None:
    for dummy in real_dummies_that_may_pass(execution.case, execution.observation):
        if runner.run_system_program(execution.case, dummy).observation == execution.observation:
            raise Refusal(RefusalReason.DUMMY, f"{dummy} would pass it")


def _require_same(runner: Runner, expected: Execution, rerun: Execution, conditions: Conditions) -> None:
    require_clean_end(rerun)
    if rerun.observation != expected.observation:
        raise _diagnose(runner, expected, rerun, conditions)


def _diagnose(runner: Runner, expected: Execution, rerun: Execution, conditions: Conditions) -> Refusal:
    """Finds out why a rerun under `conditions` differed, by changing one condition at a time."""
    case = expected.case

    def observe(changed: Conditions) -> Observation:
        return runner.run_gold([case], changed)[0].observation

    require_clean_end(rerun)
    forbid_host_leaks(runner.target, case, expected.observation)  # or a ticking clock would be reported as a flake
    difference = _first_difference(expected.observation, rerun.observation)
    flaky = Refusal(RefusalReason.FLAKY, f"{VARIES}: {difference}")
    reruns = runner.run_gold([case] * DIAGNOSIS_RUNS)
    _require_no_harness_error(*reruns)
    baseline, *others = (run.observation for run in reruns)
    if any(other != baseline for other in others):
        return flaky
    if baseline != expected.observation:
        if runner.deterministic and observe(replace(BASELINE, clock=VARIATIONS[0].clock)) != baseline:
            return Refusal(RefusalReason.DATE, f"it depends on the date: {difference}")
        causes = "the build's date or folder, the environment, or undefined behaviour"
        detail = f"the gold and instrumented binaries disagree, as with {causes}: {difference}"
        return Refusal(RefusalReason.BUILD, detail)
    for field, (reason, cause) in CAUSES.items():
        changed = replace(BASELINE, **{field: getattr(conditions, field)})
        if changed == BASELINE:
            continue
        with runner.temporary_worker(changed):
            if all(observe(changed) != baseline for _ in range(DIAGNOSIS_RUNS)):
                return Refusal(reason, f"it depends on {cause}: {difference}")
    return flaky


def _first_difference(expected: Observation, actual: Observation) -> str:
    lines = (line for pair in zip(expected, actual, strict=False) for line in differences(*pair))
    changed = [line.strip() for line in lines if not line.startswith("    ")]
    return " ".join(changed[:3]).replace(" (- expected, + actual)", "")[:400]
