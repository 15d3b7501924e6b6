"""The agent's loop: send a request to the model, run the tools that it calls, and send it their results."""

from fuzzgen.proposers.agent.briefing import DONE
from fuzzgen.proposers.agent.call_formats import CallFormat
from fuzzgen.proposers.agent.client import ModelClient, OverBudget, RunStopped
from fuzzgen.proposers.agent.conversation import Conversation
from fuzzgen.proposers.agent.model import Model, ModelError, Reply
from fuzzgen.proposers.agent.replies import ToolCall, find_calls
from fuzzgen.proposers.agent.setbacks import (
    FREE_LOOKUPS,
    LOOKUPS,
    NO_GAIN,
    Cause,
    Setback,
    Setbacks,
    setback_of_error,
    setback_of_reply,
)
from fuzzgen.proposers.agent.tools import TOOLS, ToolContext, ToolResult, run_tool
from fuzzgen.proposers.proposer import Proposals, ProposerContext

EXCHANGES_FILE = "exchanges.jsonl"
MAX_CALLS = 8  # per reply, because their results share one character limit


class Agent:
    name = "agent"
    parallel = False
    uses_model = True

    def __init__(self, context: ProposerContext, model: Model) -> None:
        self.stop_detail: str | None = None  # what came back, if that made the agent finish
        self._context = ToolContext.of(context)
        self._client = ModelClient(model, context.budget, context.folder / EXCHANGES_FILE)
        self._conversation = Conversation(self._context, context.manual, model)
        self._last_calls: list[tuple[str, object]] = []
        self._setbacks = Setbacks()

    def propose(self) -> Proposals[str | None]:
        """Runs one exchange with the model. The finish reasons are "done", "tokens", "cost", and each `Cause`."""
        if not self._has_work():
            return None if self._context.budget.stopping.is_set() else "done"
        try:
            reply = self._client.ask(self._conversation.request())
        except RunStopped:
            return Cause.PROVIDER_DOWN.value if self._client.failures > 1 else None
        except OverBudget as budget:
            return None if self._conversation.make_cheaper() else str(budget)
        except ModelError as failure:
            return self._recover(failure)
        if self._context.survivors and _gives_up(reply):  # it gave up only on the survivors that it was shown
            self._conversation.start_over()
            return self._record(NO_GAIN)
        if self._conversation.may_finish and _gives_up(reply):
            return "done"
        setback = yield from self._handle_reply(reply)
        if setback is None:
            self._setbacks.clear()
        return None if setback is None or self._context.budget.stopping.is_set() else self._record(setback)

    def _has_work(self) -> bool:
        if survivors := self._context.survivors:
            return self._conversation.is_briefed or survivors.wait()
        if self._context.corpus.coverage.wanted.any():
            return True
        return self._context.suite_size is not None and bool(self._context.untested_features())

    def _handle_reply(self, reply: Reply) -> Proposals[Setback | None]:
        """Runs the reply's calls. Returns None if they gained something."""
        conversation = self._conversation
        calls = find_calls(reply.message)
        with self._context.budget.occupy_job():
            results = yield from self._run_calls(calls)
        ran = [call for call, result in zip(calls, results, strict=True) if not result.failed]
        # Otherwise the same request is sent again, as there is nothing to answer.
        if ran or not (reply.cut_off or reply.refusal or reply.error):
            conversation.add(reply.message, calls, [result.text for result in results])

        current_calls = [(call.tool, call.arguments) for call in calls]
        is_repeated = current_calls == self._last_calls
        self._last_calls = current_calls
        if any(result.kept for result in results):
            conversation.fit_batch_to(reply)
            return None
        if reply.cut_off or not ran:
            return setback_of_reply(reply, f"its call failed ({results[0].text})" if results else "")
        if invalid := next((result.invalid for result in results if result.invalid), None):
            return setback_of_reply(reply, f"none of its cases was valid ({invalid})")
        if any(TOOLS[call.tool].tries_cases for call in ran):
            return NO_GAIN
        return setback_of_reply(reply, "it repeated the same call") if is_repeated else LOOKUPS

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

    def _record(self, setback: Setback) -> str | None:
        """Counts a call that gained nothing. Returns a finish reason, or else changes what the next call asks."""
        self._setbacks.add(setback)
        if final := self._setbacks.final():
            return self._finish(final)
        self._change_request(setback.cause)
        return None

    def _change_request(self, cause: Cause) -> None:
        conversation = self._conversation
        is_second = self._setbacks.count(cause) > 1
        match cause:
            case Cause.THINKING | Cause.CUT_OFF | Cause.PROVIDER_DOWN:
                conversation.ask_for_less(cause)
                if is_second and cause is Cause.CUT_OFF:  # whole cases can be taken from text that is cut off
                    conversation.use_format(CallFormat.TEXT)
                self._context.say(f"the model's reply did not finish, so it is now asked for {conversation.demand}")
            case Cause.REFUSAL if is_second:  # so that it is shown other text
                conversation.shrink_window()
            case Cause.UNUSABLE if is_second and not self._last_calls:  # it may be unable to use this format
                conversation.use_format(CallFormat.TEXT)
            case Cause.LOOKUPS if len(self._setbacks) < FREE_LOOKUPS:
                return
        conversation.advise(cause, is_last=self._setbacks.allows_only_one_more(cause))

    def _recover(self, failure: ModelError) -> str | None:
        """Adjusts the next request after an error, or returns a finish reason.

        Each adjustment can be made only a few times, so the agent finishes if the provider refuses everything.
        """
        conversation = self._conversation
        if failure.kind == "timeout":
            return self._record(setback_of_error(failure))
        if failure.kind == "rejected" and conversation.start_over():
            return None
        if conversation.output.recover(failure):
            conversation.discard_turns()
            self._context.say(f"a request was refused ({failure}), so the model is now asked for {conversation.demand}")
            return None
        if failure.kind == "too-long" and conversation.shrink_window():
            conversation.output.halve()  # some servers count the output limit as part of the request
            return None
        may_be_the_form = failure.kind in ("rejected", "bad-effort", "bad-output-limit")
        if may_be_the_form and (conversation.start_over() or conversation.use_simpler_format()):
            return None
        return self._finish(setback_of_error(failure))

    def _finish(self, setback: Setback) -> str:
        self.stop_detail = setback.detail
        self._context.say(f"search goes on without the model: {setback.detail}")
        return setback.cause.value


def _gives_up(reply: Reply) -> bool:
    return not reply.message.get("tool_calls") and str(reply.message.get("content")).strip(" \n.*").upper() == DONE
