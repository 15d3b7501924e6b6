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
from fuzzgen.proposers.agent.model import Message, Model, ModelError, Reply, Usage
from fuzzgen.proposers.agent.output_limit import OutputLimit
from fuzzgen.proposers.agent.replies import visible_text
from fuzzgen.proposers.agent.setbacks import Cause, Setbacks, setback_of_error, setback_of_reply
from fuzzgen.schema import describe
from fuzzgen.task import SourcePath, Text

MAX_ROUNDS = 4  # each may cost a build, and a model that has failed this often is going in circles
ANSWER_TOKENS = 2000  # without thinking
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
        self.spent += Usage(input_tokens, output_tokens, dollars)


class _RepairReply(BaseModel):
    command: Text = Field(min_length=1, max_length=10_000)
    executable: SourcePath | None = None


class _NoCommand(Exception):
    """The model cannot be made to answer. The message says what came back."""


class _RepairChat:
    def __init__(self, client: ModelClient) -> None:
        self._client = client
        self._output = OutputLimit(client.model)
        self._messages: list[Message] = []
        self._setbacks = Setbacks()

    def ask(self, question: str) -> _RepairReply:
        """Asks until a reply holds a command. Raises OverBudget, or _NoCommand after a few calls without one."""
        self._messages.append({"role": "user", "content": question})
        while (final := self._setbacks.final()) is None:
            reply = self._call()
            fix = self._read(reply) if reply else None
            if fix:
                return fix
        raise _NoCommand(final.detail)

    def _call(self) -> Reply | None:
        """Returns None after an error for which the next request has been changed."""
        try:
            return self._client.ask(self._output.request(tuple(self._messages), ANSWER_TOKENS, {}))
        except ModelError as failure:
            if failure.kind == "timeout":
                self._setbacks.add(setback_of_error(failure))
                self._output.lower_effort()
            elif not (self._output.recover(failure) or (failure.kind == "too-long" and self._output.halve())):
                raise _NoCommand(setback_of_error(failure).detail) from None
            return None

    def _read(self, reply: Reply) -> _RepairReply | None:
        text = visible_text(reply.message)
        self._messages.append({"role": "assistant", "content": text or "(nothing)"})
        found = re.search(r'\{\s*".*\}', text, re.DOTALL)
        try:
            return _RepairReply.model_validate_json(found[0] if found else text)
        except ValidationError as error:
            problem = f"the reply is not the JSON object that was asked for: {describe(error)}"
        setback = setback_of_reply(reply)
        self._setbacks.add(setback)
        if reply.cut_off:
            self._output.make_room(only_thought=setback.cause is Cause.THINKING)
            problem = "the reply was cut off at the length limit: think briefly, and write a short command"
        self._messages.append({"role": "user", "content": render("retry", failure=problem)})
        return None


def repair(
    context: InitContext, failed: Attempt, missing: Sequence[str], model: Model, budget: RepairBudget
) -> Attempt:
    """Returns the first repaired attempt that builds, or else `failed`, which is a better draft than a wrong guess."""
    chat = _RepairChat(ModelClient(model, budget, context.folder / "repair.jsonl"))
    question = _first_prompt(context, failed, missing)
    for number in range(1, MAX_ROUNDS + 1):
        context.say(f"asking {model.name} to repair the build ({number} of {MAX_ROUNDS})")
        try:
            fix = chat.ask(question)
        except OverBudget as budget:
            context.say(f"the model's budget is spent: raise --{budget}")
            break
        except _NoCommand as cause:
            context.say(f"the model gave no command: {cause}")
            break
        attempt = _try_fix(context, failed, fix)
        if attempt.failure is None:
            return attempt
        question = render("retry", failure=_without_paths(context, attempt.failure))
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


def _try_fix(context: InitContext, failed: Attempt, fix: _RepairReply) -> Attempt:
    plan = replace(failed.plan, command=fix.command, ignores_errors=False)
    if plan.targets:
        target = BuildTarget(RelativePath(fix.executable or failed.task.build.executable), RelativePath(), fix.command)
        return replace(try_plan(replace(context, wanted=None), replace(plan, targets=(target,))), others=failed.others)
    return try_plan(context, plan)
