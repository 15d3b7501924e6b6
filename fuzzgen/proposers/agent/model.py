"""One call to a model through litellm, with every provider's replies and failures put in the same few words."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any, Literal

Message = dict[str, Any]  # in OpenAI's format, which litellm translates

Trouble = Literal["outage", "timeout", "too-long", "bad-key", "bad-model", "rejected"]

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_SHORTEST_SECRET = 8  # shorter values are settings and placeholders, and hiding them would garble ordinary words
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|too many tokens", re.IGNORECASE)
_BAD_KEY = re.compile(r"(invalid|incorrect) (x-)?api[ _-]key|api key not valid", re.IGNORECASE)
_BAD_MODEL = re.compile(r"model.{0,80}(not[ _]found|not exist)|(invalid|unknown|not a valid) model", re.IGNORECASE)


class Failure(Exception):
    """A call that brought no reply. Its text holds no key."""

    def __init__(self, trouble: Trouble, detail: str, retry_after: float | None = None) -> None:
        super().__init__(" ".join(redact(detail).split())[:400])
        self.trouble, self.retry_after = trouble, retry_after

    @property
    def passing(self) -> bool:
        """Whether the same request may well succeed later."""
        return self.trouble in ("outage", "timeout")


@dataclass(frozen=True)
class Spend:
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
    spend: Spend | None  # None if the provider did not count


@dataclass(frozen=True)
class Price:
    """The most that a token can cost, in dollars."""

    input: float = 0.0
    output: float = 0.0


@dataclass(frozen=True)
class Model:
    name: str
    api_base: str | None = field(default=None, repr=False)  # a URL may hold a password
    keyless: bool = False  # a server of the user's own, for which no key is set
    price: Price = Price()
    window: int | None = None  # in tokens, where it is known
    max_output: int | None = None
    calls_tools: bool = False
    marks_cache: bool = False  # whether the provider caches only what a request marks
    greeting: Spend = Spend()  # what checking the key cost, before there was a budget to book it on

    @property
    def priced(self) -> bool:
        """False if the price is unknown. litellm gives some unknown prices as zero, so zero is never believed."""
        return self.price != Price()

    def at_most(self, input_tokens: int, output_tokens: int) -> Spend:
        return Spend(input_tokens, output_tokens, input_tokens * self.price.input + output_tokens * self.price.output)

    def complete(self, request: Request, timeout: float) -> Reply:
        """Calls once, and raises Failure. litellm's own retries are off, as they neither back off nor discriminate."""
        try:
            response = load_litellm().completion(
                model=self.name,
                api_base=self.api_base,
                api_key="none" if self.keyless else None,
                messages=_marked_for_cache(request.messages) if self.marks_cache else [*map(dict, request.messages)],
                max_tokens=request.max_output,
                timeout=timeout,
                max_retries=0,
                drop_params=True,
                **request.options,
            )
        except Exception as error:  # litellm's errors share no base, and it lets its parsers' own through
            raise Failure(_trouble(error), str(error), _retry_after(error)) from None
        spend = self._spend(getattr(response, "usage", None))
        if not response.choices:
            return Reply({"role": "assistant"}, False, spend)
        choice = response.choices[0]
        return Reply(choice.message.model_dump(exclude_none=True), choice.finish_reason == "length", spend)

    def _spend(self, usage: Any) -> Spend | None:
        if not usage or usage.prompt_tokens <= 0 or usage.completion_tokens < 0:
            return None
        costs = load_litellm().cost_per_token(model=self.name, usage_object=usage) if self.priced else ()
        return Spend(usage.prompt_tokens, usage.completion_tokens, sum(costs))


@cache
def load_litellm() -> ModuleType:
    """Left alone, importing litellm loads the working folder's .env and fetches prices, and errors print to stdout."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")  # about litellm's own types
    import litellm

    litellm.suppress_debug_info = True
    return litellm


def redact(text: str) -> str:
    """Providers quote a bad key back in their errors, and URLs may hold passwords."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_VARIABLE.search(name.upper()):
            text = text.replace(value, "[hidden]")
    return re.sub(r"(?<=://)[^/\s@:\"]+:[^/\s@\"]+@", "[hidden]@", text)


def _marked_for_cache(messages: Sequence[Message]) -> list[Message]:
    """Marks the prefix that never changes, and the whole, which the next request will begin with."""
    ends, mark = (0, len(messages) - 1), {"cache_control": {"type": "ephemeral"}}
    return [{**message, **(mark if index in ends else {})} for index, message in enumerate(messages)]


def _trouble(error: Exception) -> Trouble:
    litellm, status, text = load_litellm(), getattr(error, "status_code", 500), str(error)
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
