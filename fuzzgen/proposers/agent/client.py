"""Calls the model within the budgets, retries during outages, stops when the run does, and logs every call."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential_jitter

from fuzzgen.harness import dumps
from fuzzgen.proposers.agent.model import Message, Model, ModelError, Price, Reply, Request, Usage, redact
from fuzzgen.proposers.proposer import ModelBudget

ATTEMPTS = 6  # with the delays between them, these take more than half a minute
MAX_RETRY_DELAY = 120.0
CALL_SECONDS = 600.0
POLL_SECONDS = 0.05  # how often a waiting call checks whether the run is stopping
OVERHEAD_TOKENS = 600  # hidden input that a provider may add: its chat template and tool instructions


class RunStopped(Exception):
    """The run stopped before the model replied."""


class OverBudget(Exception):
    """The request might exceed a budget. The message names the budget: "tokens" or "cost"."""


class ModelClient:
    def __init__(self, model: Model, budget: ModelBudget, log: Path) -> None:
        self.model = model
        self.budget = budget
        self.log = log
        self.failures = 0  # consecutive failed calls
        self._logged: Sequence[Message] = ()
        self._last_counted: tuple[Request, int] | None = None  # the last request whose input the provider counted
        self._overhead_tokens = OVERHEAD_TOKENS
        if model.probe_usage != Usage():
            self._charge(model.probe_usage)
            self._log_call((), model.probe_usage, purpose="checking the key")

    def ask(self, request: Request) -> Reply:
        """Returns the model's reply.

        Raises RunStopped, OverBudget, or a `ModelError` that retrying did not or cannot fix. A timeout is not retried
        here, because it may be billed.
        """
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, ModelError) and error.kind == "outage"),
            stop=stop_after_attempt(ATTEMPTS),
            wait=_retry_delay,
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(self._attempt, request)

    def _sleep(self, seconds: float) -> None:
        self.budget.stopping.wait(seconds)

    def _attempt(self, request: Request) -> Reply:
        """Makes one call. Its worst-case cost is charged first, so even a killed run has recorded all that it spent.

        That charge stands if the call times out or is abandoned, because the provider may still bill for it.
        """
        if self.budget.stopping.is_set():
            raise RunStopped
        max_input = self._max_input_tokens(request)
        request = replace(request, max_output=self._affordable_output(max_input, request))
        reserved = self.model.max_spend(max_input, request.max_output)
        self._charge(reserved)
        try:
            reply = self._call_interruptibly(request)
        except RunStopped:
            self._log_call(request.messages, reserved, error="abandoned, as the run ended", estimated=True)
            raise
        except ModelError as failure:
            self.failures += 1
            spend = reserved if failure.kind == "timeout" else Usage()
            self._charge(spend, instead_of=reserved)
            self._log_call(request.messages, spend, error=f"{failure.kind}: {failure}", estimated=spend is reserved)
            raise
        self.failures = 0
        spend = reply.spend or self.model.max_spend(max_input, self._max_output_tokens(request, reply))
        self._charge(spend, instead_of=reserved)
        problems = {key: text for key, text in (("refusal", reply.refusal), ("error", reply.error)) if text}
        details = {"reply": reply.message, "cut_off": reply.cut_off, "estimated": not reply.spend, **problems}
        self._log_call(request.messages, spend, effort=request.effort, max_output=request.max_output, **details)
        if reply.spend:
            self._last_counted = request, spend.input_tokens
            self._overhead_tokens = max(
                self._overhead_tokens, spend.input_tokens - _json_size([request.messages, request.options])
            )
        return reply

    def _max_input_tokens(self, request: Request) -> int:
        """Returns an upper bound on the input tokens, for any tokenizer.

        A token is at least one byte, and a prefix that the provider has already counted needs no estimate.
        """
        bound = _json_size([request.messages, request.options]) + self._overhead_tokens
        if self._last_counted and self._last_counted[0].options == request.options:
            earlier, tokens = self._last_counted
            return min(
                bound,
                tokens + _json_size(request.messages[_common_prefix_length(earlier.messages, request.messages) :]),
            )
        return bound

    def _max_output_tokens(self, request: Request, reply: Reply) -> int:
        """Returns an upper bound on the output tokens of a reply that did not count them. Thinking may be hidden."""
        if reply.cut_off or (self.model.thinks and not reply.refusal):
            return request.max_output
        return min(_json_size(reply.message), request.max_output)

    def _affordable_output(self, max_input: int, request: Request) -> int:
        """Returns how many of the request's output tokens the budgets allow. Raises OverBudget if that is too few."""
        wanted = request.max_output
        price = self.model.price or Price()
        limits = {}
        if (tokens := self.budget.tokens_left()) is not None:
            limits["tokens"] = tokens - max_input
        dollars = self.budget.dollars_left() - self.model.max_spend(max_input, 0).dollars
        if price.output:
            limits["cost"] = int(min(dollars / price.output, wanted))
        elif dollars < 0:
            limits["cost"] = 0
        for budget, limit in limits.items():
            if limit < min(request.min_output, wanted):
                raise OverBudget(budget)
        return min([wanted, *limits.values()])

    def _call_interruptibly(self, request: Request) -> Reply:
        """Makes the call on a thread that can be abandoned, because an HTTP call cannot be interrupted."""
        future: Future[Reply] = Future()

        def call() -> None:
            try:
                future.set_result(self.model.complete(request, CALL_SECONDS))
            except Exception as error:
                future.set_exception(error)

        # The thread of a ThreadPoolExecutor would keep the process from exiting.
        threading.Thread(target=call, name="model", daemon=True).start()
        while not wait([future], POLL_SECONDS).done:
            if self.budget.stopping.is_set():
                raise RunStopped
        return future.result()

    def _charge(self, spend: Usage, instead_of: Usage | None = None) -> None:
        reserved = instead_of or Usage()
        self.budget.charge(
            spend.input_tokens - reserved.input_tokens,
            spend.output_tokens - reserved.output_tokens,
            spend.dollars - reserved.dollars,
        )

    def _log_call(self, messages: Sequence[Message], spend: Usage, **details: Any) -> None:
        """Appends a call to the log. Leading messages that repeat the previous request are only counted."""
        repeated = _common_prefix_length(self._logged, messages)
        self._logged = messages
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "model": self.model.name,
            **asdict(spend),
            "dollars": spend.dollars if self.model.priced or spend.dollars else None,
            "repeated": repeated,
            "sent": messages[repeated:],
            **details,
        }
        with self.log.open("a", encoding="utf-8") as file:
            print(redact(dumps(entry).decode()), file=file)


def _retry_delay(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    if isinstance(failure, ModelError) and failure.retry_after is not None:
        return min(failure.retry_after, MAX_RETRY_DELAY)
    return wait_exponential_jitter(max=MAX_RETRY_DELAY)(state)


def _common_prefix_length(earlier: Sequence[Message], later: Sequence[Message]) -> int:
    """Returns the number of leading messages that the two sequences have in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))))


def _json_size(value: object) -> int:
    return len(dumps(value))
