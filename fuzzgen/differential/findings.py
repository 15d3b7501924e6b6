"""Turns groups of differences into tests and results. Only a case that passes triage is reported."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from fuzzgen.case import case_id
from fuzzgen.differential.comparison import EXPENSIVE, Comparison
from fuzzgen.differential.groups import Group, Mismatch
from fuzzgen.differential.result import Difference
from fuzzgen.differential.symptom import SELF_EXPLANATORY, Kind
from fuzzgen.fuzzer.workspace import Workspace
from fuzzgen.harness import command_line, differences, encode_case
from fuzzgen.harness.formats import DEFAULT_HARNESS
from fuzzgen.proposers import policies
from fuzzgen.suite.tags import tags_for
from fuzzgen.triage.naming import command_words

TESTS_PER_GROUP = 3
MAX_GROUPS = 100  # of one rewrite, the most serious first
MAX_REFUSED = 3  # examples, after which a group is taken to be unfair


@dataclass(frozen=True)
class Finding:
    group: Group
    examples: list[Mismatch]  # those that passed triage


def confirm_groups(comparison: Comparison, workspace: Workspace, suite_ids: Collection[str]) -> Iterator[Finding]:
    """Yields each group that has a fair example, the most serious first. Nothing is stored."""
    for group in sorted(comparison.groups(), key=lambda each: _rank(each, workspace))[:MAX_GROUPS]:
        wanted = 1 if group.first.symptom.kind in SELF_EXPLANATORY else TESTS_PER_GROUP
        fair: list[Mismatch] = []
        for tried, example in enumerate(group.examples):
            if len(fair) >= wanted or tried - len(fair) >= MAX_REFUSED:
                break
            case = example.execution.case
            if case_id(case) in suite_ids:
                fair.append(example)
                continue
            verdict = workspace.evaluator.evaluate_one(policies.trial(case, deflake=not fair))
            if verdict.kept and verdict.observation == example.execution.observation:
                fair.append(example)
            elif verdict.kept:  # triage has masked a part of it, which may be where the rewrite differed
                fair += filter(None, [comparison.compare(verdict.execution, example.profile)])
        if fair and _reproduces(comparison, fair[0]):
            yield Finding(group, fair)


def new_tests(finding: Finding, suite_ids: Collection[str]) -> list[Mismatch]:
    """A rewrite's own flakiness gives no test, as it might pass the next time."""
    if finding.group.first.symptom.kind is Kind.FLAKY:
        return []
    return [example for example in finding.examples if case_id(example.execution.case) not in suite_ids]


def describe(finding: Finding, comparison: Comparison, workspace: Workspace, old_ids: Collection[str]) -> Difference:
    example = finding.examples[0]
    case = example.execution.case
    program = comparison.rewrite.program
    expected = DEFAULT_HARNESS.normalize(case, example.execution.observation, program)
    steps = zip(case.steps, expected, example.actual, strict=False)
    step, wanted, got = next((step, wanted, got) for step, wanted, got in steps if wanted != got)
    subject = " ".join(command_words(step, workspace.view.interface, workspace.task.name))
    if step.tty:
        subject += f", with a terminal as {' and '.join(step.tty)},"
    return Difference(
        title=f"{subject} {example.symptom}",
        kind=str(example.symptom.kind),
        documented=_is_documented(example, workspace),
        cases=finding.group.cases,
        case=encode_case(replace(case, name="", origin="", tags=())),
        command="; ".join(command_line(each, program.invoked_as) for each in case.steps),
        diff="\n".join(differences(wanted, got)),
        tests=tuple(case_id(each.execution.case) for each in new_tests(finding, old_ids)),
        caught=not finding.group.ids.isdisjoint(old_ids),
    )


def _reproduces(comparison: Comparison, example: Mismatch) -> bool:
    """A hang counts only if it lasts as long as a test would wait."""
    if example.symptom.kind is Kind.HANG:
        return comparison.rewrite.run(example.execution, is_patient=True)[-1].fault == "hang"
    return example.symptom.kind in EXPENSIVE or comparison.compare(example.execution, example.profile) is not None


def _rank(group: Group, workspace: Workspace) -> tuple[int, ...]:
    first = group.first
    is_wording = first.symptom.kind is Kind.WORDING
    is_error = any(outcome.status for outcome in first.execution.observation)
    seriousness = list(Kind).index(first.symptom.kind)
    return is_wording, is_error, not _is_documented(first, workspace), seriousness, -group.cases


def _is_documented(example: Mismatch, workspace: Workspace) -> bool:
    return "undocumented" not in tags_for(example.execution.case, (), workspace.view.interface, {})
