"""Looks up a model's price and capabilities, and checks that it accepts requests, before time is spent on a build."""

import json
import os
import urllib.request
from dataclasses import replace
from http.client import HTTPException
from typing import Any

from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.proposers.agent.model import Model, ModelError, Price, Request, load_litellm, redact

PROBE_REQUEST = Request([{"role": "user", "content": "Hi"}], max_output=1)
PROBE_SECONDS = 10
MODEL_LIST_SECONDS = 3
MAX_MODEL_LIST_BYTES = 4 << 20


def connect(name: str, api_base: str | None) -> Model:
    """Returns the model. Raises InputError for a bad key or model name, but not for a provider that is only down.

    Only a completion checks both the key and the name: model lists are often public, and omit aliases. So this
    requests a single token, and the agent later charges its cost to the budget.
    """
    model = _look_up(name, api_base)
    try:
        reply = model.complete(PROBE_REQUEST, PROBE_SECONDS)
    except ModelError as failure:
        detail = printable(str(failure))
        if failure.kind == "bad-key":
            raise InputError(f"--model {name}: the provider refuses the API key: set a valid one. {detail}") from None
        if failure.kind == "bad-model":
            raise InputError(f"--model {name}: no such model: check its name, and any --api-base. {detail}") from None
        return model
    window = model.window or (_server_context_size(api_base, name.partition("/")[2]) if api_base else None)
    return replace(model, window=window, probe_usage=reply.spend or model.probe_usage)


def _look_up(name: str, api_base: str | None) -> Model:
    if api_base and not api_base.startswith(("http://", "https://")):
        raise InputError(f"--api-base {redact(api_base)} should be a URL, such as http://127.0.0.1:8089/v1")
    litellm = load_litellm()
    try:
        provider = litellm.get_llm_provider(name, api_base=api_base)[1]
    except litellm.BadRequestError:
        advice = "write PROVIDER/MODEL as litellm does, or openai/MODEL with --api-base for a server of your own"
        raise InputError(f"--model {name}: no provider is known for this name: {advice}") from None
    # Lists all of a provider's keys if any one is unset.
    reported_missing = litellm.validate_environment(name)["missing_keys"]
    missing = [key for key in reported_missing if key.endswith("_API_KEY") and not os.environ.get(key)]
    if missing and not api_base:
        raise InputError(f"--model {name} needs an API key: set {' or '.join(missing)}")
    info: dict[str, Any]
    try:
        info = litellm.get_model_info(name, api_base=api_base)
    except Exception:  # litellm raises a bare Exception for an unknown model
        info = {}
    max_input_price = max(info.get("input_cost_per_token") or 0, info.get("cache_creation_input_token_cost") or 0)
    max_output_price = max(info.get("output_cost_per_token") or 0, info.get("output_cost_per_reasoning_token") or 0)
    return Model(
        name,
        api_base,
        keyless=bool(missing),
        price=Price(max_input_price, max_output_price),
        window=info.get("max_input_tokens"),
        max_output=info.get("max_output_tokens"),
        supports_tools=bool(info.get("supports_function_calling")),
        needs_cache_markers=provider == "anthropic" or ("claude" in name and bool(info.get("supports_prompt_caching"))),
    )


def _server_context_size(api_base: str, name: str) -> int | None:
    """Returns the context size that llama.cpp or vLLM reports. Without it, the agent finds the size by exceeding it."""
    try:
        with urllib.request.urlopen(f"{api_base.rstrip('/')}/models", timeout=MODEL_LIST_SECONDS) as response:
            listed = json.loads(response.read(MAX_MODEL_LIST_BYTES))["data"]
        (entry,) = [entry for entry in listed if entry["id"] == name] or listed
        return max(int(entry.get("max_model_len") or entry["meta"]["n_ctx"]), 0) or None
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None
