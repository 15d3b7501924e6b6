"""The agent's tools, for a model that someone else drives."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from fuzzgen.campaign.budget import Budget
from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.settings import Settings
from fuzzgen.campaign.workspace import open_workspace
from fuzzgen.errors import FuzzgenError
from fuzzgen.propose.agent.tools import Bench, Result, use_tool
from fuzzgen.propose.agent.wording import prompt
from fuzzgen.propose.proposer import Brief
from fuzzgen.task import Task

ANSWER_ROOM = 30_000  # characters
BATCH = 40


class Service:
    """Takes calls at once, and answers them in turn as soon as the task is built."""

    def __init__(self, task: Task, turns: ThreadPoolExecutor, bench: Future[Bench]) -> None:
        self._turns, self._bench = turns, bench
        program = task.program
        self.instructions = prompt(
            "instructions", task=task, assets=program.assets, list_room=ANSWER_ROOM, batch=BATCH, tools=None,
            documents="", served=True,
        )  # fmt: skip

    def call(self, tool: str, arguments: Any) -> Future[Result]:
        return self._turns.submit(self._answer, tool, arguments)

    def _answer(self, tool: str, arguments: Any) -> Result:
        try:
            bench = self._bench.result()
            bench.gate.catch_up()
            return use_tool(tool, arguments, bench, ANSWER_ROOM)
        except FuzzgenError as error:
            return Result(str(error), failed=True)


@contextmanager
def open_service(task: Task, settings: Settings, watcher: Watcher) -> Iterator[Service]:
    """Shares the corpus with any run that is going, and spends none of its budgets."""
    with ExitStack() as stack, ThreadPoolExecutor(1) as turns:

        def set_up() -> Bench:
            workspace = stack.enter_context(open_workspace(task, settings, watcher, exclusive=False))
            gate, manual, folder = workspace.gate, workspace.manual, workspace.folder
            unlimited = Budget(settings, gate.corpus)
            return Bench.of(Brief(gate, manual, unlimited, folder, 0, settings.examples, watcher.say))

        yield Service(task, turns, turns.submit(set_up))
