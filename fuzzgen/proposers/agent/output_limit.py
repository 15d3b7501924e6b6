"""Chooses each request's effort and output limit. Thinking counts towards the limit, so it needs room of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from fuzzgen.harness import dumps
from fuzzgen.proposers.agent.model import Effort, Message, Model, ModelError, Request

CHARACTERS_PER_TOKEN = 3  # low for prose, and about right for code and JSON
# Tokens beside the expected answer, for thinking and for an answer that runs long. Only those used are billed.
ROOM: Mapping[Effort | None, int] = {None: 10_000, "none": 6_000, "low": 10_000, "medium": 18_000, "high": 26_000}
MAX_ROOM = 40_000  # more would seldom be written before the call times out
MIN_CEILING = 1_000  # every model allows this much, so a provider that refuses it has another reason


class OutputLimit:
    def __init__(self, model: Model) -> None:
        self.effort = model.effort
        self.ceiling = model.max_output  # the highest limit that the provider is known to accept
        self._model = model
        self._takes_effort = model.takes_effort
        self._room = ROOM[model.effort]
        self._last_limit = 0

    def request(self, messages: Sequence[Message], answer_tokens: int, options: Mapping[str, Any]) -> Request:
        limit = answer_tokens + self._room
        if self._model.window:
            prompt_tokens = len(dumps([messages, options.get("tools")])) // CHARACTERS_PER_TOKEN
            limit = min(limit, max(self._model.window - prompt_tokens, answer_tokens))
        self._last_limit = min(limit, self.ceiling or limit)
        return Request(messages, self._last_limit, options, self.effort)

    def lower_effort(self) -> None:
        if self.effort in ("medium", "high"):
            self.effort = "low"

    def make_room(self, only_thought: bool) -> None:
        """Adapts to a reply that reached the limit. A model that may ignore the effort gets a higher limit."""
        follows_effort = self._takes_effort and self._model.thinks
        # An effort turns thinking on in some models, so one is first set only after the model was seen to think.
        if only_thought and self._takes_effort and not follows_effort and self.effort in (None, "low"):
            is_on_or_off = self._model.provider == "ollama_chat"
            self.effort = "none" if self.effort or is_on_or_off else "low"
        self.lower_effort()
        if not follows_effort:
            self._room = min(2 * self._room, MAX_ROOM)

    def halve(self) -> bool:
        """Halves the limit for all later requests. Returns False if it is already at the minimum."""
        if self._last_limit // 2 < MIN_CEILING:
            return False
        self.ceiling = self._last_limit // 2
        return True

    def recover(self, failure: ModelError) -> bool:
        """Returns whether the provider may have refused the effort or the limit, and the next request will differ."""
        if failure.kind in ("bad-effort", "rejected") and self.effort:
            self.effort = None
            self._takes_effort = False
            return True
        return failure.kind == "bad-output-limit" and self.halve()
