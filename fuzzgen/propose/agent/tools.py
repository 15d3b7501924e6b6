"""The agent's tools. They know nothing of litellm or of any protocol, so whoever holds a `Bench` can serve them.

A tool is its arguments' model: the docstring and the fields are what a model is told, and `run` does the work.
"""

import difflib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, WithJsonSchema

from fuzzgen.engine import Gate, Verdict, Why
from fuzzgen.gaps import find_gaps, render_gaps
from fuzzgen.mismatch import command_line, ending, excerpt, printable
from fuzzgen.propose.agent.drafts import CASE_SCHEMA, read_draft
from fuzzgen.propose.agent.library import Library
from fuzzgen.propose.agent.wording import clip, prompt, quoted
from fuzzgen.propose.proposer import Allowance
from fuzzgen.records import from_name
from fuzzgen.replay import Case
from fuzzgen.schema import describe

MAX_BATCH = 50
MAX_MATCHES = 60
LINE_WIDTH = 240
OUTPUT_WIDTH = 160


@dataclass(frozen=True)
class Bench:
    """What the tools work on."""

    gate: Gate
    library: Library
    allowance: Allowance


@dataclass(frozen=True)
class Result:
    text: str
    kept: int = 0  # cases that it added to the corpus
    failed: bool = False  # whether the call made no sense


class Tool(BaseModel):
    def run(self, bench: Bench, room: int) -> Result:
        """Answers in about `room` characters at most."""
        raise NotImplementedError

    @classmethod
    def description(cls) -> str:
        return " ".join((inspect.getdoc(cls) or "").split())

    @classmethod
    def parameters(cls) -> dict[str, Any]:
        """The JSON schema, without the titles that would be paid for in every request."""
        schema = cls.model_json_schema()
        fields = {
            name: {k: v for k, v in field.items() if k != "title"} for name, field in schema["properties"].items()
        }
        return {"type": "object", "properties": fields, "required": schema.get("required", [])}


class SeeGaps(Tool):
    """Shows the most rewarding code that no kept case reaches, and the kept case that comes nearest to each gap."""

    within: str = Field("", description="part of a file's or function's name")
    skip: int = Field(0, ge=0, description="how many of the best to pass over")
    limit: int = Field(10, ge=1, le=50)

    def run(self, bench: Bench, room: int) -> Result:
        gaps = find_gaps(bench.gate, self.limit, skip=self.skip, within=self.within)
        if not gaps and (self.within or self.skip):
            return Result("No gap matches.")
        return Result(quoted(clip(render_gaps(gaps), room)))


class Read(Tool):
    """Reads lines of a source file or a document. Given a folder, such as ".", it lists the files below it."""

    path: str = Field(description="relative to the source's root")
    line: int = Field(1, ge=1, description="the first line to show")
    count: int = Field(120, ge=1)

    def run(self, bench: Bench, room: int) -> Result:
        name, names = self.path.removeprefix("./").rstrip("/"), bench.library.entries
        if name in names:
            lines = [f"{number} {line[:LINE_WIDTH]}" for number, line in enumerate(bench.library.lines(name), 1)]
        elif not (lines := [other for other in names if name in ("", ".") or other.startswith(f"{name}/")]):
            close = "".join(f" Did you mean {other!r}?" for other in difflib.get_close_matches(name[:200], names, n=1))
            return Result(f"The source has no {self.path!r:.200}.{close}", failed=True)
        shown = "\n".join(lines[self.line - 1 : self.line - 1 + self.count])
        return Result(f"It has {len(lines):,} lines of text.\n{quoted(clip(shown, room))}")


class Search(Tool):
    """Finds the lines of the documents and the source that hold some text, in any case. It is not a pattern."""

    text: str = Field(min_length=1)
    within: str = Field("", description="part of a file's name")

    def run(self, bench: Bench, room: int) -> Result:
        found = islice(bench.library.find(self.text, self.within), MAX_MATCHES + 1)
        lines = [f"{name}:{number}: {line.strip()[:LINE_WIDTH]}" for name, number, line in found]
        if not lines:
            return Result("No line holds that text.")
        more = "\nThere are more: narrow the search." if len(lines) > MAX_MATCHES else ""
        return Result(quoted(clip("\n".join(lines[:MAX_MATCHES]), room)) + more)


class TryCases(Tool):
    """Runs a batch of cases, keeps those that reach new code, and says of each what it gained or why it was refused."""

    # Each is validated by itself, so that one slip does not cost the batch.
    cases: list[Annotated[Any, WithJsonSchema(CASE_SCHEMA)]] = Field(min_length=1)

    def run(self, bench: Bench, room: int) -> Result:
        # The first cases follow the docs, and make better tests than those that search found while they were written.
        opening = all(kept.case.origin != "agent" for kept in bench.gate.kept)
        verdicts = []
        for draft in self.cases[:MAX_BATCH]:
            if bench.allowance.stopping.is_set() or (verdict := _judge(draft, bench, opening)) is None:
                break
            verdicts.append(verdict)
        invoked_as, share = from_name(bench.gate.subject.task.program.invoked_as), room // max(len(verdicts), 1)
        accounts = [clip(f"{n}. {_account(verdict, invoked_as)}", share) for n, verdict in enumerate(verdicts, 1)]
        kept, untried = sum(verdict.kept for verdict in verdicts), len(self.cases) - len(verdicts)
        return Result(prompt("tried", accounts=accounts, kept=kept, untried=untried, novelty=bench.gate.novelty), kept)


TOOLS: Mapping[str, type[Tool]] = {"try_cases": TryCases, "gaps": SeeGaps, "read": Read, "search": Search}


def use_tool(name: str, arguments: Any, bench: Bench, room: int) -> Result:
    """A call that makes no sense is answered with what to change."""
    if name not in TOOLS:
        return Result(f"There is no tool {name!r:.60}. The tools are {', '.join(TOOLS)}.", failed=True)
    try:
        tool = TOOLS[name].model_validate(arguments)
    except ValidationError as error:
        return Result(f"The arguments of {name} are wrong: {printable(describe(error))}", failed=True)
    return tool.run(bench, room)


def _judge(draft: Any, bench: Bench, before_search: bool) -> Verdict | None:
    """None when no runs are left."""
    try:
        case = read_draft(draft, {bench.gate.subject.task.program.invoked_as, "./executable"})
    except ValueError as error:
        return Verdict(Case(), Why.INVALID, str(error))
    return bench.gate.offer(case, before_search=before_search) if bench.allowance.take_runs(1) else None


def _account(verdict: Verdict, invoked_as: bytes) -> str:
    """The verdict comes first, as the end may be cut off. The steps of a kept case are those left by shrinking."""
    lines = [f"{verdict} [{verdict.case.name}]" if verdict.case.name else str(verdict)]
    for step, outcome in zip(verdict.case.steps, verdict.observation, strict=False):
        lines.append(f"  {command_line(step, invoked_as)[:OUTPUT_WIDTH]} {ending(outcome)}")
        printed = {"stdout": outcome.stdout, "stderr": outcome.stderr, "changed": b", ".join(outcome.effects)}
        lines += [f"    {label}: {excerpt(data, OUTPUT_WIDTH)}" for label, data in printed.items() if data]
    return "\n".join(map(printable, lines))
