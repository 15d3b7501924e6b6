"""Results on stdout, as text for people or as a line of JSON."""

import json
import textwrap
from collections.abc import Mapping

from fuzzgen.campaign.result import RunResult
from fuzzgen.case import case_id
from fuzzgen.engine import Verdict
from fuzzgen.mismatch import printable
from fuzzgen.records import Json, encode_case
from fuzzgen.suite.grade import Grade


def print_json(value: Json) -> None:
    print(json.dumps(value), flush=True)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))


def run_summary(result: RunResult) -> str:
    price = "an unknown price" if result.cost is None else f"${result.cost:.2f}"
    tokens = f"{result.input_tokens:,} tokens in and {result.output_tokens:,} out"
    rows = {
        "lines": result.lines,
        "branches": result.branches,
        "statements": result.statements,
        "explored": f"{result.executions:,} cases in {result.seconds:.0f} s (stopped: {result.stop_reason})",
        "model": result.model and f"{result.model}: {tokens}, for {price} (stopped: {result.model_stop_reason})",
        "refused": result.refusals and f"{_counts(result.refusals)}: see {result.suite.with_name('refusals.jsonl')}",
        "findings": result.findings and f"{_counts(result.findings)}: see {result.suite.with_name('findings.jsonl')}",
        "suite": result.suite,
    }
    origins = f" ({_counts(result.origins)})" if len(result.origins) > 1 else ""
    lines = [f"  {label:<11}{value}" for label, value in rows.items() if value]
    return printable("\n".join([f"{result.task}: {result.tests:,} tests{origins}", *lines]), keep="\n")


def grade_summary(grade: Grade, most: int) -> str:
    blocks = [
        f"FAILED {printable(result.name)} [{result.id}]\n{textwrap.indent(result.failure or '', '  ')}\n"
        for result in grade.failures[:most]
    ]
    if grade.failed > most:
        blocks.append(f"... and {grade.failed - most} more failures\n")
    standing = "resolved" if grade.resolved else "almost resolved" if grade.almost else "not resolved"
    left_out = f", {grade.left_out} left out" if grade.left_out else ""
    total = f"{grade.passed} of {grade.total} tests passed ({grade.pass_rate:.1%}){left_out}: {standing}"
    return "\n".join([*blocks, f"{printable(grade.task)}: {total}"])


def verdict_json(verdict: Verdict) -> dict[str, Json]:
    return {
        "name": verdict.case.name,
        "id": case_id(verdict.case),
        "kept": verdict.kept,
        "reason": verdict.why,
        "detail": verdict.detail,
        "lines": verdict.lines if verdict.kept else 0,
        "branches": verdict.branches if verdict.kept else 0,
        "case": encode_case(verdict.case),
    }
