"""Whether a suite is fit to grade rewrites, and if it is not, why and what to do."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from fuzzgen.corpus.blocked import Blocked, RefusalCause
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind
from fuzzgen.harness import Json, Outcome, excerpt
from fuzzgen.interface import Interface
from fuzzgen.suite.folder import Test
from fuzzgen.suite.stub import Answer, digest_of, stub_passes
from fuzzgen.triage.reads import reads_line

MAX_STUB_SCORE = 0.15
MIN_SUCCESS_SHARE = 0.4
MIN_DOCUMENTED_SHARE = 0.6
MAX_BLOCKED_SHARE = 0.1  # of the lines that any case reached
MAX_GRADING_SECONDS = 600
MAX_NAMED = 8  # untested features in a message
MAX_NAMED_CAUSES = 3

_USAGE = re.compile(rb"(?im)^\W*usage\b")
_MORE_TESTS = "explore for longer, or `fuzzgen add` a few valid cases for search to start from"
_REMEDIES = {
    "host-file": "if every grader has the files, list them in program.reads",
    "slow": "`fuzzgen add` such cases, which are then held only to the task's own limits, or raise program.timeout",
    "dummy": "add cases that print what they compute",
}


@dataclass(frozen=True)
class Health:
    """The fields are the keys of `health` in a manifest and in the JSON of a run."""

    fit: bool
    problems: list[str]  # each is a sentence with its remedy
    stub_score: float  # the best pass rate of a program that gives one fixed answer, or one for each first argument
    success_share: float  # of the tests, those that succeed with output that is not the usage text
    documented: int = 0  # subcommands and options. An option counts once, however many spellings it has.
    untested: list[str] = field(default_factory=list)  # those that no test shows an effect of
    behaviours: dict[str, int] = field(default_factory=dict)  # how many the tests have, by kind
    blocked: dict[str, int] = field(default_factory=dict)  # lines that only refused cases reached, by the reason

    def as_json(self) -> dict[str, Json]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Json]) -> Self:
        return cls(**{key: value[key] for key in cls.__dataclass_fields__ if key in value})

    @property
    def summary(self) -> str:
        """The three main figures, in a sentence."""
        figures = f"a stub passes {self.stub_score:.0%}, {self.success_share:.0%} of the tests succeed with real output"
        tested = f"{self.documented - len(self.untested)} of {self.documented} documented subcommands and options"
        return f"{figures}, {tested} have a test that they change" if self.documented else figures


@dataclass(frozen=True)
class Evidence:
    """What the corpus knows about a suite, and its files do not say."""

    interface: Interface
    behaviours: Collection[Behaviour]  # of the tests
    blocked_lines: Mapping[str, int]  # by the reason of refusal
    reached_lines: int  # by any case, kept or refused
    grading_seconds: float = 0.0
    refusal_causes: tuple[RefusalCause, ...] = ()
    reads: Sequence[str] = ()  # the task's `program.reads`


def assess(tests: Sequence[Test], evidence: Evidence | None = None) -> Health:
    """Without `evidence`, as for a suite that an earlier release froze, only the tests themselves are judged."""
    stub = stub_score(tests)
    success = sum(map(succeeds, tests)) / len(tests) if tests else 0.0
    problems = [] if tests else [f"It has no tests: {_MORE_TESTS}."]
    if stub > MAX_STUB_SCORE:
        problems.append(
            f"A stub with fixed answers passes {stub:.0%} of the tests (the limit is {MAX_STUB_SCORE:.0%}). "
            f"The commonest expectation is {_commonest(tests)}: {_MORE_TESTS}."
        )
    if tests and success < MIN_SUCCESS_SHARE:
        problems.append(
            f"Only {success:.0%} of the tests succeed with real output "
            f"(it needs {MIN_SUCCESS_SHARE:.0%}): {_MORE_TESTS}."
        )
    if evidence is None:
        return Health(not problems, problems, round(stub, 4), round(success, 4))

    documented = len(evidence.interface.documented_features)
    untested = untested_features(evidence.interface, evidence.behaviours)
    if len(untested) > (1 - MIN_DOCUMENTED_SHARE) * documented:
        named = ", ".join(untested[:MAX_NAMED]) + (", ..." if len(untested) > MAX_NAMED else "")
        problems.append(
            f"{len(untested)} of {documented} documented subcommands and options have no test that they change "
            f"({named}): use --model, or `fuzzgen add` cases that use them."
        )
    blocked = Blocked(evidence.refusal_causes, evidence.blocked_lines, evidence.reached_lines)
    problems += blocked_problems(blocked, evidence.reads).values()
    if evidence.grading_seconds > MAX_GRADING_SECONDS:
        problems.append(f"The gold binary takes over {MAX_GRADING_SECONDS // 60} minutes to grade: lower --tests.")
    counts = Counter(behaviour.kind for behaviour in evidence.behaviours)
    return Health(
        fit=not problems,
        problems=problems,
        stub_score=round(stub, 4),
        success_share=round(success, 4),
        documented=documented,
        untested=untested,
        behaviours={str(kind): counts[kind] for kind in BehaviourKind},
        blocked=dict(evidence.blocked_lines),
    )


def blocked_problems(blocked: Blocked, reads: Sequence[str]) -> dict[str, str]:
    """A sentence with a remedy for each reason of refusal that withholds too many lines, by the reason."""
    problems = {}
    for reason, lines in blocked.lines.items():
        if lines <= MAX_BLOCKED_SHARE * blocked.reached_lines:
            continue
        causes = [cause for cause in blocked.causes if cause.reason == reason and cause.subject and cause.lines]
        causes.sort(key=lambda cause: (-cause.lines, cause.subject))  # the counts of cases vary from run to run
        named = causes[:MAX_NAMED_CAUSES]
        subjects = "; ".join(f"{cause.subject}: {cause.lines:,} lines" for cause in named)
        refused_as = f"{reason} ({subjects})" if named else reason
        problems[reason] = (
            f"{lines:,} of the {blocked.reached_lines:,} lines that were reached have no test, "
            f"because their cases were refused as {refused_as}: {_remedy(reason, named, reads)}"
        )
    return problems


def _remedy(reason: str, causes: Sequence[RefusalCause], reads: Sequence[str]) -> str:
    """A line for the task file comes last, with no full stop, so that it can be copied."""
    needed = sorted({entry for cause in causes for entry in cause.reads}.difference(reads))
    if needed:
        line = reads_line([*reads, *needed])
        return f"if every grader has them, set program.reads with this line under [program] in the task file: {line}"
    return _REMEDIES.get(reason, "see refusals.jsonl for the cause") + "."


def untested_features(interface: Interface, behaviours: Iterable[Behaviour]) -> list[str]:
    """The documented subcommands and options that have an effect in none of the behaviours, as a user writes them."""
    tested = {(each.command, each.option) for each in behaviours if each.kind in ("command", "option")}
    return [
        f"{command} {max(spellings, key=len)}".strip()
        for command, spellings in interface.documented_features
        if not any((command, spelling) in tested for spelling in spellings)
    ]


def stub_score(tests: Sequence[Test]) -> float:
    return stub_passes(Answer.of(test.case, test.expected) for test in tests) / len(tests) if tests else 0.0


def succeeds(test: Test) -> bool:
    """Whether the last step exits with 0, and has output or a changed file that is not the usage text."""
    last = test.expected[-1]
    return last.status == 0 and bool(last.effects or (last.shown.strip() and not _USAGE.search(last.shown[:2_000])))


def _commonest(tests: Sequence[Test]) -> str:
    counts = Counter(digest_of(test.expected) for test in tests)
    last: Outcome = max(tests, key=lambda test: counts[digest_of(test.expected)]).expected[-1]
    first_line = (last.stderr or last.shown).strip().partition(b"\n")[0]
    return f"status {last.status} with '{excerpt(first_line, 60)}'"
