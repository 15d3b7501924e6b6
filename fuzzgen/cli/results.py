"""Formats results for stdout, as text for people or as a line of JSON."""

import json
import shlex
import statistics
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzgen.case import case_id
from fuzzgen.coverage.model import Share
from fuzzgen.fuzzer.finish import FINDINGS_FILE, REFUSALS_FILE
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.grade.result import Grade
from fuzzgen.harness import Json, encode_case, printable
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.suite.health import Health
from fuzzgen.triage import FINDINGS

if TYPE_CHECKING:
    from fuzzgen.adopt import Adoption
    from fuzzgen.export.programbench import ExportResult
    from fuzzgen.grade.leaderboard import Standing
    from fuzzgen.mutation_testing.score import MutationResult
    from fuzzgen.report import Summary

KEEP_ADVICE = "`fuzzgen add --keep` keeps them"
MAX_CAUSES = 3
MAX_LEFT_OUT_FILES = 5


def print_json(value: Json) -> None:
    print(json.dumps(value), flush=True)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))


def _summary(heading: str, rows: Mapping[str, object]) -> str:
    lines = [f"  {label:<11}{value}" for label, value in rows.items() if value]
    return printable("\n".join([heading, *lines]), keep="\n")


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)


def _percent(share: Share | None) -> str:
    return f"{share.percent:.1f}%" if share and share.total else "-"


def _fit(health: Health | None) -> str:
    if health is None:
        return "-"
    return "yes" if health.fit else "no"


def health_summary(task: str, health: Health) -> str:
    """Says whether the suite is fit to grade, and lists each problem with its remedy."""
    heading = f"{task} is {'fit' if health.fit else 'not fit'} to grade: {health.summary}."
    return "\n".join(map(printable, [heading, *(f"  - {problem}" for problem in health.problems)]))


def _refused(result: RunResult, stored: Mapping[str, int], file: str) -> str:
    """Counts the refusals or the findings, by reason. A corpus of an earlier release counts only those it stored."""
    counts = Counter[str]()
    for cause in result.refusal_causes:
        if (cause.reason in FINDINGS) == (file == FINDINGS_FILE):
            counts[cause.reason] += cause.cases
    counts |= Counter(stored)
    return f"{_counts(counts)}: see {result.suite.with_name(file)}" if counts else ""


def _withheld(result: RunResult) -> str:
    causes = [cause for cause in result.refusal_causes if cause.lines][:MAX_CAUSES]
    names = (f"{cause.reason} ({cause.subject})" if cause.subject else cause.reason for cause in causes)
    return "; ".join(f"{cause.lines:,} lines by {name}" for cause, name in zip(causes, names, strict=True))


def _left_out(lines: Mapping[str, int]) -> str:
    if not lines:
        return ""
    files = [f"{file} ({count:,})" for file, count in lines.items()]
    more = f" and {len(files) - MAX_LEFT_OUT_FILES} more" if len(files) > MAX_LEFT_OUT_FILES else ""
    named = ", ".join(files[:MAX_LEFT_OUT_FILES])
    return f"{sum(lines.values()):,} lines that are generated or whose source was not found: {named}{more}"


def run_summary(result: RunResult) -> str:
    price = "an unknown price" if result.cost is None else f"${result.cost:.2f}"
    tokens = f"{result.input_tokens:,} tokens in and {result.output_tokens:,} out"
    rows = {
        "lines": result.lines,
        "branches": result.branches,
        "statements": result.statements,
        "left out": _left_out(result.left_out),
        "corpus": result.passed_over and f"passed over {result.passed_over:,} of its cases for no gain: {KEEP_ADVICE}",
        "explored": f"{result.executions:,} cases in {result.seconds:.0f} s (stopped: {result.stop_reason})",
        "model": result.model and f"{result.model}: {tokens}, for {price} (stopped: {result.model_stop_reason})",
        "why": result.model_stop_detail,
        "refused": _refused(result, result.refusals, REFUSALS_FILE),
        "findings": _refused(result, result.findings, FINDINGS_FILE),
        "withheld": _withheld(result),
        "suite": result.suite,
        "report": result.report,
    }
    origins = f" ({_counts(result.origins)})" if len(result.origins) > 1 else ""
    figures = _summary(f"{result.task}: {result.tests:,} tests{origins}", rows)
    return f"{figures}\n\n{health_summary(result.task, Health.from_json(result.health))}"


