"""Makes one call to a model through litellm, and converts every provider's replies and errors to common types."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fuzzgen.harness import printable
from fuzzgen.proposers.agent.litellm_setup import load_litellm, recording_body
from fuzzgen.proposers.agent.provider_errors import ErrorKind, FailedCall

Message = dict[str, Any]  # in OpenAI's format, which litellm translates

Effort = Literal["none", "low", "medium", "high"]

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_MIN_SECRET_LENGTH = 8  # shorter values are settings or placeholders; hiding them would garble ordinary words
_MAX_DETAIL = 400


class ModelError(Exception):
    """A call returned no reply. API keys are redacted from the message."""

    def __init__(self, kind: ErrorKind, detail: str, retry_after: float | None = None) -> None:
        super().__init__(one_line(detail))
        self.kind = kind
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed if it is retried later."""
        return self.kind in ("outage", "timeout")


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.dollars + other.dollars,
        )


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_output: int  # thinking included
    options: Mapping[str, Any] = field(default_factory=dict)  # the tools, or the reply's schema
    effort: Effort | None = None  # None leaves it to the provider
    min_output: int = 256  # a budget may lower `max_output` to this


@dataclass(frozen=True)
class Reply:
    """The result of a call that was billed, even if it holds nothing of use."""

    message: Message
    cut_off: bool
    spend: Usage | None  # None if the provider did not report usage
    refusal: str | None = None  # what the model or a content filter said, if it declined
    error: str | None = None  # why the reply could not be read
    lost_answer: bool = False  # whether the provider billed an answer, and left it out because it was cut off
    served_by: str | None = None  # the model's name, as the provider gives it
    reports_cost: bool = False  # whether the dollars of `spend` are the provider's own figure


@dataclass(frozen=True)
class Price:
    """The highest price of a token, in dollars."""

    input: float = 0.0
    output: float = 0.0


@dataclass(frozen=True)
class Model:
    name: str
    api_base: str | None = field(default=None, repr=False)  # a URL may hold a password
    keyless: bool = False  # whether it is the user's own server, for which no key is set
    provider: str = ""
    listed_as: str | None = None  # the entry of litellm's price list by which calls are charged
    price: Price | None = None  # None if it is unknown
    window: int | None = None  # the context size in tokens, if known
    max_output: int | None = None
    output_limit_name: str = "max_tokens"
    supports_tools: bool = False
    thinks: bool = False  # whether it is known to think, and to follow an effort
    takes_effort: bool = False  # whether litellm would pass an effort on
    effort: Effort | None = None
    needs_cache_markers: bool = False  # whether the provider caches only what a request marks
    probe_usage: Usage = Usage()  # the cost of checking the key, which happens before there is a budget to charge

    @property
    def priced(self) -> bool:
        return self.price is not None

    @property
    def drops_map_schemas(self) -> bool:
        """Whether a tool's schema loses `additionalProperties`, and so cannot describe an object with free keys."""
        return "gemini" in self.name.lower()

    def max_spend(self, input_tokens: int, output_tokens: int) -> Usage:
        price = self.price or Price()
        return Usage(input_tokens, output_tokens, input_tokens * price.input + output_tokens * price.output)

    def complete(self, request: Request, timeout: float) -> Reply:
        """Makes one call, and raises `ModelError` if it fails.

        litellm's own retries are off, because they do not back off or distinguish between errors.
        """
        litellm = load_litellm()
        started = time.monotonic()
        with recording_body() as body:
            try:
                response = litellm.completion(
                    **self._arguments(request), timeout=timeout, max_retries=0, drop_params=True
                )
            # Litellm's errors have no common base, and its parsers' errors propagate too.
            except Exception as error:
                return self._billed_failure(FailedCall(error, time.monotonic() - started), body)
        spend = self._spend(getattr(response, "usage", None), body)
        if not response.choices:
            return Reply({"role": "assistant"}, False, spend)
        choice = response.choices[0]
        message = _with_reasoning_details(choice.message.model_dump(exclude_none=True))
        cut_off = choice.finish_reason == "length"
        # litellm turns OpenAI's error about the output limit into a reply, with a usage that it makes up.
        is_made_up = cut_off and spend is not None and not spend.output_tokens
        return Reply(
            message,
            cut_off=cut_off,
            spend=None if is_made_up else spend,
            refusal=_refusal(message, choice.finish_reason, body),
            lost_answer=not _has_answer(message) and self._began_answer(message, body),
            served_by=response.model,
            reports_cost=_reported_cost(body) is not None,
        )

    def _began_answer(self, message: Message, body: Mapping[str, Any]) -> bool:
        """Gemini counts the answer's tokens apart. Ollama returns all thinking, so without any it was answering."""
        if self.provider == "ollama_chat":
            return not message.get("reasoning_content")
        return bool(body.get("usageMetadata", {}).get("candidatesTokenCount"))

    def _arguments(self, request: Request) -> dict[str, Any]:
        messages = [dict(message) for message in request.messages]
        arguments = {
            "model": self.name,
            "api_base": self.api_base,
            "api_key": "none" if self.keyless else None,
            "messages": _with_cache_markers(messages) if self.needs_cache_markers else messages,
            self.output_limit_name: request.max_output,
            **request.options,
        }
        if request.effort:
            arguments["reasoning_effort"] = request.effort
        if self.provider == "azure" and self.listed_as:
            arguments["base_model"] = self.listed_as
        if self.provider == "ollama_chat":  # without a context size, Ollama silently cuts the prompt to its default
            arguments |= {"model": f"ollama_chat/{self.name.partition('/')[2]}", "num_ctx": self.window}
        return arguments

    def _billed_failure(self, failed: FailedCall, body: Mapping[str, Any]) -> Reply:
        """Returns an empty reply if the provider did the work, and otherwise raises `ModelError`."""
        empty = {"role": "assistant"}
        if failed.is_refusal:
            return Reply(empty, False, None, refusal=one_line(failed.detail))
        if failed.is_cut_off:
            return Reply(empty, True, None)
        if usage := _usage_in(body):
            return Reply(empty, False, self._spend(usage, body), error=one_line(failed.detail))
        raise ModelError(failed.kind, failed.detail, failed.retry_after) from None

    def _spend(self, usage: Any, body: Mapping[str, Any]) -> Usage | None:
        if not usage or usage.prompt_tokens <= 0 or usage.completion_tokens < 0:
            return None
        dollars = _reported_cost(body)
        if dollars is None and self.listed_as:
            dollars = sum(load_litellm().cost_per_token(model=self.listed_as, usage_object=usage))
        if dollars is None:
            return self.max_spend(usage.prompt_tokens, usage.completion_tokens)
        return Usage(usage.prompt_tokens, usage.completion_tokens, dollars)


