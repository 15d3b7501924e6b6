"""A run of the gold binary under strace, with its calls parsed."""

from dataclasses import dataclass

from fuzzgen.case import input_text, symlinks
from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import BASELINE, Conditions
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import Case, to_name
from fuzzgen.triage.diagnosis import require_no_harness_error
from fuzzgen.triage.network_policy import forbid_network
from fuzzgen.triage.refusal import Refusal, RefusalReason
from fuzzgen.triage.strace import Syscall, read_trace
from fuzzgen.triage.syscall_policy import CaseBounds, forbid_escapes


@dataclass(frozen=True)
class TracedRun:
    execution: Execution
    calls: list[Syscall]
    bounds: CaseBounds
    conditions: Conditions


def run_traced(runner: Runner, case: Case, conditions: Conditions = BASELINE, inputs: bytes | None = None) -> TracedRun:
    """Raises Refusal if the case cannot be traced, or if any of its processes tries to reach outside it.

    For a case that triage has changed, `inputs` is the text of the original.
    """
    target = runner.target
    trace = runner.trace(case, conditions=conditions)
    require_no_harness_error(trace.execution)
    if not trace.log:
        raise Refusal(RefusalReason.UNMEASURED, "it makes too many system calls to be traced", "too many system calls")
    links = symlinks({**target.assets, **case.all_files}, f"{trace.root}/work", f"{trace.root}/home")
    aliases = {f"{trace.root}/bin/{to_name(step.argv0)}" for step in case.steps if step.argv0}
    calls = list(read_trace(trace.log, {trace.program, *aliases}, f"{trace.root}/work", links))
    inputs = input_text(case) if inputs is None else inputs
    bounds = CaseBounds(trace.root, trace.program, target.task.program.reads, inputs, target.sandbox.uses_host)
    forbid_network(calls, trace.ports)
    forbid_escapes(calls, bounds)
    return TracedRun(trace.execution, calls, bounds, conditions)
