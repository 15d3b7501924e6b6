"""Runs the agent's tools for an MCP client, whose own model calls them, and answers before that client gives up."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any, NoReturn

from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.harness import printable
from fuzzgen.proposers.agent.prompts import prompt, quoted
from fuzzgen.proposers.agent.tools import TOOLS, ToolContext, ToolResult, run_tool
from fuzzgen.task import Task

MAX_ANSWER = 30_000  # characters
BATCH = 40  # the number of cases that the client is advised to try at a time
MAX_LIST_CHARS = 120  # for the names of the documents, and of the assets, so that the instructions fit in 2,048

# Shares of the client's timeout, counted from when a call arrives. Of 60 seconds, they are 15, 40 and 50.
START_BY = 1 / 4  # a call that has not started is dropped. One that starts now still has time for a generator.
STOP_BY = 2 / 3  # no further case is started
ANSWER_BY = 5 / 6  # the call is answered, even if a case is still running

CLOSE_SECONDS = 1.5  # the SDK's client kills a server that has not exited two seconds after it disconnects

STILL_BUILDING = "The program is still building, which can take minutes. Nothing was done: send the same call again."
BUSY = "An earlier call is still running. Nothing was done: send the same call again."
STILL_RUNNING = "This call is still running. Do not send it again: its result will come with a later answer."
OUT_OF_TIME = "The time for one call ran out. Any cases that were not tried can be sent again, fewer at a time."


class Call(Future[ToolResult]):
    def __init__(self, tool: str, arguments: Any) -> None:
        super().__init__()
        self.tool = tool
        self.arguments = arguments
        self.stopping = threading.Event()
        self._arrived = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._arrived

    def stop(self) -> None:
        """A waiting call never starts. A running one ends after its current cases, and what it has kept stays."""
        self.cancel()
        self.stopping.set()


class Service(Watcher):
    """Builds the task, and then runs calls one at a time, on a thread of its own. One other thread may use it."""

    def __init__(self, task: Task, settings: Settings, watcher: Watcher, client_timeout: float) -> None:
        self.instructions = prompt("served", task=task, batch=BATCH, max_list_chars=MAX_LIST_CHARS)
        self._task = task
        self._settings = settings
        self._watcher = watcher
        self._client_timeout = client_timeout
        self._waiting: SimpleQueue[Call | None] = SimpleQueue()
        self._overdue: list[Call] = []  # calls that were answered while they ran, and whose results are not yet sent
        self._workspace: Workspace | None = None
        self._last_message = "starting"
        # A daemon, so that the server can exit during a build. A build is safe to interrupt.
        self._thread = threading.Thread(target=self._work, name="tools", daemon=True)
        self._thread.start()

    def say(self, message: str) -> None:
        self._last_message = message
        self._watcher.say(message)

    def call(self, tool: str, arguments: Any) -> Call:
        call = Call(tool, arguments)
        self._waiting.put(call)
        return call

    def poll(self, call: Call) -> ToolResult | None:
        """Returns the answer once it is ready or due. This enforces the time limits, so call it often."""
        result = self._result(call)
        if result is None:
            return None
        return replace(result, text="\n\n".join([result.text, *self._take_late_results()]))

    def progress(self, call: Call) -> str:
        if self._workspace is None:
            return f"building: {printable(self._last_message)}"
        if not call.running():
            return "waiting for an earlier call"
        status = self._workspace.status("serving")
        return f"running: the corpus covers {status.lines} of the lines"

    def close(self) -> None:
        self._waiting.put(None)
        if self._workspace:
            self._thread.join(CLOSE_SECONDS)

    def _result(self, call: Call) -> ToolResult | None:
        if call.done():
            return call.result()
        share = call.seconds / self._client_timeout
        if share >= START_BY and call.cancel():
            text = BUSY if self._workspace else f"{STILL_BUILDING} The last step:\n{quoted(self._last_message)}"
            return ToolResult(text, failed=True)
        if share >= STOP_BY:
            call.stopping.set()
        if share >= ANSWER_BY:
            self._overdue.append(call)
            return ToolResult(STILL_RUNNING)
        return None

    def _take_late_results(self) -> Iterator[str]:
        for call in [call for call in self._overdue if call.done()]:
            self._overdue.remove(call)
            yield f"The result of an earlier call of {call.tool}:\n{call.result().text}"

    def _work(self) -> None:
        with ExitStack() as stack:
            try:
                workspace = stack.enter_context(open_workspace(self._task, self._settings, self, exclusive=False))
                tools = _Tools(workspace, self._settings)
            except Exception as error:
                self._answer_calls(partial(_raise, error))
            else:
                self._workspace = workspace
                self._answer_calls(tools.run)

    def _answer_calls(self, run: Callable[[Call], ToolResult]) -> None:
        """Runs each call that has not been cancelled, until the service is closed."""
        while call := self._waiting.get():
            if not call.set_running_or_notify_cancel():
                continue
            try:
                call.set_result(run(call))
            except (FuzzgenError, OSError) as error:  # the message may hold a build's output
                call.set_result(ToolResult(f"fuzzgen failed:\n{quoted(str(error))}", failed=True))
            except Exception as error:
                call.set_exception(error)


class _Tools:
    """The tools of a built task. They share the corpus with any run that is going, and spend none of its budgets."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._evaluator = workspace.evaluator
        self._unsaved_budget = CampaignBudget(settings, workspace.corpus.metadata)
        self._context = ToolContext.of(workspace.proposer_context(self._unsaved_budget, 0, settings.examples))

    def run(self, call: Call) -> ToolResult:
        self._unsaved_budget.stopping = call.stopping
        self._evaluator.corpus.sync()
        with self._evaluator.admission.minimizing_until(call.stopping.is_set):
            result = self._evaluator.evaluate_proposals(run_tool(call.tool, call.arguments, self._context, MAX_ANSWER))
        if call.stopping.is_set() and not result.failed and TOOLS[call.tool].tries_cases:
            return replace(result, text=f"{result.text}\n{OUT_OF_TIME}")
        return result


def _raise(error: Exception, _: Call) -> NoReturn:
    raise error


def open_service(
    task: Task, settings: Settings, watcher: Watcher, client_timeout: float = 60
) -> AbstractContextManager[Service]:
    return closing(Service(task, settings, watcher, client_timeout))