def redact(text: str) -> str:
    """Hides API keys and passwords. Providers quote a bad key in their errors, and URLs may contain passwords."""
    for name, value in os.environ.items():
        if len(value) >= _MIN_SECRET_LENGTH and _SECRET_VARIABLE.search(name.upper()):
            text = text.replace(value, "[hidden]")
    return re.sub(r"(?<=://)[^/\s@:\"]+:[^/\s@\"]+@", "[hidden]@", text)


def one_line(text: str) -> str:
    """Returns the start of a provider's or a model's text, fit to quote in a message."""
    return printable(" ".join(redact(text).split())[:_MAX_DETAIL])


def _with_cache_markers(messages: Sequence[Message]) -> list[Message]:
    """Adds cache markers after the constant prefix and after the last message, as the next request repeats both."""
    breakpoints = (0, len(messages) - 1)
    mark = {"cache_control": {"type": "ephemeral"}}
    return [{**message, **(mark if index in breakpoints else {})} for index, message in enumerate(messages)]


def _with_reasoning_details(message: Message) -> Message:
    """Moves OpenRouter's signed reasoning back to the top level, where it must be when the message is sent back."""
    if details := message.get("provider_specific_fields", {}).pop("reasoning_details", None):
        message["reasoning_details"] = details
    return message


def _has_answer(message: Message) -> bool:
    return bool(message.get("content") or message.get("tool_calls"))


def _refusal(message: Message, finish_reason: str, body: Mapping[str, Any]) -> str | None:
    said = message.get("refusal") or message.get("provider_specific_fields", {}).get("refusal")
    match body:
        case {"object": "response", "output": [*_, {"content": [*_, {"refusal": str(text)}]}]}:
            said = text
        case {"candidates": [{"finishReason": str(text)}]} | {"promptFeedback": {"blockReason": str(text)}}:
            said = text if finish_reason == "content_filter" else said
    if not said and finish_reason == "content_filter":
        said = "no reason was given"
    return one_line(str(said)) if said else None


def _reported_cost(body: Mapping[str, Any]) -> float | None:
    """Returns the cost as OpenRouter reports it. With the user's own upstream key, `cost` is only its fee."""
    match body.get("usage"):
        case {"cost": float(fee) | int(fee), "is_byok": True, "cost_details": {"upstream_inference_cost": float(rest)}}:
            return fee + rest
        case {"cost": float(cost) | int(cost)} if cost >= 0:
            return cost
    return None


def _usage_in(body: Mapping[str, Any]) -> Any:
    """Returns the usage of a reply that litellm could not convert, in litellm's type, or None if it has none."""
    match body.get("usage") or body.get("usageMetadata"):
        case {"prompt_tokens": int(read), "completion_tokens": int(written)} | {
            "input_tokens": int(read),
            "output_tokens": int(written),
        }:
            return load_litellm().Usage(prompt_tokens=read, completion_tokens=written)
        case {"promptTokenCount": int(read), "totalTokenCount": int(total)}:
            return load_litellm().Usage(prompt_tokens=read, completion_tokens=total - read)
    return None
