"""Checks a model with a two-turn exchange, which has the agent's own tools, effort and message formats."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from fuzzgen.doctor.result import Check, ModelCost
from fuzzgen.errors import InputError
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.harness import dumps
from fuzzgen.proposers.agent import connect
from fuzzgen.proposers.agent.call_formats import CallFormat
from fuzzgen.proposers.agent.client import OVERHEAD_TOKENS
from fuzzgen.proposers.agent.model import Message, Model, ModelError, Reply, Request
from fuzzgen.proposers.agent.output_limit import OutputLimit
from fuzzgen.proposers.agent.prompts import quoted
from fuzzgen.proposers.agent.replies import find_calls
from fuzzgen.proposers.agent.setbacks import setback_of_error, setback_of_reply
from fuzzgen.templating import Templates

FILE = "WORD"
WORD = "marzipan"  # only the tool's result has it, so a model that repeats it was given that result
ANSWER_TOKENS = 300
MAX_OUTPUT_TOKENS = 8_000  # with thinking. This bounds the cost, and exceeds the thinking budget of every effort.
CALL_SECONDS = 180.0
FORMAT_NAMES = {
    CallFormat.TOOLS: "native tool calls",
    CallFormat.SCHEMA: "JSON under a schema",
    CallFormat.TEXT: "JSON in plain text",
}

_render = Templates("fuzzgen.doctor").render


class _ExchangeFailed(Exception):
    """The message says what came back, and what to do about it."""


def check_model(name: str, settings: Settings, say: Callable[[str], None]) -> tuple[Check, ModelCost | None]:
    """Returns no cost if the model could not be used at all, as nothing is billed then."""
    say(f"checking {name}")
    warnings: list[str] = []
    try:
        model = connect(name, settings.api_base, effort=settings.effort, price=settings.price, say=warnings.append)
    except InputError as error:
        return Check("model", "failed", str(error)), None
    exchange = _Exchange(model, warnings.append)
    try:
        exchange.run()
    except _ExchangeFailed as failure:
        return Check("model", "failed", f"{name}: {failure}"), exchange.cost
    works = f"{name} called a tool and used its result, with {FORMAT_NAMES[exchange.call_format]}"
    return Check("model", "warning" if warnings else "ok", "\n".join([works, *warnings])), exchange.cost


class _Exchange:
    """A refused setting or call format is changed, as the agent would change it. An outage is not waited out."""

    def __init__(self, model: Model, warn: Callable[[str], None]) -> None:
        self.call_format = CallFormat.TOOLS if model.supports_tools else CallFormat.SCHEMA
        self.cost = ModelCost(model.probe_usage, model.priced, estimated=False)
        self._model = model
        self._warn = warn
        max_output = min(model.max_output or MAX_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS)
        self._output = OutputLimit(replace(model, max_output=max_output))

    def run(self) -> None:
        """Raises `_ExchangeFailed` unless the model calls `read`, and then writes a case from the result."""
        first = self._first_turn()
        calls = find_calls(first.message)
        if not any(call.tool == "read" for call in calls):
            raise _ExchangeFailed(f"the first turn did not call the tool, as {setback_of_reply(first).detail}")
        results = [quoted(WORD) if call.tool == "read" else "Not run: read the file first." for call in calls]
        try:
            second = self._ask([*self._opening(), *self.call_format.turn(first.message, calls, results)])
        except ModelError as failure:
            raise _ExchangeFailed(f"the second turn failed, as {self._explain(failure)}") from None
        tried = [call.arguments for call in find_calls(second.message) if call.tool == "try_cases"]
        if WORD.encode() not in dumps(tried):
            detail = setback_of_reply(second, "no case had the word from that result" if tried else "").detail
            raise _ExchangeFailed(f"the second turn did not use the tool's result, as {detail}")

    def _first_turn(self) -> Reply:
        while True:
            try:
                return self._ask(self._opening())
            except ModelError as failure:
                if not self._recover(failure):
                    raise _ExchangeFailed(f"the first turn failed, as {self._explain(failure)}") from None

    def _recover(self, failure: ModelError) -> bool:
        """Returns whether the next request will differ. Each change can be made only a few times."""
        if self._output.recover(failure):
            self._warn(f"the provider refused a setting, which a run will change too: {failure}")
            return True
        fallback = self.call_format.fallback
        if failure.kind != "rejected" or fallback is None:
            return False
        self._warn(f"the provider refused {FORMAT_NAMES[self.call_format]}: {failure}")
        self.call_format = fallback
        return True

    def _opening(self) -> list[Message]:
        request = _render("exchange", path=FILE, native=self.call_format is CallFormat.TOOLS)
        return [
            {"role": "system", "content": "You write test cases for a command-line program."},
            {"role": "user", "content": request},
        ]

    def _ask(self, messages: Sequence[Message]) -> Reply:
        options = self.call_format.options(1, self._model.drops_map_schemas)
        request = self._output.request(messages, ANSWER_TOKENS, options)
        try:
            reply = self._model.complete(request, CALL_SECONDS)
        except ModelError as failure:
            if failure.kind == "timeout":
                self._charge_worst_case(request)
            raise
        if reply.spend:
            self.cost = replace(self.cost, usage=self.cost.usage + reply.spend)
        else:
            self._charge_worst_case(request)
        return reply

    def _charge_worst_case(self, request: Request) -> None:
        max_input = len(dumps([request.messages, request.options])) + OVERHEAD_TOKENS  # a token is at least a byte
        spend = self._model.max_spend(max_input, request.max_output)
        self.cost = replace(self.cost, usage=self.cost.usage + spend, estimated=True)

    def _explain(self, failure: ModelError) -> str:
        if failure.is_transient:
            advice = "see that the server at --api-base is running" if self._model.api_base else "try again later"
            return f"the provider did not answer ({failure}): {advice}"
        detail = setback_of_error(failure).detail
        return detail if failure.kind == "no-credit" else f"{detail}: check the key, or use another --model"
