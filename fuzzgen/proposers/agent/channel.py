"""Calls to the model that keep within the budgets, wait out outages, end when the run does, and are all logged."""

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
from fuzzgen.proposers.agent.model import Failure, Message, Model, Reply, Request, Spend, redact
from fuzzgen.proposers.proposer import ModelBudget

ATTEMPTS = 6  # with the pauses between them, more than half a minute
LONGEST_PAUSE = 120.0
CALL_SECONDS = 600.0
GLANCE_SECONDS = 0.05  # between looks at whether the run is stopping
LEAST_OUTPUT = 256  # tokens; a shorter reply cannot hold a case or two
PREAMBLE = 600  # tokens that a provider may add unseen: its chat template, and its instructions for tools


class Stopped(Exception):
    """The run ended first."""


class Unaffordable(Exception):
    """The request might pass a budget, which the error's text names: "tokens" or "cost"."""


class Channel:
    def __init__(self, model: Model, budget: ModelBudget, log: Path) -> None:
        self.model, self.budget, self.log = model, budget, log
        self.failures = 0  # in a row
        self._logged: Sequence[Message] = ()
        self._counted: tuple[Request, int] | None = None  # the last request whose input the provider counted
        self._preamble = PREAMBLE
        if model.greeting != Spend():
            self._book(model.greeting)
            self._record((), model.greeting, purpose="checking the key")

    def ask(self, request: Request) -> Reply:
        """Raises Stopped, Unaffordable, or a Failure that trying again did not or cannot cure."""
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, Failure) and error.passing),
            stop=stop_after_attempt(ATTEMPTS),
            wait=_pause,
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(self._attempt, request)

    def _sleep(self, seconds: float) -> None:
        self.budget.stopping.wait(seconds)

    def _attempt(self, request: Request) -> Reply:
        """Books the worst case first, so that not even a killed run spends what it has not booked.

        That booking stands when a call times out or is abandoned, as the provider may bill it all the same.
        """
        if self.budget.stopping.is_set():
            raise Stopped
        most_input = self._most_input(request)
        request = replace(request, max_output=self._affordable_output(most_input, request.max_output))
        self._book(booked := self.model.at_most(most_input, request.max_output))
        try:
            reply = self._await(request)
        except Stopped:
            self._record(request.messages, booked, error="abandoned, as the run ended", estimated=True)
            raise
        except Failure as failure:
            self.failures += 1
            spend = booked if failure.trouble == "timeout" else Spend()
            self._book(spend, instead_of=booked)
            self._record(request.messages, spend, error=f"{failure.trouble}: {failure}", estimated=spend is booked)
            raise
        self.failures = 0
        spend = reply.spend or self.model.at_most(most_input, min(_bytes(reply.message), request.max_output))
        self._book(spend, instead_of=booked)
        self._record(request.messages, spend, reply=reply.message, cut_off=reply.cut_off, estimated=not reply.spend)
        if reply.spend:
            self._counted = request, spend.input_tokens
            self._preamble = max(self._preamble, spend.input_tokens - _bytes([request.messages, request.options]))
        return reply

    def _most_input(self, request: Request) -> int:
        """A bound for any tokenizer: a token is at least a byte, and what has been counted once needs no guess."""
        most = _bytes([request.messages, request.options]) + self._preamble
        if self._counted and self._counted[0].options == request.options:
            earlier, tokens = self._counted
            return min(most, tokens + _bytes(request.messages[_shared(earlier.messages, request.messages) :]))
        return most

    def _affordable_output(self, most_input: int, wanted: int) -> int:
        limits = {}
        if (tokens := self.budget.tokens_left()) is not None:
            limits["tokens"] = tokens - most_input
        dollars = self.budget.dollars_left() - self.model.at_most(most_input, 0).dollars
        if self.model.price.output:
            limits["cost"] = int(min(dollars / self.model.price.output, wanted))
        elif dollars < 0:
            limits["cost"] = 0
        for budget, limit in limits.items():
            if limit < min(LEAST_OUTPUT, wanted):
                raise Unaffordable(budget)
        return min([wanted, *limits.values()])

    def _await(self, request: Request) -> Reply:
        """An HTTP call cannot be interrupted, so it is made on a thread that can be left behind."""
        future: Future[Reply] = Future()

        def call() -> None:
            try:
                future.set_result(self.model.complete(request, CALL_SECONDS))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=call, name="model", daemon=True).start()  # an executor's would hold up the exit
        while not wait([future], GLANCE_SECONDS).done:
            if self.budget.stopping.is_set():
                raise Stopped
        return future.result()

    def _book(self, spend: Spend, instead_of: Spend | None = None) -> None:
        booked = instead_of or Spend()
        self.budget.charge(
            spend.input_tokens - booked.input_tokens,
            spend.output_tokens - booked.output_tokens,
            spend.dollars - booked.dollars,
        )

    def _record(self, messages: Sequence[Message], spend: Spend, **outcome: Any) -> None:
        """The messages that a request repeats from the start of the one before are counted, not written again."""
        repeated, self._logged = _shared(self._logged, messages), messages
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "model": self.model.name,
            **asdict(spend),
            "dollars": spend.dollars if self.model.priced else None,
            "repeated": repeated,
            "sent": messages[repeated:],
            **outcome,
        }
        with self.log.open("a", encoding="utf-8") as file:
            print(redact(dumps(entry).decode()), file=file)


def _pause(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    if isinstance(failure, Failure) and failure.retry_after is not None:
        return min(failure.retry_after, LONGEST_PAUSE)
    return wait_exponential_jitter(max=LONGEST_PAUSE)(state)


def _shared(earlier: Sequence[Message], later: Sequence[Message]) -> int:
    """How many messages both begin with."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))))


def _bytes(value: object) -> int:
    return len(dumps(value))
