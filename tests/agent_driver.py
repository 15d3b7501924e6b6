"""A small program, and fixtures that step an agent on it against a scripted server."""

import json
import os
import socket
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from conftest import emptied, write_task
from scripted_model import Say, Script, scripted_model

from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.proposers.agent import Agent, connect
from fuzzgen.proposers.proposer import ProposerContext
from fuzzgen.task import load_task

KEY = "sk-scripted-0123456789"
UNKNOWN, OPENAI, ANTHROPIC = "openai/scripted", "openai/gpt-4o", "anthropic/claude-sonnet-4-6"
RESPONSES, GEMINI, OLLAMA = "openai/responses/gpt-5", "gemini/gemini-2.5-pro", "ollama/scripted"
OPENROUTER, AZURE = "openrouter/scripted/model", "azure/my-deployment"

# The answer is in neither the source nor the manual, so search cannot find it and a model can.
QUIZ = """#include <stdio.h>
static unsigned digest(const char *text) {
    unsigned sum = 0;
    while (*text) sum = sum * 31 + (*text++ | 32);
    return sum;
}
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (digest(argv[i]) == 106437003) {
            puts("Right: that is the capital of France.");
            return 0;
        }
    fputs("Wrong. What is the capital of France?\\n", stderr);
    return 3;
}
"""
MANUAL = "usage: tool CITY\n\nA quiz. Give the name of the capital city of France as the argument, and it says Right.\n"
RIGHT, WRONG = {"name": "right answer", "args": ["Paris"]}, {"name": "wrong answer", "args": ["Lyon"]}
TRY_RIGHT = Say(calls=(("try_cases", {"cases": [RIGHT]}),))


def write_quiz(folder, **more_files):
    program = '[program]\ndocs = ["doc"]\nexamples = ["samples"]\n'
    files = {"main.c": QUIZ, "doc/MANUAL": MANUAL, "samples/one": "an upstream sample\n", **more_files}
    return write_task(folder, files, more=program)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quiz")
    (folder / "outside").write_text("private words\n")
    history = "".join(f"Line {number} of a long history.\n" for number in range(5_000))
    return write_quiz(folder, **{".env": "private words\n", "doc/HISTORY": history})


@pytest.fixture
def keys(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER", "AZURE"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)


@dataclass
class AgentDriver:
    """Steps an agent by hand, in place of the fuzzing loop."""

    agent: Agent
    script: Script
    context: ProposerContext
    messages: list
    evaluator: Evaluator

    def step(self, agent=None):
        return self.evaluator.evaluate_proposals((agent or self.agent).propose())

    def steps(self, count: int) -> str | None:
        """Takes so many steps, or fewer if the agent finishes, and says why it did."""
        return next(filter(None, (self.step() for _ in range(count))), None)

    @property
    def kept(self):
        return [kept.case.name for kept in self.context.corpus.entries]

    @property
    def spent(self):
        return self.context.budget.spent

    @property
    def log(self):
        return [json.loads(line) for line in (self.context.folder / "exchanges.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def shared_workspace(task):
    with open_workspace(load_task(task), Settings(out=task.parent / "shared"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.fixture
def start_agent(shared_workspace, tmp_path, keys, monkeypatch):
    with ExitStack() as stack:

        def start(*replies, model=UNKNOWN, window=None, server=None, **flags):
            """`server` has further settings of the `Script`, and `flags` those of the run."""
            script = stack.enter_context(scripted_model(*replies, window=window, **(server or {})))
            monkeypatch.setenv("OLLAMA_API_BASE", script.url)  # litellm looks up models there, whatever the API's base
            settings = Settings(**flags)
            messages = []
            connected = connect(model, script.url, effort=settings.effort, price=settings.price, say=messages.append)
            workspace = emptied(shared_workspace)
            budget = CampaignBudget(settings, workspace.corpus.metadata)
            context = ProposerContext(
                tmp_path, workspace.target, workspace.corpus, budget, 0, settings.examples, messages.append
            )
            return AgentDriver(Agent(context, connected), script, context, messages, workspace.evaluator)

        yield start


@pytest.fixture
def loopback_only(monkeypatch):
    """Keeps a test from reaching any other host, and fails it if it tried."""
    resolve = socket.getaddrinfo
    others = []

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return resolve(host, *arguments, **options)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert others == []
