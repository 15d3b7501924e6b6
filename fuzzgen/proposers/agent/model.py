"""Makes one call to a model through litellm, and converts every provider's replies and errors to common types."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any, Literal

Message = dict[str, Any]  # in OpenAI's format, which litellm translates

ErrorKind = Literal["outage", "timeout", "too-long", "bad-key", "bad-model", "rejected"]

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_MIN_SECRET_LENGTH = 8  # shorter values are settings or placeholders; hiding them would garble ordinary words
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|too many tokens", re.IGNORECASE)
_BAD_KEY = re.compile(r"(invalid|incorrect) (x-)?api[ _-]key|api key not valid", re.IGNORECASE)
_BAD_MODEL = re.compile(r"model.{0,80}(not[ _]found|not exist)|(invalid|unknown|not a valid) model", re.IGNORECASE)


class ModelError(Exception):
    """A call returned no reply. API keys are redacted from the message."""

    def __init__(self, kind: ErrorKind, detail: str, retry_after: float | None = None) -> None:
        super().__init__(" ".join(redact(detail).split())[:400])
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


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_output: int
    options: Mapping[str, Any] = field(default_factory=dict)  # the tools, or the reply's schema


@dataclass(frozen=True)
class Reply:
    message: Message
    cut_off: bool
    spend: Usage | None  # None if the provider did not report usage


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
    price: Price = Price()
    window: int | None = None  # the context size in tokens, if known
    max_output: int | None = None
    supports_tools: bool = False
    needs_cache_markers: bool = False  # whether the provider caches only what a request marks
    probe_usage: Usage = Usage()  # the cost of checking the key, which happens before there is a budget to charge

    @property
    def priced(self) -> bool:
        """Whether the price is known. litellm reports some unknown prices as zero, so zero counts as unknown."""
        return self.price != Price()

    def max_spend(self, input_tokens: int, output_tokens: int) -> Usage:
        return Usage(input_tokens, output_tokens, input_tokens * self.price.input + output_tokens * self.price.output)

    def complete(self, request: Request, timeout: float) -> Reply:
        """Makes one call, and raises `ModelError` if it fails.

        litellm's own retries are off, because they do not back off or distinguish between errors.
        """
        try:
            response = load_litellm().completion(
                model=self.name,
                api_base=self.api_base,
                api_key="none" if self.keyless else None,
                messages=_with_cache_markers(request.messages)
                if self.needs_cache_markers
                else [*map(dict, request.messages)],
                max_tokens=request.max_output,
                timeout=timeout,
                max_retries=0,
                drop_params=True,
                **request.options,
            )
        # Litellm's errors have no common base, and its parsers' errors propagate too.
        except Exception as error:
            raise ModelError(_classify_error(error), str(error), _retry_after(error)) from None
        spend = self._spend(getattr(response, "usage", None))
        if not response.choices:
            return Reply({"role": "assistant"}, False, spend)
        choice = response.choices[0]
        return Reply(choice.message.model_dump(exclude_none=True), choice.finish_reason == "length", spend)

    def _spend(self, usage: Any) -> Usage | None:
        if not usage or usage.prompt_tokens <= 0 or usage.completion_tokens < 0:
            return None
        costs = load_litellm().cost_per_token(model=self.name, usage_object=usage) if self.priced else ()
        return Usage(usage.prompt_tokens, usage.completion_tokens, sum(costs))


@cache
def load_litellm() -> ModuleType:
    """Imports litellm without its side effects.

    By default it loads .env from the working folder, downloads prices, and prints errors to stdout.
    """
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")  # about litellm's own types
    import litellm

    litellm.suppress_debug_info = True
    return litellm


def redact(text: str) -> str:
    """Hides API keys and passwords. Providers quote a bad key in their errors, and URLs may contain passwords."""
    for name, value in os.environ.items():
        if len(value) >= _MIN_SECRET_LENGTH and _SECRET_VARIABLE.search(name.upper()):
            text = text.replace(value, "[hidden]")
    return re.sub(r"(?<=://)[^/\s@:\"]+:[^/\s@\"]+@", "[hidden]@", text)


def _with_cache_markers(messages: Sequence[Message]) -> list[Message]:
    """Adds cache markers after the constant prefix and after the last message, as the next request repeats both."""
    breakpoints = (0, len(messages) - 1)
    mark = {"cache_control": {"type": "ephemeral"}}
    return [{**message, **(mark if index in breakpoints else {})} for index, message in enumerate(messages)]


def _classify_error(error: Exception) -> ErrorKind:
    litellm = load_litellm()
    status = getattr(error, "status_code", 500)
    text = str(error)
    if isinstance(error, litellm.Timeout):
        return "timeout"
    if isinstance(error, litellm.ContextWindowExceededError) or status == 413:
        return "too-long"
    if status in (401, 402, 403) or _BAD_KEY.search(text):
        return "bad-key"
    if status in (408, 409, 429) or not 400 <= status < 500:
        return "outage"
    if status == 404 or _BAD_MODEL.search(text):
        return "bad-model"
    return "too-long" if _TOO_LONG.search(text) else "rejected"


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    seconds = str(headers.get("retry-after", ""))
    return float(seconds) if re.fullmatch(r"\d+(\.\d+)?", seconds) else None
