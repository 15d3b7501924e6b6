"""The agent's loop: send a request to the model, run the tools that it calls, and send it their results."""

from fuzzgen.harness import printable
from fuzzgen.proposers.agent.briefing import DONE
from fuzzgen.proposers.agent.client import ModelClient, OverBudget, RunStopped
from fuzzgen.proposers.agent.conversation import Conversation
from fuzzgen.proposers.agent.model import Model, ModelError, Reply
from fuzzgen.proposers.agent.prompts import prompt
from fuzzgen.proposers.agent.replies import ToolCall, find_calls
from fuzzgen.proposers.agent.tools import ToolContext, ToolResult, run_tool
from fuzzgen.proposers.proposer import Proposals, ProposerContext

EXCHANGES_FILE = "exchanges.jsonl"
MAX_CALLS = 8  # per reply, because their results share one character limit
MAX_EXCHANGES_WITHOUT_GAIN = (
    20  # consecutive exchanges that keep no case, after which more spending is unlikely to help
)
# After this many consecutive unusable or repeated replies the history is cleared, since a model imitates its history.
MAX_WASTED_REPLIES = 2


class Agent:
    name = "agent"
    parallel = False
    uses_model = True

    def __init__(self, context: ProposerContext, model: Model) -> None:
        self._context = ToolContext.of(context)
        self._client = ModelClient(model, context.budget, context.folder / EXCHANGES_FILE)
        self._conversation = Conversation(self._context, context.manual, model)
        self._last_calls: list[tuple[str, object]] = []
        self._exchanges_without_gain = 0
        self._wasted_replies = 0

    def propose(self) -> Proposals[str | None]:
        """Runs one exchange with the model.

        The finish reasons are "done", "stalled", "tokens", "cost", "provider-down" and "provider-refused".
        """
        if not self._has_work():
            return None if self._context.budget.stopping.is_set() else "done"
        try:
            reply = self._client.ask(self._conversation.request())
        except RunStopped:
            return "provider-down" if self._client.failures > 1 else None
        except OverBudget as budget:
            return None if self._conversation.start_over() or self._conversation.shrink_window() else str(budget)
        except ModelError as failure:
            return self._recover(failure)
        if self._context.survivors and _gives_up(reply):  # it gave up only on the survivors that it was shown
            self._conversation.start_over()
            return None
        if self._conversation.may_finish and _gives_up(reply):
            return "done"
        yield from self._handle_reply(reply)
        return "stalled" if self._exchanges_without_gain >= MAX_EXCHANGES_WITHOUT_GAIN else None

    def _has_work(self) -> bool:
        if survivors := self._context.survivors:
            return self._conversation.is_briefed or survivors.wait()
        if self._context.corpus.coverage.wanted.any():
            return True
        return self._context.suite_size is not None and bool(self._context.untested_features())

    def _handle_reply(self, reply: Reply) -> Proposals[None]:
        calls = find_calls(reply.message)
        with self._context.budget.occupy_job():
            results = yield from self._run_calls(calls)
        note = prompt("repair", cut_off=reply.cut_off, called=bool(calls))
        self._conversation.add(reply.message, calls, [result.text for result in results], note)

        current_calls = [(call.tool, call.arguments) for call in calls]
        wasted = current_calls == self._last_calls or all(result.failed for result in results)
        self._last_calls = current_calls
        self._wasted_replies = self._wasted_replies + 1 if wasted else 0
        self._exchanges_without_gain = 0 if any(result.kept for result in results) else self._exchanges_without_gain + 1
        if self._wasted_replies >= MAX_WASTED_REPLIES:
            self._wasted_replies = 0
            self._conversation.start_over()

    def _run_calls(self, calls: list[ToolCall]) -> Proposals[list[ToolResult]]:
        """Runs the calls. Returns a result even for those over the limit, as providers require one for every call."""
        allowed = calls[:MAX_CALLS]
        max_chars = self._conversation.max_result_chars
        results = []
        for position, call in enumerate(allowed):
            calls_left = len(allowed) - position
            share = max_chars // 2 if call.tool == "try_cases" and calls_left > 2 else max_chars // calls_left
            results.append((yield from run_tool(call.tool, call.arguments, self._context, share)))
            max_chars = max(max_chars - len(results[-1].text), 0)
        return results + [
            ToolResult(f"Not run: make {MAX_CALLS} calls at most.", failed=True) for _ in calls[MAX_CALLS:]
        ]

    def _recover(self, failure: ModelError) -> str | None:
        """Adjusts the next request after an error, or returns a finish reason.

        Each adjustment can be made only a few times, so the agent finishes if the provider refuses everything.
        """
        conversation = self._conversation
        if failure.kind == "too-long" and conversation.shrink_window():
            return None
        if failure.kind == "rejected" and (conversation.start_over() or conversation.use_simpler_format()):
            return None
        problem = "stays down" if failure.is_transient else "refuses our requests"
        self._context.say(f"the model's provider {problem}, so search goes on alone: {printable(str(failure))}")
        return "provider-down" if failure.is_transient else "provider-refused"


def _gives_up(reply: Reply) -> bool:
    return not reply.message.get("tool_calls") and str(reply.message.get("content")).strip(" \n.*").upper() == DONE
