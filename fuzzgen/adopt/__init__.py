"""Imports an existing test suite: measures its coverage, and evaluates its invocations of the program as cases."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from fuzzgen.adopt.invocations import as_case
from fuzzgen.adopt.recording import ExistingSuite, record
from fuzzgen.case import case_id
from fuzzgen.coverage.model import OfficialReport, Point, Share
from fuzzgen.errors import FuzzgenError
from fuzzgen.executor import Execution
from fuzzgen.fuzzer.revalidate import apply_retirements
from fuzzgen.fuzzer.workspace import Workspace
from fuzzgen.harness import Json, command_line, from_name
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.triage import RefusalReason

LOG = "adopt.log"
NOT_REPRODUCED = "not repeated"  # the reason for lines that an invocation covered but its case does not

Lines = set[tuple[str, int]]


@dataclass(frozen=True)
class RefusedInvocation:
    name: str
    command: str
    reason: str
    detail: str


@dataclass(frozen=True)
class Adoption:
    task: str
    status: int | None  # of the test command
    log: str
    invocations: int
    kept: int
    redundant: int  # repeats, and those that reach nothing new
    untaken: list[RefusedInvocation]
    original_lines: Share
    adopted_lines: Share  # of the kept cases, before minimizing, and the redundant ones: the corpus covers all of these
    lost_lines: dict[str, int]  # the number of lines that only the original suite covers, by reason

    def as_json(self) -> dict[str, Json]:
        return asdict(self)


def adopt(workspace: Workspace, tests: ExistingSuite, keep_all: bool, progress: Callable[[float], None]) -> Adoption:
    """Records the tests, and evaluates their cases as if they had come before search.

    With `keep_all`, the cases are stored as inherited, and need no new coverage.
    """
    target = workspace.target
    verdicts = dict[str, Verdict]()
    with record(target, tests, workspace.folder / LOG) as recording:
        invocations = recording.invocations()
        if not invocations:
            raise FuzzgenError(f"the tests never started the program. They ended like this:\n{recording.log_tail}")
        original = target.build.reader.report(recording.counters())
        for done, invocation in enumerate(invocations):
            progress(done / len(invocations))
            case = as_case(invocation, target)
            if case_id(case) in verdicts:
                continue
            if invocation.problem:
                verdict = Verdict(Execution(case), RefusalReason.INVALID, invocation.problem)
            else:
                candidate = policies.single(case, "inherited" if keep_all else "coverage", ignore_search_coverage=True)
                verdict = workspace.evaluator.evaluate_one(candidate)
            verdicts[case_id(case)] = replace(verdict, execution=Execution(case, coverage=verdict.execution.coverage))
    apply_retirements(workspace.evaluator, target.task.retired)
    accepted = [verdict for verdict in verdicts.values() if verdict.reason in (None, RefusalReason.NO_GAIN)]
    refused = [verdict for verdict in verdicts.values() if verdict.reason not in (None, RefusalReason.NO_GAIN)]
    adopted = workspace.executor.official_coverage([verdict.case for verdict in accepted])
    kept = sum(verdict.kept for verdict in accepted)
    invoked_as = from_name(target.task.program.invoked_as)
    untaken = [
        RefusedInvocation(v.case.name, command_line(v.case.steps[0], invoked_as), str(v.reason), v.detail)
        for v in refused
    ]
    return Adoption(
        task=target.task.name,
        status=recording.status,
        log=str(workspace.folder / LOG),
        invocations=len(invocations),
        kept=kept,
        redundant=len(invocations) - kept - len(refused),
        untaken=untaken,
        original_lines=original.lines,
        adopted_lines=adopted.lines,
        lost_lines=_count_by_reason(_covered_lines(original) - _covered_lines(adopted), refused, target.build.points),
    )


def _covered_lines(report: OfficialReport) -> Lines:
    return {(file, line) for file, hits in report.hits.items() for line, count in hits.items() if count}


def _count_by_reason(lost: Lines, refused: Iterable[Verdict], points: Sequence[Point]) -> dict[str, int]:
    reasons = dict[tuple[str, int], str]()
    for verdict in refused:
        for number in verdict.execution.coverage.points if verdict.execution.coverage else ():
            reasons.setdefault((points[number].file, points[number].line), str(verdict.reason))
    return dict(Counter(reasons.get(line, NOT_REPRODUCED) for line in sorted(lost)).most_common())
