"""The checks that make a case a fair test. Each raises `Refusal`, or returns one for each case that fails.

`screen` is cheap and finds most faults. `confirm` brings the runs up to the number that finds a rare flake.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from fuzzgen.case import symlinks
from fuzzgen.corpus import Kept
from fuzzgen.engine import conduct
from fuzzgen.engine.conditions import CAUSES, USUAL, VARIED, Conditions
from fuzzgen.engine.dummies import REAL_DUMMIES, simple_dummy_that_passes
from fuzzgen.engine.runner import Runner
from fuzzgen.engine.syscalls import read_trace
from fuzzgen.engine.telltales import forbid_telltales, input_text
from fuzzgen.engine.verdict import Refusal, Why
from fuzzgen.mismatch import differences, ending, excerpt
from fuzzgen.records import to_name
from fuzzgen.replay import Case, Observation
from fuzzgen.sandbox import Run
from fuzzgen.toolchains.coverage import Meter

TIME_MARGIN = 5  # a test may take this many times longer on a busy grader
DIAGNOSIS_RUNS = 8  # a coin passes for a steady result, or for a cause, one time in 128 or fewer
VARIES = "it varies from run to run, as with random numbers, addresses or process ids"


def require_clean_end(run: Run, meter: Meter) -> None:
    last = run.observation[-1]
    if last.fault:
        raise Refusal(Why(last.fault), f"it {ending(last)}")
    for outcome in run.observation:
        if outcome.status < 0 or meter.crashed(outcome):
            raise Refusal(
                Why.CRASH, f"it {ending(outcome)}" + ((outcome.stderr and f": {excerpt(outcome.stderr)}") or "")
            )
    if run.lingered:
        raise Refusal(Why.LINGERS, "it leaves a process running, which would outlive the test")


def require_work(case: Case, observation: Observation) -> None:
    if dummy := simple_dummy_that_passes(case, observation):
        raise Refusal(Why.DUMMY, f"{dummy} would pass it")


def screen(runner: Runner, case: Case, observation: Observation) -> tuple[tuple[str, ...], float]:
    """Checks what the instrumented binary did against the gold binary.

    Returns the other programs that the case starts, and the seconds that it takes.
    """
    programs = _trace(runner, case, observation) if runner.subject.traced else ()
    (run,) = runner.gold([case], VARIED[0])  # as root, so only once the trace has shown it to be harmless
    if run.observation != observation:
        raise diagnose(runner, case, observation, VARIED[0], run)
    require_clean_end(run, runner.subject.build.meter)
    if run.seconds > (limit := runner.subject.task.program.timeout * len(case.steps) / TIME_MARGIN):
        raise Refusal(Why.SLOW, f"it takes {run.seconds:.1f} s, and past {limit:g} s a busy grader may time out")
    forbid_telltales(runner.subject, case, observation)
    if (filled := runner.filled(case)) and filled.observation != observation:
        how = _first_difference(observation, filled.observation)
        if any(other.observation != observation for other in runner.gold([case] * DIAGNOSIS_RUNS)):
            raise Refusal(Why.FLAKY, f"{VARIES}: {how}")
        raise Refusal(Why.BUILD, f"it depends on memory that the program never set: {how}")
    for dummy in () if any(outcome.effects for outcome in observation) else REAL_DUMMIES:
        if runner.stand_in(case, dummy).observation == observation:
            raise Refusal(Why.DUMMY, f"{dummy} would pass it")
    return programs, run.seconds


def confirm(runner: Runner, batch: Sequence[Kept]) -> dict[str, Refusal]:
    """Replays cases under every other variation, and returns the refusals by id."""
    refusals: dict[str, Refusal] = {}
    for conditions in VARIED[1:] if runner.subject.traced else (*VARIED[1:], USUAL):
        standing = [kept for kept in batch if kept.id not in refusals]
        for kept, run in zip(standing, runner.gold([kept.case for kept in standing], conditions), strict=True):
            try:
                require_clean_end(run, runner.subject.build.meter)
                if run.observation != kept.observation:
                    raise diagnose(runner, kept.case, kept.observation, conditions, run)
            except Refusal as refusal:
                refusals[kept.id] = refusal
    return refusals


def diagnose(runner: Runner, case: Case, expected: Observation, conditions: Conditions, odd: Run) -> Refusal:
    """Finds out why a run differed, by changing one thing at a time."""
    require_clean_end(odd, runner.subject.build.meter)
    forbid_telltales(runner.subject, case, expected)  # or a clock that ticks between runs would look like a flake
    how = _first_difference(expected, odd.observation)
    flaky = Refusal(Why.FLAKY, f"{VARIES}: {how}")
    usual, *others = (run.observation for run in runner.gold([case] * DIAGNOSIS_RUNS))
    if any(other != usual for other in others):
        return flaky
    if usual != expected:
        if runner.pinned and runner.gold([case], replace(USUAL, clock=VARIED[0].clock))[0].observation != usual:
            return Refusal(Why.DATE, f"it depends on the date: {how}")
        causes = "the build's date or folder, the environment, or undefined behaviour"
        return Refusal(Why.BUILD, f"the gold and instrumented binaries disagree, as with {causes}: {how}")
    for field, (why, cause) in CAUSES.items():
        if (changed := replace(USUAL, **{field: getattr(conditions, field)})) != USUAL:
            with runner.briefly(changed):
                if all(runner.gold([case], changed)[0].observation != usual for _ in range(DIAGNOSIS_RUNS)):
                    return Refusal(why, f"it depends on {cause}: {how}")
    return flaky


def _first_difference(expected: Observation, actual: Observation) -> str:
    lines = (line for pair in zip(expected, actual, strict=False) for line in differences(*pair))
    changed = [line.strip() for line in lines if not line.startswith("    ")]
    return " ".join(changed[:3]).replace(" (- expected, + actual)", "")[:400]


def _trace(runner: Runner, case: Case, observation: Observation) -> tuple[str, ...]:
    subject, run = runner.subject, runner.trace(case)
    root, program = runner.traced_paths
    if not run.trace:
        raise Refusal(Why.UNMEASURED, "it makes too many system calls to be traced")
    links = symlinks({**subject.assets, **case.files}, f"{root}/work", f"{root}/home")
    aliases = {f"{root}/bin/{to_name(step.argv0)}" for step in case.steps if step.argv0}
    calls = list(read_trace(run.trace, {program, *aliases}, f"{root}/work", links))
    bounds = conduct.Bounds(root, program, subject.task.program.reads, input_text(case), subject.sandbox.uses_host)

    conduct.forbid_escapes(calls, bounds)
    programs = conduct.programs_started(calls, bounds)
    found = conduct.host_files(calls, bounds)
    if run.observation != observation:
        raise diagnose(runner, case, observation, VARIED[0], run)
    if found:
        without = runner.trace(case, hidden=found)
        if without.observation != observation or b"(INJECTED)" not in without.trace:
            raise conduct.depends_on(found)
    for name in programs:
        complaint = re.compile(rb"(^|[/\n])" + re.escape(name.encode()) + b": ")
        if name in conduct.STANDARD_PROGRAMS and any(complaint.search(outcome.stderr) for outcome in observation):
            raise Refusal(Why.HOST_FILE, f"it pins an error message of {name}, whose wording differs between systems")
    return programs
