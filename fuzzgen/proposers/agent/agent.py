"""The agent's loop: ask the model, use the tools that it calls, and tell it what came of them."""

from fuzzgen.harness import printable
from fuzzgen.proposers.agent.channel import Channel, Stopped, Unaffordable
from fuzzgen.proposers.agent.conversation import DONE, Conversation
from fuzzgen.proposers.agent.model import Failure, Model, Reply
from fuzzgen.proposers.agent.prompts import prompt
from fuzzgen.proposers.agent.replies import Call, find_calls
from fuzzgen.proposers.agent.tools import Result, ToolContext, use_tool
from fuzzgen.proposers.proposer import Proposals, ProposerContext

LOG = "exchanges.jsonl"
MAX_CALLS = 8  # in one reply, as they share the room for answers
PATIENCE = 20  # exchanges in a row that keep nothing, after which more money is unlikely to help
RUT = 2  # replies in a row that are unusable or the same: a model copies its own history, so it gets a clean one


class Agent:
    name = "agent"
    parallel = False

    def __init__(self, context: ProposerContext, model: Model) -> None:
        self._context = ToolContext.of(context)
        self._channel = Channel(model, context.budget, context.folder / LOG)
        self._conversation = Conversation(self._context, context.manual, model)
        self._last_calls: list[tuple[str, object]] = []
        self._fruitless = self._wasted = 0

    def propose(self) -> Proposals[str | None]:
        """One exchange. Finishes with "done", "stalled", "tokens", "cost", "provider-down" or "provider-refused"."""
        if not self._has_work():
            return None if self._context.budget.stopping.is_set() else "done"
        try:
            reply = self._channel.ask(self._conversation.request())
        except Stopped:
            return "provider-down" if self._channel.failures > 1 else None
        except Unaffordable as budget:
            return None if self._conversation.start_over() or self._conversation.narrow() else str(budget)
        except Failure as failure:
            return self._recover(failure)
        if self._context.survivors and _gives_up(reply):  # on the survivors that it was shown, and there may be more
            self._conversation.start_over()
            return None
        if self._conversation.may_finish and _gives_up(reply):
            return "done"
        yield from self._answer(reply)
        return "stalled" if self._fruitless >= PATIENCE else None

    def _has_work(self) -> bool:
        if survivors := self._context.survivors:
            return self._conversation.is_briefed or survivors.wait()
        return bool(self._context.corpus.coverage.wanted.any())

    def _answer(self, reply: Reply) -> Proposals[None]:
        calls = find_calls(reply.message)
        with self._context.budget.occupy_job():
            results = yield from self._use(calls)
        note = prompt("repair", cut_off=reply.cut_off, called=bool(calls))
        self._conversation.add(reply.message, calls, [result.text for result in results], note)

        asked = [(call.tool, call.arguments) for call in calls]
        useless = asked == self._last_calls or all(result.failed for result in results)
        self._last_calls, self._wasted = asked, self._wasted + 1 if useless else 0
        self._fruitless = 0 if any(result.kept for result in results) else self._fruitless + 1
        if self._wasted >= RUT:
            self._wasted = 0
            self._conversation.start_over()

    def _use(self, calls: list[Call]) -> Proposals[list[Result]]:
        """Every call gets an answer, as providers insist."""
        used = calls[:MAX_CALLS]
        room, results = self._conversation.answer_room, []
        for place, call in enumerate(used):
            share = room // 2 if call.tool == "try_cases" and len(used) - place > 2 else room // (len(used) - place)
            results.append((yield from use_tool(call.tool, call.arguments, self._context, share)))
            room = max(room - len(results[-1].text), 0)
        return results + [Result(f"Not run: make {MAX_CALLS} calls at most.", failed=True) for _ in calls[MAX_CALLS:]]

    def _recover(self, failure: Failure) -> str | None:
        """Each cure can be applied only so often, so a provider that refuses everything ends the agent's part."""
        conversation = self._conversation
        if failure.trouble == "too-long" and conversation.narrow():
            return None
        if failure.trouble == "rejected" and (conversation.start_over() or conversation.speak_plainer()):
            return None
        how = "stays down" if failure.passing else "refuses our requests"
        self._context.say(f"the model's provider {how}, so search goes on alone: {printable(str(failure))}")
        return "provider-down" if failure.passing else "provider-refused"


def _gives_up(reply: Reply) -> bool:
    return not reply.message.get("tool_calls") and str(reply.message.get("content")).strip(" \n.*").upper() == DONE
