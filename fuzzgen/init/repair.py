"""Has a model mend a build command. What it writes is as untrusted as the build, and runs only in the sandbox."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel, Field, ValidationError

from fuzzgen.init.project import Name
from fuzzgen.init.proving import Attempt, Setting, prove
from fuzzgen.init.rendering import fill
from fuzzgen.init.systems import BuildTarget
from fuzzgen.init.systems.native import BUILD_FILES, MAKEFILES
from fuzzgen.proposers.agent.channel import Channel, Unaffordable
from fuzzgen.proposers.agent.model import Failure, Message, Model, Request, Spend
from fuzzgen.schema import describe
from fuzzgen.task import SourcePath, Text

ROUNDS = 4  # each may cost a build, and a model that has failed this often is going in circles
MAX_REPLY = 2000  # tokens
MOST_FILES = 80


@dataclass
class RepairBudget:
    """The `ModelBudget` of one repair."""

    dollars: float
    tokens: int | None
    spent: Spend = field(default_factory=Spend)
    stopping: threading.Event = field(default_factory=threading.Event)

    def tokens_left(self) -> int | None:
        return None if self.tokens is None else self.tokens - self.spent.input_tokens - self.spent.output_tokens

    def dollars_left(self) -> float:
        return self.dollars - self.spent.dollars

    def charge(self, input_tokens: int, output_tokens: int, dollars: float) -> None:
        was = self.spent
        self.spent = Spend(was.input_tokens + input_tokens, was.output_tokens + output_tokens, was.dollars + dollars)


class _Remedy(BaseModel):
    command: Text = Field(min_length=1, max_length=10_000)
    executable: SourcePath | None = None


def repair(setting: Setting, failed: Attempt, missing: Sequence[str], model: Model, budget: RepairBudget) -> Attempt:
    """The first attempt that builds, or else `failed`: a model's wrong guess makes a worse draft than a plain one."""
    channel = Channel(model, budget, setting.folder / "repair.jsonl")
    messages: list[Message] = [{"role": "user", "content": _briefing(setting, failed, missing)}]
    for number in range(1, ROUNDS + 1):
        setting.say(f"asking {model.name} to repair the build ({number} of {ROUNDS})")
        try:
            reply = channel.ask(Request(tuple(messages), min(MAX_REPLY, model.max_output or MAX_REPLY)))
        except Unaffordable as budget:
            setting.say(f"the model's budget is spent: raise --{budget}")
            break
        except Failure as failure:
            setting.say(f"the model gave no reply: {failure}")
            break
        said = str(reply.message.get("content") or "(nothing)")
        attempt = _follow(setting, failed, said)
        if attempt.failure is None:
            return attempt
        again = fill("again", failure=_without_paths(setting, attempt.failure))
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": again}]
    return failed


def _briefing(setting: Setting, failed: Attempt, missing: Sequence[str]) -> str:
    project = setting.project
    scripts = [name for name in ("Cargo.toml", "go.mod", *BUILD_FILES, *MAKEFILES) if name != "configure"]
    return fill(
        "repair",
        task=failed.task,
        system=failed.plan.system,
        failure=_without_paths(setting, failed.failure or ""),
        files="\n".join(map(str, list(project.files)[:MOST_FILES])),
        scripts={name: project.read(name) for name in [name for name in scripts if project.has(name)][:1]},
        missing=missing,
    )


def _without_paths(setting: Setting, failure: str) -> str:
    """The provider has no need to know where the user keeps things."""
    return failure.replace(str(setting.folder), "(output folder)")


def _follow(setting: Setting, failed: Attempt, said: str) -> Attempt:
    found = re.search(r'\{\s*".*\}', said.rpartition("</think>")[2], re.DOTALL)
    try:
        remedy = _Remedy.model_validate_json(found[0] if found else said)
    except ValidationError as error:
        return replace(failed, failure=f"the reply is not the JSON object that was asked for: {describe(error)}")
    plan = replace(failed.plan, command=remedy.command, tolerant=False)
    if plan.targets:
        target = BuildTarget(Name(remedy.executable or failed.task.build.executable), Name(), remedy.command)
        return replace(prove(replace(setting, wanted=None), replace(plan, targets=(target,))), others=failed.others)
    return prove(setting, plan)
