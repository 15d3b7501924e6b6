"""The agent's tools. They do not depend on litellm or any protocol, so any caller with a `ToolContext` can serve them.

Each tool is the pydantic model of its arguments. Its docstring and fields are sent to the language model, and its `run`
or `propose` method does the work.
"""

import difflib
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, Field, ValidationError, WithJsonSchema

from fuzzgen.gaps import Gap, GapFinder, render_gap, render_gaps
from fuzzgen.harness import printable
from fuzzgen.proposers.agent import evaluation, generators
from fuzzgen.proposers.agent.drafts import CASE_SCHEMA
from fuzzgen.proposers.agent.file_index import FileIndex, index_files
from fuzzgen.proposers.agent.prompts import clip, prompt, quoted
from fuzzgen.proposers.agent.verdicts import count_verdicts, describe_verdicts
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.schema import describe
from fuzzgen.suite.health import untested_features
from fuzzgen.triage import RefusalReason

MAX_BATCH = 150
MAX_MATCHES = 60
MAX_CODE = 30_000  # characters; at up to four bytes each, this fits in one command-line argument
MAX_REASON = 300  # characters
LINE_WIDTH = 240
UNTESTED_SHARE = 0.2  # of the answer of `gaps`, the most that untested subcommands and options may take


@dataclass(frozen=True)
class ToolContext(ProposerContext):
    """The proposer's context, plus the state that the tools share."""

    file_index: FileIndex = field(kw_only=True)
    finder: GapFinder = field(kw_only=True)
    shown: list[Gap] = field(default_factory=list)  # the gaps that the model has seen since it last tried cases

    @classmethod
    def of(cls, context: ProposerContext) -> Self:
        file_index = index_files(context.target, context.manual, context.examples)
        if context.survivors:
            file_index = FileIndex({**context.survivors.files, **file_index.entries})
        return cls(**vars(context), file_index=file_index, finder=GapFinder(context))

    def untested_features(self) -> list[str]:
        """The documented subcommands and options that change the result of no kept case."""
        behaviours = frozenset(self.corpus.behaviours)  # a copy, as other threads add to the set
        return untested_features(self.interface, behaviours)


@dataclass(frozen=True)
class ToolResult:
    text: str
    kept: int = 0  # the number of cases that the call added to the corpus
    failed: bool = False  # whether the call was invalid
    invalid: str = ""  # what was wrong with the first case, if none of the call's cases was valid


class Tool(BaseModel):
    tries_cases: ClassVar[bool] = False

    @classmethod
    def description(cls) -> str:
        return " ".join((inspect.getdoc(cls) or "").split())

    @classmethod
    def parameters(cls) -> dict[str, Any]:
        """Returns the JSON schema of the arguments, without titles, which would cost tokens in every request."""
        schema = cls.model_json_schema()
        fields = {
            name: {k: v for k, v in field.items() if k != "title"} for name, field in schema["properties"].items()
        }
        return {"type": "object", "properties": fields, "required": schema.get("required", [])}


class LookupTool(Tool):
    def run(self, context: ToolContext, max_chars: int) -> ToolResult:
        """Returns a result of at most about `max_chars` characters."""
        raise NotImplementedError


class CaseTool(Tool):
    tries_cases = True

    def propose(self, context: ToolContext, max_chars: int) -> Proposals[ToolResult]:
        """Proposes cases, and describes their verdicts in about `max_chars` characters at most."""
        raise NotImplementedError


class ShowGaps(LookupTool):
    """Shows the most rewarding code that no kept case reaches, with the kept case that comes nearest to each gap, and
    the documented subcommands and options that have no test."""

    within: str = Field("", description="part of a file's or function's name")
    skip: int = Field(0, ge=0, description="how many of the best to pass over")
    limit: int = Field(20, ge=1, le=500)

    def run(self, context: ToolContext, max_chars: int) -> ToolResult:
        is_filtered = bool(self.within or self.skip)
        untested = "" if is_filtered else describe_untested(context, int(max_chars * UNTESTED_SHARE))
        gaps = islice(context.finder.all(self.within), self.skip, self.skip + self.limit)
        text = show_gaps(gaps, context, max_chars - len(untested))
        if not text:
            text = "No gap matches." if is_filtered else quoted(render_gaps([]))
        return ToolResult(text + untested)


class Dismiss(LookupTool):
    """Marks gaps that no input can reach, so that they are not shown again. The maintainer reads your reason."""

    gaps: list[str] = Field(min_length=1, description="each a function's name, or FILE:LINE for one range of lines")
    reason: str = Field(min_length=1)

    def run(self, context: ToolContext, max_chars: int) -> ToolResult:
        problems = context.finder.dismiss(self.gaps, self.reason[:MAX_REASON])
        lines = [f"Not dismissed: {place!r:.100}, as {problem}." for place, problem in problems.items()]
        dismissed = len(set(self.gaps)) - len(problems)
        return ToolResult(clip("\n".join([f"Dismissed {dismissed}.", *lines]), max_chars), failed=not dismissed)


def show_gaps(gaps: Iterable[Gap], context: ToolContext, max_chars: int) -> str:
    """Renders as many gaps as fit, and notes that the model has seen them. Returns "" if there are none."""
    shown: list[Gap] = []
    left = max_chars
    for gap in gaps:
        left -= len(render_gap(gap)) + 2
        if left < 0 and shown:
            break
        shown.append(gap)
    context.shown.extend(shown)
    return quoted(clip(render_gaps(shown), max_chars)) if shown else ""


