"""Runs the agent's tools for an MCP client, whose own model calls them."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.proposers.agent.prompts import prompt
from fuzzgen.proposers.agent.tools import ToolContext, ToolResult, run_tool
from fuzzgen.task import Task

MAX_ANSWER = 30_000  # characters
BATCH = 40  # the number of cases that the client is advised to try at a time


class Service:
    """Accepts calls at once, and answers them one at a time when the task is built."""

    def __init__(self, task: Task, thread: ThreadPoolExecutor, opened: Future[tuple[Workspace, ToolContext]]) -> None:
        self._thread = thread
        self._opened = opened
        self.instructions = prompt(
            "instructions",
            task=task,
            assets=task.program.assets,
            max_asset_chars=MAX_ANSWER,
            batch=BATCH,
            tools=None,
            documents="",
            served=True,
        )

    def call(self, tool: str, arguments: Any) -> Future[ToolResult]:
        return self._thread.submit(self._answer, tool, arguments)

    def _answer(self, tool: str, arguments: Any) -> ToolResult:
        try:
            workspace, context = self._opened.result()
            workspace.corpus.sync()
            return workspace.evaluator.evaluate_proposals(run_tool(tool, arguments, context, MAX_ANSWER))
        except FuzzgenError as error:
            return ToolResult(str(error), failed=True)


@contextmanager
def open_service(task: Task, settings: Settings, watcher: Watcher) -> Iterator[Service]:
    """Shares the corpus with any run that is going, and spends none of its budgets."""
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:

        def set_up() -> tuple[Workspace, ToolContext]:
            workspace = stack.enter_context(open_workspace(task, settings, watcher, exclusive=False))
            unsaved_budget = CampaignBudget(settings, workspace.corpus.metadata)
            return workspace, ToolContext.of(workspace.proposer_context(unsaved_budget, 0, settings.examples))

        yield Service(task, thread, thread.submit(set_up))
