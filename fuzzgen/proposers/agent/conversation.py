"""Builds the requests to the model, which stay within a fixed context size however long the run is.

A request starts with a constant prefix that providers can cache: the instructions and the start of the documents. A
briefing follows, and then any turns in which the model only looked things up. Once the model has tried cases, those
turns are replaced by a new briefing with the results and the current gaps. Keeping the history would cost tokens in
every request, and dropping it loses little, because the corpus records what was achieved.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fuzzgen.harness import dumps
from fuzzgen.manual import Manual
from fuzzgen.proposers.agent.briefing import Briefer
from fuzzgen.proposers.agent.call_formats import CallFormat
from fuzzgen.proposers.agent.model import Message, Model, Reply, Request
from fuzzgen.proposers.agent.output_limit import CHARACTERS_PER_TOKEN, OutputLimit
from fuzzgen.proposers.agent.prompts import prompt
from fuzzgen.proposers.agent.replies import ToolCall, find_note
from fuzzgen.proposers.agent.setbacks import Cause
from fuzzgen.proposers.agent.tools import TOOLS, ToolContext

MAX_WINDOW = 40_000  # tokens, even if the model has more: every request pays for the whole context again
MIN_WINDOW = 2_000  # below this, the instructions leave too few tokens to work with
WINDOW_SHRINK_FACTOR = 0.6
TOKENS_PER_CASE = 80
MIN_BATCH = 2
# A model without tool calls may be a weak and wordy one, so it starts with this fraction of a full batch.
CAUTIOUS_BATCH_SHARE = 0.25

# The fraction of the context window that each part may use. briefing.py has the others.
OUTPUT_SHARE = 0.15  # the expected answer, without thinking
RESULTS_SHARE = 0.17  # all tool results for one reply


class Conversation:
    def __init__(self, context: ToolContext, manual: Manual, model: Model) -> None:
        self.context = context
        self.manual = manual
        self.model = model
        self.call_format = CallFormat.TOOLS if model.supports_tools else CallFormat.SCHEMA
        self.window = min(model.window or MAX_WINDOW, MAX_WINDOW)
        self.may_finish = False  # becomes True once the model has tried cases
        self.output = OutputLimit(model)
        self._batch_share = 1.0 if model.supports_tools else CAUTIOUS_BATCH_SHARE
        self._advice = ""  # on what went wrong. It ends every request until a reply is answered.
        self._messages: list[Message] = []
        self._notes = ""  # what the model asked to remember with its last calls
        self._tool_results: list[str] = []  # the results of those calls

    @property
    def max_result_chars(self) -> int:
        return self._characters(RESULTS_SHARE)

    @property
    def is_briefed(self) -> bool:
        """Whether the next request continues from the last briefing, instead of starting with a new one."""
        return bool(self._messages)

    @property
    def demand(self) -> str:
        """What a request asks for, in words for the user."""
        return f"{self._batch_size} cases a reply" + (f" at effort {self.output.effort}" if self.output.effort else "")

    def request(self) -> Request:
        self._messages = self._messages or [self._instructions(), self._briefing()]
        request = self.output.request(self._advised_messages(), self._answer_tokens, self._options())
        # A reply that a budget cuts off is paid for and may be lost, so it is better to ask for less.
        return replace(request, min_output=max(request.min_output, self._batch_size * TOKENS_PER_CASE))

    def add(self, reply: Message, calls: Sequence[ToolCall], tool_results: Sequence[str]) -> None:
        """Appends a turn. If it tried cases or does not fit, the next request starts with a new briefing instead."""
        tried = any(call.tool in TOOLS and TOOLS[call.tool].tries_cases for call in calls)
        self.may_finish |= tried
        messages = [*self._advised_messages(), *self.call_format.turn(reply, calls, tool_results)]
        self._advice = ""
        if not tried and self._fits(messages):
            self._messages = messages
            return
        self._notes = find_note(reply)
        self._messages = []
        self._tool_results = list(tool_results)

    def advise(self, cause: Cause, is_last: bool = False) -> None:
        """Tells the model what went wrong. `is_last` says that the agent finishes if it happens again."""
        native = self.call_format is CallFormat.TOOLS
        self._advice = prompt("advice", cause=cause, is_last=is_last, batch=self._batch_size, native=native).strip()

    def ask_for_less(self, cause: Cause) -> None:
        """Halves the batch and lowers the effort, after a reply that did not finish."""
        self._batch_share /= 2
        if cause is Cause.PROVIDER_DOWN:  # with more room, the call would take longer still
            self.output.lower_effort()
        else:
            self.output.make_room(only_thought=cause is Cause.THINKING)
        if len(self._messages) <= 2:  # later turns are kept, and their signed thinking needs the instructions unchanged
            self.discard_turns()

    def fit_batch_to(self, reply: Reply) -> None:
        """After a reply that gained, shrinks the batch if it was cut off, and grows it if twice as much would fit."""
        answer = dumps([reply.message.get("content"), reply.message.get("tool_calls")])
        if reply.cut_off:
            self.ask_for_less(Cause.CUT_OFF)
            self.advise(Cause.CUT_OFF)
        elif 2 * len(answer) <= self._characters(OUTPUT_SHARE):
            self._batch_share = min(2 * self._batch_share, 1.0)

    def make_cheaper(self) -> bool:
        """Makes the next request smaller. Returns False if it cannot be."""
        self.output.lower_effort()
        return self.start_over() or self.shrink_window()

    def discard_turns(self) -> None:
        """Makes the next request start with new instructions and a new briefing."""
        self._messages = []

    def start_over(self) -> bool:
        """Discards the turns and their tool results. Returns whether there were any."""
        had_turns = len(self._messages) > 2 or bool(self._tool_results)
        self._messages = []
        self._notes = ""
        self._tool_results = []
        return had_turns

    def shrink_window(self) -> bool:
        """Starts over with a window smaller than the last request. Returns False if it is already at the minimum."""
        if self.window <= MIN_WINDOW:
            return False
        used_tokens = len(dumps(self._messages)) / CHARACTERS_PER_TOKEN + self.window * OUTPUT_SHARE
        self.window = max(int(min(self.window, used_tokens) * WINDOW_SHRINK_FACTOR), MIN_WINDOW)
        self.start_over()
        return True

    def use_simpler_format(self) -> bool:
        """Starts over with the next simpler call format. Returns False if there is none."""
        fallback = self.call_format.fallback
        if fallback:
            self.use_format(fallback)
        return fallback is not None

    def use_format(self, call_format: CallFormat) -> None:
        self.call_format = call_format
        self.start_over()

    @property
    def _answer_tokens(self) -> int:
        tokens = int(self.window * OUTPUT_SHARE)
        return min(tokens, self.output.ceiling or tokens)

    @property
    def _batch_size(self) -> int:
        return max(int(self._answer_tokens * self._batch_share) // TOKENS_PER_CASE, MIN_BATCH)

    def _options(self) -> dict[str, Any]:
        return self.call_format.options(self._batch_size, maps_as_lists=self.model.drops_map_schemas)

    def _advised_messages(self) -> list[Message]:
        """The advice joins a last message of the user's, as some servers require that the roles alternate."""
        *earlier, last = self._messages
        if not self._advice:
            return self._messages
        if last["role"] == "user":
            return [*earlier, {**last, "content": f"{last['content']}\n\n{self._advice}".strip()}]
        return [*self._messages, {"role": "user", "content": self._advice}]

    def _characters(self, share: float) -> int:
        return int(self.window * share * CHARACTERS_PER_TOKEN)

    def _fits(self, messages: list[Message]) -> bool:
        tools = self._options() if self.call_format is CallFormat.TOOLS else {}
        return len(dumps([messages, tools])) <= self._characters(1 - OUTPUT_SHARE)

    def _instructions(self) -> Message:
        text = self._briefer().instructions(self._batch_size, list_tools=self.call_format is not CallFormat.TOOLS)
        return {"role": "system", "content": text}

    def _briefing(self) -> Message:
        return {"role": "user", "content": self._briefer().briefing(self._notes, self._tool_results, self.may_finish)}

    def _briefer(self) -> Briefer:
        return Briefer(self.context, self.manual, self._characters(1), self.max_result_chars)
