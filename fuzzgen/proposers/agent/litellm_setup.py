"""Imports litellm without its side effects, and gives access to the bodies that it receives."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from types import ModuleType
from typing import Any

# By default litellm loads .env from the working folder, and downloads prices, Anthropic's beta headers and tokenizers.
ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # this and the next are for releases that have no offline mode
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}

_body: ContextVar[dict[str, Any]] = ContextVar("body")


@cache
def load_litellm() -> ModuleType:
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")  # about litellm's own types
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    class BodyRecorder(CustomLogger):
        def log_post_api_call(self, kwargs: dict[str, Any], *_: Any, **__: Any) -> None:  # type: ignore[override]
            with suppress(LookupError, TypeError, ValueError):  # it is not our call, or not a JSON object
                _body.get().update(json.loads(kwargs["original_response"]))

    litellm.suppress_debug_info = True
    litellm.input_callback.append(BodyRecorder())
    return litellm


@contextmanager
def recording_body() -> Iterator[dict[str, Any]]:
    """Yields a dict that receives the provider's JSON reply to a call that this thread makes.

    litellm drops the refusals of OpenAI's Responses API, and the usage of any reply that it cannot convert.
    """
    body: dict[str, Any] = {}
    token = _body.set(body)
    try:
        yield body
    finally:
        _body.reset(token)