def batch_summary(
    results: Sequence[RunResult], failures: Mapping[str, str], unfinished: int, index: Path | None
) -> str:
    rows = [["task", "tests", "lines", "branches", "fit", "stopped"]]
    remarks = []
    for each in sorted(results, key=lambda result: result.task):
        health = Health.from_json(each.health)
        shares = map(_percent, (each.lines, each.branches))
        rows.append([each.task, f"{each.tests:,}", *shares, _fit(health), each.stop_reason])
        if not health.fit:
            remarks.append(health_summary(each.task, health))
        if each.left_out:
            remarks.append(printable(f"{each.task}'s figures leave out {_left_out(each.left_out)}"))
    rows += [[printable(name), "-", "-", "-", "-", "failed"] for name in sorted(failures)]
    tokens = sum(each.input_tokens + each.output_tokens for each in results)
    costs = [each.cost for each in results if each.cost is not None]
    price = f"${sum(costs):.2f}" if len(costs) == len(results) else "an unknown price"
    passed_over = sum(each.passed_over for each in results)
    totals = {
        "lines": results and f"{statistics.mean(each.lines.percent for each in results):.1f}% on average",
        "model": tokens and f"{tokens:,} tokens, for {price}",
        "corpus": passed_over and f"passed over {passed_over:,} of its cases for no gain: {KEEP_ADVICE}",
        "left": unfinished and f"{unfinished}: run the same command again to go on",
        "index": index,
    }
    return "\n\n".join([_table(rows), *remarks, _summary(f"{len(results)} done, {len(failures)} failed", totals)])


def mutation_summary(result: "MutationResult") -> str:
    others = [survivor.diff for survivor in result.survivors if not survivor.likely_equivalent]
    equivalent = [survivor.diff for survivor in result.survivors if survivor.likely_equivalent]
    rows = {
        **result.operators,
        "before": result.before and f"{result.before} with {result.before.tests:,} tests, on the same sample",
        "model": result.tokens and f"{result.tokens:,} tokens" + (f", ${result.cost:.2f}" if result.cost else ""),
        "equivalent": equivalent and f"{len(equivalent)} of the {result.survived} survivors, probably",
        "uncounted": _counts(result.uncounted),
    }
    heading = f"{result.task}: {result.tests:,} tests kill {result} of the mutants"
    apart = ["Likely equivalent, as no input that was tried tells them from the original:"] if equivalent else []
    return "\n\n".join([*others, *apart, *equivalent, _summary(heading, rows)])


def report_summary(summaries: Mapping[Path, "Summary"], index: Path) -> str:
    rows = [["task", "tests", "lines", "branches", "functions", "mutants killed", "fit"]]
    for each in summaries.values():
        shares = (each.lines, each.branches, each.functions, each.mutants)
        rows.append([printable(each.task), f"{each.tests:,}", *map(_percent, shares), _fit(each.health)])
    reports = next(iter(summaries)) if len(summaries) == 1 else index.parent / "<task>/report"
    return _summary(_table(rows) + "\n", {"reports": reports, "index": index})