def describe_untested(context: ToolContext, max_chars: int) -> str:
    features = context.untested_features()
    if not features:
        return ""
    listing = quoted(clip(", ".join(features), max_chars))
    return f"\nDocumented, but with no test in which they change the result:\n{listing}"


class Read(LookupTool):
    """Reads lines of a source file or a document. Given a folder, such as ".", it lists the files below it."""

    path: str = Field(description="relative to the source's root")
    line: int = Field(1, ge=1, description="the first line to show")
    count: int = Field(120, ge=1)

    def run(self, context: ToolContext, max_chars: int) -> ToolResult:
        name = self.path.removeprefix("./").rstrip("/")
        names = context.file_index.entries
        if name in names:
            lines = [f"{number} {line[:LINE_WIDTH]}" for number, line in enumerate(context.file_index.lines(name), 1)]
        else:
            lines = [other for other in names if name in ("", ".") or other.startswith(f"{name}/")]
            if not lines:
                matches = difflib.get_close_matches(name[:200], names, n=1)
                hint = "".join(f" Did you mean {other!r}?" for other in matches)
                return ToolResult(f"The source has no {self.path!r:.200}.{hint}", failed=True)
        shown = "\n".join(lines[self.line - 1 : self.line - 1 + self.count])
        return ToolResult(f"It has {len(lines):,} lines of text.\n{quoted(clip(shown, max_chars))}")


class FindText(LookupTool):
    """Finds the lines of the documents and the source that hold some text, in any case. It is not a pattern."""

    text: str = Field(min_length=1)
    within: str = Field("", description="part of a file's name")

    def run(self, context: ToolContext, max_chars: int) -> ToolResult:
        found = islice(context.file_index.find(self.text, self.within), MAX_MATCHES + 1)
        lines = [f"{name}:{number}: {line.strip()[:LINE_WIDTH]}" for name, number, line in found]
        if not lines:
            return ToolResult("No line holds that text.")
        more = "\nThere are more: narrow the search." if len(lines) > MAX_MATCHES else ""
        return ToolResult(quoted(clip("\n".join(lines[:MAX_MATCHES]), max_chars)) + more)


class TryCases(CaseTool):
    """Runs cases, keeps those with new code or behaviour, and says what each gained or why it was refused."""

    # Each case is validated separately, so that one mistake does not lose the whole batch.
    cases: list[Annotated[Any, WithJsonSchema(CASE_SCHEMA)]] = Field(min_length=1)

    def propose(self, context: ToolContext, max_chars: int) -> Proposals[ToolResult]:
        verdicts = yield from evaluation.propose_each(self.cases[:MAX_BATCH], context)
        kept = sum(verdict.kept for verdict in verdicts)
        untried = len(self.cases) - len(verdicts)
        text = prompt(
            "tried",
            description=describe_verdicts(verdicts, max_chars),
            tried=len(verdicts),
            kept=kept,
            untried=untried,
            coverage=context.corpus.coverage,
        )
        all_invalid = verdicts and all(verdict.reason is RefusalReason.INVALID for verdict in verdicts)
        return ToolResult(text, kept, invalid=verdicts[0].detail if all_invalid else "")


class Generate(CaseTool):
    """Runs Python that defines `cases`: a Hypothesis strategy of cases (`st` is imported), or a list or generator of
    them. A case is a dict, with bytes allowed wherever text goes. Use it for binary or large inputs, for variants of
    one template, and to sweep a grammar or combinations of options: the machine draws thousands and keeps the best.
    It has the standard library, 20 seconds, and no files or network. Its cases are tried in order, for a minute."""

    code: str = Field(min_length=1, max_length=MAX_CODE, pattern=r"^[^\x00]*$")
    draws: int = Field(1_000, ge=1, le=10_000, description="the most cases to take")

    def propose(self, context: ToolContext, max_chars: int) -> Proposals[ToolResult]:
        generated = generators.run_generator(self.code, self.draws, len(context.corpus.entries), context.target.sandbox)
        bulk = len(generated.lines) > MAX_BATCH
        propose = evaluation.propose_in_bulk if bulk else evaluation.propose_each
        verdicts = yield from propose(generated.drafts(), context)
        counts = count_verdicts(verdicts)
        description = describe_verdicts(verdicts, max_chars, bulk=bulk)
        text = prompt(
            "generated", generated=generated, counts=counts, description=description, coverage=context.corpus.coverage
        )
        return ToolResult(text, counts["kept"], failed=not generated.lines)


TOOLS: Mapping[str, type[LookupTool | CaseTool]] = {
    "try_cases": TryCases,
    "generate": Generate,
    "gaps": ShowGaps,
    "dismiss": Dismiss,
    "read": Read,
    "search": FindText,
}


def run_tool(name: str, arguments: Any, context: ToolContext, max_chars: int) -> Proposals[ToolResult]:
    """Runs one tool call. An invalid call gets a result that says what to change."""
    if name not in TOOLS:
        return ToolResult(f"There is no tool {name!r:.60}. The tools are {', '.join(TOOLS)}.", failed=True)
    try:
        tool = TOOLS[name].model_validate(arguments)
    except ValidationError as error:
        return ToolResult(f"The arguments of {name} are wrong: {printable(describe(error))}", failed=True)
    if isinstance(tool, LookupTool):
        return tool.run(context, max_chars)
    context.finder.record_attempt(context.shown)
    context.shown.clear()
    return (yield from tool.propose(context, max_chars))
