"""Says what a failed call means. Providers give the same status to different errors, so the body decides too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

ErrorKind = Literal[
    "outage",  # not billed, and worth retrying
    "timeout",  # the model was working when the call ended, so it may be billed
    "too-long",
    "bad-key",
    "no-credit",
    "bad-model",
    "bad-effort",
    "bad-output-limit",
    "not-installed",  # litellm needs another package for this provider
    "rejected",
]

# A connection that breaks sooner than this is taken to have broken before the model started.
WORKING_SECONDS = 10.0
GATEWAY_TIMEOUTS = (408, 504, 524)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# "You exceeded your current quota" is not listed, as Gemini says that of its limits for each minute too.
_NO_CREDIT = _any_of(
    r"credit balance is too low|specified (workspace )?API usage limits",  # Anthropic, with status 400
    r"insufficient_quota|billing_hard_limit",  # OpenAI, 429
    r"credits are depleted|\"quotaId\":\s*\"[^\"]*PerDay",  # Gemini, 429
    r"key limit exceeded",  # OpenRouter, 403
)
_REFUSAL = _any_of(r"content[_ ](filter|policy|management policy)", r"invalid_prompt", r"input was flagged")
_CUT_OFF = _any_of(r"model output limit was reached")
_TOO_LONG = _any_of(r"context[ _](length|size|window)", r"too long", r"too many tokens")
_BAD_KEY = _any_of(r"(invalid|incorrect) (x-)?api[ _-]key", r"api key not valid", r"default credentials were not found")
_BAD_MODEL = _any_of(r"model.{0,80}(not[ _]found|not exist)", r"(invalid|unknown|not a valid) model")
_NO_TOOLS = _any_of(r"support tool")  # OpenRouter says this with status 404
_BAD_EFFORT = _any_of(r"effort", r"support thinking", r"think value", r"thinking[_ ]?(budget|level)")
_BAD_OUTPUT_LIMIT = _any_of(r"max_?(completion|output)?_?tokens")
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


@dataclass(frozen=True)
class FailedCall:
    error: Exception  # as litellm raised it
    seconds: float  # how long the call took

    @property
    def detail(self) -> str:
        """The error's text, without the traceback that litellm appends to some."""
        return str(self.error).partition("\nTraceback")[0]

    @property
    def is_refusal(self) -> bool:
        """Whether a content filter stopped the request."""
        return self._status in (400, 403) and self._says(_REFUSAL)

    @property
    def is_cut_off(self) -> bool:
        """Whether the model reached the output limit, which OpenAI and Azure may report as a bad request."""
        return self._status == 400 and self._says(_CUT_OFF)

    @property
    def kind(self) -> ErrorKind:
        status = self._status
        if self._was_caused_by("ImportError", "ModuleNotFoundError"):
            return "not-installed"
        if self._was_interrupted:
            return "timeout"
        if status == 402 or self._says(_NO_CREDIT):
            return "no-credit"
        if self._was_caused_by("ContextWindowExceededError") or status == 413:
            return "too-long"
        if status in (401, 403) or self._says(_BAD_KEY):
            return "bad-key"
        if status in (408, 409, 429) or not 400 <= status < 500:
            return "outage"
        if self._says(_NO_TOOLS):
            return "rejected"
        if status == 404 or self._says(_BAD_MODEL):
            return "bad-model"
        if self._says(_TOO_LONG):
            return "too-long"
        if self._says(_BAD_EFFORT):
            return "bad-effort"
        return "bad-output-limit" if self._says(_BAD_OUTPUT_LIMIT) else "rejected"

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait, from the Retry-After header or, for Gemini, from the body."""
        if delay := _RETRY_DELAY.search(self._text):
            return float(delay[1])
        headers = getattr(self.error, "litellm_response_headers", None) or getattr(self._response, "headers", {})
        seconds = str(headers.get("retry-after", ""))
        return float(seconds) if re.fullmatch(r"\d+(\.\d+)?", seconds) else None

    @property
    def _was_interrupted(self) -> bool:
        if self._was_caused_by("ReadTimeout"):
            return True
        broke = self._status in GATEWAY_TIMEOUTS or self._was_caused_by("RemoteProtocolError", "ReadError")
        return broke and self.seconds >= WORKING_SECONDS and not self._was_caused_by("ConnectTimeout")

    @property
    def _response(self) -> Any:
        """The provider's own response, if it had an error status. litellm changes the status and drops the code."""
        responses = (getattr(cause, "response", None) for cause in self._causes() if _name(cause) == "HTTPStatusError")
        return next(responses, None)

    @property
    def _status(self) -> int:
        return int(getattr(self._response or self.error, "status_code", 500))

    @property
    def _text(self) -> str:
        return f"{self.detail} {getattr(self._response, 'text', '')}"

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self._text))

    def _was_caused_by(self, *names: str) -> bool:
        """Compares names, because litellm and the providers' SDKs do not all use the same HTTP library."""
        return any(_name(cause) in names for cause in self._causes())

    def _causes(self) -> Iterator[BaseException]:
        seen: list[BaseException] = []
        cause: BaseException | None = self.error
        while cause is not None and cause not in seen:
            seen.append(cause)
            yield cause
            cause = cause.__cause__ or cause.__context__


def _name(error: BaseException) -> str:
    return type(error).__name__