def grade_summary(grade: Grade, max_failures: int) -> str:
    """Formats a grade. It shows one failure from each group before a second from any."""
    results = {result.id: result for result in grade.results}
    groups = grade.groups
    interleaved = [results[id] for ids in zip_longest(*(group.failures for group in groups)) for id in ids if id]
    blocks = [
        f"FAILED {printable(result.name)} [{result.id}]\n{textwrap.indent(result.failure or '', '  ')}\n"
        for result in interleaved[:max_failures]
    ]
    if len(interleaved) > max_failures:
        blocks.append(f"... and {len(interleaved) - max_failures} more\n")
    if len(interleaved) > 1:
        rows = [f"{len(group.failures):>6} of {group.total:<5} {printable(group.behaviour)}\n" for group in groups]
        blocks.append("Failures by behaviour:\n" + "".join(rows))
    if grade.gold_copies:
        blocks.append(f"The submission holds the gold binary, as {printable(', '.join(grade.gold_copies))}.\n")
    if grade.withheld:
        more = f" and {len(grade.withheld) - 5} more" if len(grade.withheld) > 5 else ""
        blocks.append(f"Kept from the program, as holding answers: {printable(', '.join(grade.withheld[:5]))}{more}.\n")
    if grade.problem:
        blocks.append(printable(f"No test was run, because {grade.problem}\n", keep="\n\t"))
    standing = "resolved" if grade.resolved else "almost resolved" if grade.almost else "not resolved"
    left_out = f", {grade.left_out} left out" if grade.left_out else ""
    total = f"{grade.passed} of {grade.total} tests passed ({grade.pass_rate:.1%}){left_out}: {standing}"
    return "\n".join([*blocks, f"{printable(grade.task)}: {total}"])


def leaderboard_table(standings: Sequence["Standing"]) -> str:
    rows = [["solver", "resolved", "almost", "mean pass rate", "same language", "not built", "with gold binary"]]
    for each in standings:
        shares = [*map(each.mean, ("resolved", "almost", "pass_rate")), each.same_language]
        counts = [
            sum(bool(getattr(grade, key)) for grade in each.grades.values()) for key in ("problem", "gold_copies")
        ]
        rows.append([printable(each.solver), *("-" if n is None else f"{n:.1%}" for n in shares), *map(str, counts)])
    faults = [
        printable(f"{each.solver} may deserve more on {task}, which could not be graded: {grade.sandbox_fault}")
        for each in standings
        for task, grade in each.grades.items()
        if grade.sandbox_fault
    ]
    return "\n".join([_table(rows), *faults])


def export_summary(exported: "ExportResult") -> str:
    image = f'"${{PROGRAMBENCH_DOCKER_ORG:-programbench}}/{exported.image}"'
    rows = {
        "health": "fit to grade" if exported.health.fit else "not fit to grade",
        "folder": exported.folder,
        "next": f"docker build -t {image} {shlex.quote(str(exported.folder / 'cleanroom'))}",
    }
    return _summary(f"{exported.instance}: {exported.tests:,} tests, {exported.ignored:,} ignored", rows)


def adoption_summary(adoption: "Adoption") -> str:
    untaken = [
        printable(f"not taken: {each.name and f'{each.name}: '}{each.command}\n  {each.reason}: {each.detail}\n", "\n")
        for each in adoption.untaken
    ]
    ending = "ran out of time" if adoption.status is None else f"ended with status {adoption.status}"
    rows = {
        "tests": f"{ending}: see {adoption.log}",
        "original": f"{adoption.original_lines} of the lines",
        "adopted": f"{adoption.adopted_lines} of the lines",
        "lines lost": _counts(adoption.lost_lines),
    }
    totals = f"{adoption.kept:,} kept, {adoption.redundant:,} add nothing, {len(adoption.untaken):,} not taken"
    return "".join(untaken) + _summary(f"{adoption.task}: {adoption.invocations:,} invocations: {totals}", rows)


def verdict_json(verdict: Verdict) -> dict[str, Json]:
    return {
        "name": verdict.case.name,
        "id": case_id(verdict.case),
        "kept": verdict.kept,
        "reason": verdict.reason,
        "detail": verdict.detail,
        "lines": verdict.lines if verdict.kept else 0,
        "branches": verdict.branches if verdict.kept else 0,
        "behaviours": verdict.behaviours,
        "case": encode_case(verdict.case),
    }
