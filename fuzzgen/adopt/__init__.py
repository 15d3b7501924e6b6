"""Takes over an existing test suite: measures it, and evaluates its invocations as cases."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from fuzzgen.adopt.invocations import as_case
from fuzzgen.adopt.recording import Tests, record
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
UNREPEATED = "not repeated"  # lines that an invocation reached, and its case does not

Lines = set[tuple[str, int]]


@dataclass(frozen=True)
class Untaken:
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
    untaken: list[Untaken]
    original_lines: Share
    adopted_lines: Share  # of the kept, before shrinking, and of the redundant: the corpus has all of these
    lost_lines: dict[str, int]  # that only the original reaches, by the reason

    def as_json(self) -> dict[str, Json]:
        return asdict(self)


def adopt(workspace: Workspace, tests: Tests, keep_all: bool, progress: Callable[[float], None]) -> Adoption:
    """Cases are judged as if they had come before search. With `keep_all` they are inherited, and need no gain."""
    target, verdicts = workspace.target, dict[str, Verdict]()
    with record(target, tests, workspace.folder / LOG) as recording:
        if not (invocations := recording.invocations()):
            raise FuzzgenError(f"the tests never started the program. They ended like this:\n{recording.ending}")
        original = target.build.reader.report(recording.counters())
        for done, invocation in enumerate(invocations):
            progress(done / len(invocations))
            case = as_case(invocation, target)
            if case_id(case) in verdicts:
                continue
            if invocation.problem:
                verdict = Verdict(Execution(case), RefusalReason.INVALID, invocation.problem)
            else:
                candidate = policies.single(case, "inherited" if keep_all else "coverage", ignore_generated=True)
                verdict = workspace.evaluator.evaluate_one(candidate)
            verdicts[case_id(case)] = replace(verdict, execution=Execution(case, coverage=verdict.execution.coverage))
    apply_retirements(workspace.evaluator, target.task.retired)
    taken = [verdict for verdict in verdicts.values() if verdict.reason in (None, RefusalReason.NO_GAIN)]
    refused = [verdict for verdict in verdicts.values() if verdict.reason not in (None, RefusalReason.NO_GAIN)]
    adopted, kept = (
        workspace.executor.official_coverage([verdict.case for verdict in taken]),
        sum(verdict.kept for verdict in taken),
    )
    invoked_as = from_name(target.task.program.invoked_as)
    untaken = [
        Untaken(v.case.name, command_line(v.case.steps[0], invoked_as), str(v.reason), v.detail) for v in refused
    ]
    return Adoption(
        target.task.name, recording.status, str(workspace.folder / LOG), len(invocations), kept,
        len(invocations) - kept - len(refused), untaken, original.lines, adopted.lines,
        _account_for(_lines(original) - _lines(adopted), refused, target.build.points),
    )  # fmt: skip


def _lines(report: OfficialReport) -> Lines:
    return {(file, line) for file, hits in report.hits.items() for line, count in hits.items() if count}


def _account_for(lost: Lines, refused: Iterable[Verdict], points: Sequence[Point]) -> dict[str, int]:
    blame = dict[tuple[str, int], str]()
    for verdict in refused:
        for number in verdict.execution.coverage.points if verdict.execution.coverage else ():
            blame.setdefault((points[number].file, points[number].line), str(verdict.reason))
    return dict(Counter(blame.get(line, UNREPEATED) for line in sorted(lost)).most_common())
