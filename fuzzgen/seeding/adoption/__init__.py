"""Takes over an existing test suite: measures it, and offers its invocations to the gate."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from fuzzgen.case import case_id
from fuzzgen.engine import Gate, Verdict, Why
from fuzzgen.errors import FuzzgenError
from fuzzgen.mismatch import command_line
from fuzzgen.records import Json, from_name
from fuzzgen.seeding.adoption.invocations import as_case
from fuzzgen.seeding.adoption.recording import Tests, record
from fuzzgen.toolchains.coverage import Report, Share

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


def adopt(gate: Gate, tests: Tests, folder: Path, keep_all: bool, progress: Callable[[float], None]) -> Adoption:
    """Cases are judged as if they had come before search. With `keep_all` they are inherited, and need no gain."""
    subject, verdicts = gate.subject, dict[str, Verdict]()
    with record(subject, tests, folder / LOG) as recording:
        if not (invocations := recording.invocations()):
            raise FuzzgenError(f"the tests never started the program. They ended like this:\n{recording.ending}")
        original = subject.build.meter.report(recording.counters())
        for done, invocation in enumerate(invocations):
            progress(done / len(invocations))
            case = as_case(invocation, subject)
            if case_id(case) in verdicts:
                continue
            if invocation.problem:
                verdict = Verdict(case, Why.INVALID, invocation.problem)
            else:
                verdict = gate.offer(case, "inherited" if keep_all else "coverage", before_search=True)
            verdicts[case_id(case)] = replace(verdict, case=case, observation=())
    taken = [verdict for verdict in verdicts.values() if verdict.why in (None, Why.NO_GAIN)]
    refused = [verdict for verdict in verdicts.values() if verdict.why not in (None, Why.NO_GAIN)]
    adopted, kept = gate.measure([verdict.case for verdict in taken]), sum(verdict.kept for verdict in taken)
    invoked_as = from_name(subject.task.program.invoked_as)
    untaken = [Untaken(v.case.name, command_line(v.case.steps[0], invoked_as), str(v.why), v.detail) for v in refused]
    return Adoption(
        subject.task.name, recording.status, str(folder / LOG), len(invocations), kept,
        len(invocations) - kept - len(refused), untaken, original.lines, adopted.lines,
        _account_for(_lines(original) - _lines(adopted), refused, gate),
    )  # fmt: skip


def _lines(report: Report) -> Lines:
    return {(file, line) for file, hits in report.hits.items() for line, count in hits.items() if count}


def _account_for(lost: Lines, refused: Iterable[Verdict], gate: Gate) -> dict[str, int]:
    points, blame = gate.subject.build.meter.points, dict[tuple[str, int], str]()
    for verdict in refused:
        for number in verdict.reading.points if verdict.reading else ():
            blame.setdefault((points[number].file, points[number].line), str(verdict.why))
    return dict(Counter(blame.get(line, UNREPEATED) for line in sorted(lost)).most_common())
