"""Finds out why a rerun differed, by changing one condition at a time."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import BASELINE, VARIATIONS, Conditions
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import Observation, differences
from fuzzgen.sandbox import Fact
from fuzzgen.triage.host_leaks import forbid_host_leaks
from fuzzgen.triage.refusal import Refusal, RefusalReason

DIAGNOSIS_RUNS = 12  # a result that is a coin toss looks constant over these one time in 2,048
LIVE_RUNS = 2  # for a case with actions, where each run that differs may wait for the timeout
VARIES = "it varies from run to run, as with random numbers, addresses or process ids"

# What to tell the user when a change to one field of `Conditions` alone changes a result.
CAUSES = {
    "clock": (RefusalReason.DATE, "the date"),
    "folder": (RefusalReason.PLACE, "where the working folder lies"),
    "executable": (RefusalReason.PLACE, "where the executable lies"),
    "user": (RefusalReason.USER, "the user, or the entries of /etc/passwd and /etc/group"),
    "hostname": (RefusalReason.MACHINE, "the host name"),
    "cpus": (RefusalReason.MACHINE, "the number of CPUs"),
    "order": (RefusalReason.FILE_ORDER, "the order in which files were made"),
    "on_disk": (RefusalReason.FILE_ORDER, "the file system, and the order in which it lists files"),
}
# The same, for one of the kernel's answers.
FACT_CAUSES: dict[Fact, tuple[RefusalReason, str]] = {
    "date": (RefusalReason.DATE, "the date"),
    "file times": (RefusalReason.DATE, "the time at which a file was made or changed"),
    "uptime": (RefusalReason.MACHINE, "the machine's uptime"),
    "elapsed": (RefusalReason.MACHINE, "elapsed time, and so the machine's speed"),
    "load": (RefusalReason.MACHINE, "the machine's load"),
    "memory": (RefusalReason.MACHINE, "the amount of memory"),
    "disk": (RefusalReason.MACHINE, "disk space"),
    "kernel": (RefusalReason.MACHINE, "the kernel's version, or the kind of processor"),
    "limits": (RefusalReason.MACHINE, "resource limits"),
    "cpus": (RefusalReason.MACHINE, "the number of CPUs"),
    "pid": (RefusalReason.MACHINE, "the size of process ids"),
    "listing": (RefusalReason.FILE_ORDER, "the order in which a folder lists its files"),
}


def require_no_harness_error(*executions: Execution) -> None:
    for execution in executions:
        if execution.harness_error:
            detail = f"fuzzgen could not run it, and this is not a crash of the program: {execution.harness_error}"
            raise Refusal(RefusalReason.HARNESS_ERROR, detail)


def diagnose(runner: Runner, expected: Execution, rerun: Execution, conditions: Conditions) -> Refusal:
    """Returns the refusal for a case whose `rerun` under `conditions` differed."""
    case = expected.case
    runs = LIVE_RUNS if case.is_live else DIAGNOSIS_RUNS

    def observe(changed: Conditions) -> Observation:
        return runner.run_gold([case], changed)[0].observation

    forbid_host_leaks(runner.target, case, expected.observation)  # or a ticking clock would be reported as a flake
    difference = first_difference(expected.observation, rerun.observation)
    flaky = Refusal(RefusalReason.FLAKY, f"{VARIES}: {difference}")
    reruns: list[Execution] = []
    for count in (LIVE_RUNS, runs - LIVE_RUNS):  # most flaky cases differ in every run
        reruns += runner.run_gold([case] * count)
        require_no_harness_error(*reruns)
        if any(run.observation != reruns[0].observation for run in reruns):
            return flaky
    baseline = reruns[0].observation
    if baseline != expected.observation:
        if runner.deterministic and observe(replace(BASELINE, clock=VARIATIONS[0].clock)) != baseline:
            return Refusal(RefusalReason.DATE, f"it depends on the date: {difference}", "the date")
        if any(run.observation == baseline for run in runner.run_instrumented([case] * min(runs, 3))):
            return flaky  # the first result was the rare one
        causes = "the build's date or folder, the environment, or undefined behaviour"
        detail = f"the gold and instrumented binaries disagree, as with {causes}: {difference}"
        return Refusal(RefusalReason.BUILD, detail)
    for changed, (reason, cause) in _single_changes(conditions):
        with runner.temporary_worker(changed):
            if all(observe(changed) != baseline for _ in range(runs)):
                return Refusal(reason, f"it depends on {cause}: {difference}", cause)
    return flaky


def _single_changes(conditions: Conditions) -> Iterator[tuple[Conditions, tuple[RefusalReason, str]]]:
    for field, cause in CAUSES.items():
        changed = replace(BASELINE, **{field: getattr(conditions, field)})
        if changed != BASELINE:
            yield changed, cause
    alteration = conditions.alteration
    for fact, cause in FACT_CAUSES.items():
        if alteration and fact in alteration.facts:
            yield Conditions(alteration=replace(alteration, facts=frozenset({fact}))), cause


def first_difference(expected: Observation, actual: Observation) -> str:
    lines = (line for pair in zip(expected, actual, strict=False) for line in differences(*pair))
    changed = [line.strip() for line in lines if not line.startswith("    ")]
    return " ".join(changed[:3]).replace(" (- expected, + actual)", "")[:400]
