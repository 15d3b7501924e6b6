"""Finds out what a model costs and can do, and whether it will talk to us, before any time goes into a build."""

import json
import os
import urllib.request
from dataclasses import replace
from http.client import HTTPException
from typing import Any

from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.proposers.agent.model import Failure, Model, Price, Request, load_litellm, redact

GREETING = Request([{"role": "user", "content": "Hi"}], max_output=1)
GREETING_SECONDS = 10
LISTING_SECONDS = 3
MAX_LISTING = 4 << 20


def connect(name: str, api_base: str | None) -> Model:
    """Raises InputError for a bad key or model name, but not for a provider that is merely down.

    Only a completion proves both: lists of models are often public, and leave out aliases. So this asks for a single
    token, and the agent books what that cost.
    """
    model = _look_up(name, api_base)
    try:
        reply = model.complete(GREETING, GREETING_SECONDS)
    except Failure as failure:
        said = printable(str(failure))
        if failure.trouble == "bad-key":
            raise InputError(f"--model {name}: the provider refuses the API key: set a valid one. {said}") from None
        if failure.trouble == "bad-model":
            raise InputError(f"--model {name}: no such model: check its name, and any --api-base. {said}") from None
        return model
    window = model.window or (_served_window(api_base, name.partition("/")[2]) if api_base else None)
    return replace(model, window=window, greeting=reply.spend or model.greeting)


def _look_up(name: str, api_base: str | None) -> Model:
    if api_base and not api_base.startswith(("http://", "https://")):
        raise InputError(f"--api-base {redact(api_base)} should be a URL, such as http://127.0.0.1:8089/v1")
    litellm = load_litellm()
    try:
        provider = litellm.get_llm_provider(name, api_base=api_base)[1]
    except litellm.BadRequestError:
        advice = "write PROVIDER/MODEL as litellm does, or openai/MODEL with --api-base for a server of your own"
        raise InputError(f"--model {name}: no provider is known for this name: {advice}") from None
    lacking = litellm.validate_environment(name)["missing_keys"]  # all of a provider's, if any one of them is unset
    missing = [key for key in lacking if key.endswith("_API_KEY") and not os.environ.get(key)]
    if missing and not api_base:
        raise InputError(f"--model {name} needs an API key: set {' or '.join(missing)}")
    facts: dict[str, Any]
    try:
        facts = litellm.get_model_info(name, api_base=api_base)
    except Exception:  # a bare Exception is how litellm says that it does not know a model
        facts = {}
    dearest_input = max(facts.get("input_cost_per_token") or 0, facts.get("cache_creation_input_token_cost") or 0)
    dearest_output = max(facts.get("output_cost_per_token") or 0, facts.get("output_cost_per_reasoning_token") or 0)
    return Model(
        name,
        api_base,
        keyless=bool(missing),
        price=Price(dearest_input, dearest_output),
        window=facts.get("max_input_tokens"),
        max_output=facts.get("max_output_tokens"),
        calls_tools=bool(facts.get("supports_function_calling")),
        marks_cache=provider == "anthropic" or ("claude" in name and bool(facts.get("supports_prompt_caching"))),
    )


def _served_window(api_base: str, name: str) -> int | None:
    """The context size that llama.cpp or vLLM lists. Without it, the agent learns the size by overflowing it."""
    try:
        with urllib.request.urlopen(f"{api_base.rstrip('/')}/models", timeout=LISTING_SECONDS) as response:
            listed = json.loads(response.read(MAX_LISTING))["data"]
        (entry,) = [entry for entry in listed if entry["id"] == name] or listed
        return max(int(entry.get("max_model_len") or entry["meta"]["n_ctx"]), 0) or None
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None
