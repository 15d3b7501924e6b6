"""Asks a model to repair a build command. Its command is as untrusted as the build, and runs only in the sandbox."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel, Field, ValidationError

from fuzzgen.init.attempt import Attempt, InitContext, try_plan
from fuzzgen.init.project import RelativePath
from fuzzgen.init.rendering import render
from fuzzgen.init.systems import BuildTarget
from fuzzgen.init.systems.native import BUILD_FILES, MAKEFILES
from fuzzgen.proposers.agent.client import ModelClient, OverBudget
from fuzzgen.proposers.agent.model import Message, Model, ModelError, Request, Usage
from fuzzgen.schema import describe
from fuzzgen.task import SourcePath, Text

MAX_ROUNDS = 4  # each may cost a build, and a model that has failed this often is going in circles
MAX_REPLY_TOKENS = 2000
MAX_LISTED_FILES = 80


@dataclass
class RepairBudget:
    """The `ModelBudget` of one repair."""

    dollars: float
    tokens: int | None
    spent: Usage = field(default_factory=Usage)
    stopping: threading.Event = field(default_factory=threading.Event)

    def tokens_left(self) -> int | None:
        return None if self.tokens is None else self.tokens - self.spent.input_tokens - self.spent.output_tokens

    def dollars_left(self) -> float:
        return self.dollars - self.spent.dollars

    def charge(self, input_tokens: int, output_tokens: int, dollars: float) -> None:
        before = self.spent
        self.spent = Usage(
            before.input_tokens + input_tokens, before.output_tokens + output_tokens, before.dollars + dollars
        )


class _RepairReply(BaseModel):
    command: Text = Field(min_length=1, max_length=10_000)
    executable: SourcePath | None = None


def repair(
    context: InitContext, failed: Attempt, missing: Sequence[str], model: Model, budget: RepairBudget
) -> Attempt:
    """Returns the first repaired attempt that builds, or else `failed`, which is a better draft than a wrong guess."""
    channel = ModelClient(model, budget, context.folder / "repair.jsonl")
    messages: list[Message] = [{"role": "user", "content": _first_prompt(context, failed, missing)}]
    for number in range(1, MAX_ROUNDS + 1):
        context.say(f"asking {model.name} to repair the build ({number} of {MAX_ROUNDS})")
        try:
            reply = channel.ask(Request(tuple(messages), min(MAX_REPLY_TOKENS, model.max_output or MAX_REPLY_TOKENS)))
        except OverBudget as budget:
            context.say(f"the model's budget is spent: raise --{budget}")
            break
        except ModelError as failure:
            context.say(f"the model gave no reply: {failure}")
            break
        reply_text = str(reply.message.get("content") or "(nothing)")
        attempt = _try_reply(context, failed, reply_text)
        if attempt.failure is None:
            return attempt
        retry_prompt = render("retry", failure=_without_paths(context, attempt.failure))
        messages += [{"role": "assistant", "content": reply_text}, {"role": "user", "content": retry_prompt}]
    return failed


def _first_prompt(context: InitContext, failed: Attempt, missing: Sequence[str]) -> str:
    project = context.project
    scripts = [name for name in ("Cargo.toml", "go.mod", *BUILD_FILES, *MAKEFILES) if name != "configure"]
    return render(
        "repair",
        task=failed.task,
        system=failed.plan.system,
        failure=_without_paths(context, failed.failure or ""),
        files="\n".join(map(str, list(project.files)[:MAX_LISTED_FILES])),
        scripts={name: project.read(name) for name in [name for name in scripts if project.has(name)][:1]},
        missing=missing,
    )


def _without_paths(context: InitContext, failure: str) -> str:
    """Hides the output folder's path, which the model's provider does not need to know."""
    return failure.replace(str(context.folder), "(output folder)")


def _try_reply(context: InitContext, failed: Attempt, reply_text: str) -> Attempt:
    found = re.search(r'\{\s*".*\}', reply_text.rpartition("</think>")[2], re.DOTALL)
    try:
        fix = _RepairReply.model_validate_json(found[0] if found else reply_text)
    except ValidationError as error:
        return replace(failed, failure=f"the reply is not the JSON object that was asked for: {describe(error)}")
    plan = replace(failed.plan, command=fix.command, ignores_errors=False)
    if plan.targets:
        target = BuildTarget(RelativePath(fix.executable or failed.task.build.executable), RelativePath(), fix.command)
        return replace(try_plan(replace(context, wanted=None), replace(plan, targets=(target,))), others=failed.others)
    return try_plan(context, plan)
