"""Builds the requests to the model, which stay within a fixed context size however long the run is.

A request starts with a constant prefix that providers can cache: the instructions and the start of the documents. A
briefing follows, and then any turns in which the model only looked things up. Once the model has tried cases, those
turns are replaced by a new briefing with the results and the current gaps. Keeping the history would cost tokens in
every request, and dropping it loses little, because the corpus records what was achieved.
"""

from collections.abc import Sequence

from fuzzgen.harness import dumps
from fuzzgen.manual import Manual
from fuzzgen.proposers.agent.briefing import Briefer
from fuzzgen.proposers.agent.call_formats import CallFormat
from fuzzgen.proposers.agent.model import Message, Model, Request
from fuzzgen.proposers.agent.replies import ToolCall, find_note
from fuzzgen.proposers.agent.tools import TOOLS, ToolContext

MAX_WINDOW = 40_000  # tokens, even if the model has more: every request pays for the whole context again
MIN_WINDOW = 2_000  # below this, the instructions leave too few tokens to work with
CHARACTERS_PER_TOKEN = 3  # low for prose, and about right for code and JSON
WINDOW_SHRINK_FACTOR = 0.6
# By whether the model supports tool calls; those that do not are wordier.
TOKENS_PER_CASE = {True: 80, False: 300}

# The fraction of the context window that each part may use. briefing.py has the others.
OUTPUT_SHARE = 0.15
RESULTS_SHARE = 0.17  # all tool results for one reply


class Conversation:
    def __init__(self, context: ToolContext, manual: Manual, model: Model) -> None:
        self.context = context
        self.manual = manual
        self.model = model
        self.call_format = CallFormat.TOOLS if model.supports_tools else CallFormat.SCHEMA
        self.window = min(model.window or MAX_WINDOW, MAX_WINDOW)
        self.may_finish = False  # becomes True once the model has tried cases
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

    def request(self) -> Request:
        self._messages = self._messages or [self._instructions(), self._briefing()]
        output = int(self.window * OUTPUT_SHARE)
        return Request(
            self._messages, min(output, self.model.max_output or output), self.call_format.options(self._batch_size)
        )

    def add(self, reply: Message, calls: Sequence[ToolCall], tool_results: Sequence[str], note: str) -> None:
        """Appends a turn. If it tried cases or does not fit, the next request starts with a new briefing instead."""
        tried = any(call.tool in TOOLS and TOOLS[call.tool].tries_cases for call in calls)
        self.may_finish |= tried
        messages = [*self._messages, *self.call_format.turn(reply, calls, tool_results, note)]
        if not tried and self._fits(messages):
            self._messages = messages
            return
        self._notes = find_note(reply)
        self._messages = []
        self._tool_results = [*tool_results, note]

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
        if not fallback:
            return False
        self.call_format = fallback
        self.start_over()
        return True

    @property
    def _batch_size(self) -> int:
        return max(int(self.window * OUTPUT_SHARE) // TOKENS_PER_CASE[self.call_format is CallFormat.TOOLS], 2)

    def _characters(self, share: float) -> int:
        return int(self.window * share * CHARACTERS_PER_TOKEN)

    def _fits(self, messages: list[Message]) -> bool:
        tools = self.call_format.options(self._batch_size) if self.call_format is CallFormat.TOOLS else {}
        return len(dumps([messages, tools])) <= self._characters(1 - OUTPUT_SHARE)

    def _instructions(self) -> Message:
        text = self._briefer().instructions(self._batch_size, list_tools=self.call_format is not CallFormat.TOOLS)
        return {"role": "system", "content": text}

    def _briefing(self) -> Message:
        return {"role": "user", "content": self._briefer().briefing(self._notes, self._tool_results, self.may_finish)}

    def _briefer(self) -> Briefer:
        return Briefer(self.context, self.manual, self._characters(1), self.max_result_chars)
