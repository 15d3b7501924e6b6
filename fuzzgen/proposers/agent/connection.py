"""Looks up a model's price and capabilities, and checks that it accepts requests, before time is spent on a build."""

import json
import os
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPException
from typing import Any

from fuzzgen.errors import InputError
from fuzzgen.proposers.agent.litellm_setup import load_litellm
from fuzzgen.proposers.agent.model import Effort, Model, ModelError, Price, Reply, Request, Usage, redact

PROBE_REQUEST = Request([{"role": "user", "content": "Hi"}], max_output=1)
LONG_PROBE_TOKENS = 1_000  # enough to think about a greeting
PROBE_SECONDS = 10
MODEL_LIST_SECONDS = 3
MAX_MODEL_LIST_BYTES = 16 << 20
OPENROUTER_BASE = "https://openrouter.ai/api/v1"
OLLAMA_WINDOW = 32_768  # Ollama allocates memory for the whole context, so it is not asked for all that a model allows
DEFAULT_EFFORT: Effort = "medium"
# A model of these providers that litellm does not list is most likely new, and so able to call tools.
HOSTED_PROVIDERS = ("anthropic", "azure", "bedrock", "gemini", "openrouter", "vertex_ai")


def connect(
    name: str,
    api_base: str | None,
    *,
    effort: Effort | None = None,
    price: tuple[float, float] | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> Model:
    """Returns the model. Raises InputError for a bad key or name or no credit, but not for a provider that is down.

    Only a completion checks all of these: model lists are often public, and omit aliases. So this requests a single
    token, and the agent later charges its cost to the budget. `price` is in dollars for a million tokens in and out.
    `say` is told of each flag that will have no effect.
    """
    model = _look_up(name, api_base)
    try:
        model, replies = _probe(model)
    except ModelError as failure:
        _require_usable(model, failure)
        replies = []
    if replies:
        model = _learn_from(model, replies[-1])
    if price:
        model = replace(model, price=Price(price[0] / 1e6, price[1] / 1e6), listed_as=None)
    if not model.priced:
        say(f"the price of {name} is unknown, so --cost cannot hold: give --price IN,OUT, or limit --tokens")
    if effort and not model.takes_effort:
        say(f"--effort is ignored, as litellm does not pass it on to {name}")
    effort = effort or (DEFAULT_EFFORT if model.thinks else None)
    spent = sum((_probe_spend(model, reply) for reply in replies), Usage())
    return replace(model, effort=effort if model.takes_effort else None, probe_usage=spent)


def _probe(model: Model) -> tuple[Model, list[Reply]]:
    """Returns the model with the name that it requires for the output limit, and the replies that were billed."""
    try:
        replies = [model.complete(PROBE_REQUEST, PROBE_SECONDS)]
    except ModelError as failure:
        if failure.kind != "bad-output-limit" or "max_completion_tokens" not in str(failure):
            raise
        model = replace(model, output_limit_name="max_completion_tokens")
        replies = [model.complete(PROBE_REQUEST, PROBE_SECONDS)]
    if model.provider == "azure" and not replies[0].served_by:  # only a whole reply says which model is deployed
        with suppress(ModelError):
            replies.append(model.complete(replace(PROBE_REQUEST, max_output=LONG_PROBE_TOKENS), PROBE_SECONDS))
    return model, replies


def _probe_spend(model: Model, reply: Reply) -> Usage:
    """Prices a reply that may have come before the price was known."""
    spend = reply.spend or Usage()
    return spend if reply.reports_cost else model.max_spend(spend.input_tokens, spend.output_tokens)


def _require_usable(model: Model, failure: ModelError) -> None:
    problems = {
        "bad-key": "the provider refuses the API key: set a valid one",
        "bad-model": "no such model: check its name, and any --api-base",
        "no-credit": "the account is out of credit or quota: add some, or use another key",
        "not-installed": "this provider needs a package that is not installed",
    }
    if model.provider.startswith("vertex_ai"):
        problems["not-installed"] += ": pip install 'litellm[google]'"
    if failure.kind in problems:
        raise InputError(f"--model {model.name}: {problems[failure.kind]}. {failure}") from None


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
    if provider == "ollama":  # litellm would use the older API, which has no tool calls
        provider = "ollama_chat"
    is_openai = provider == "openai" and not (api_base or os.getenv("OPENAI_BASE_URL") or os.getenv("OPENAI_API_BASE"))
    model = Model(
        name,
        api_base,
        keyless=bool(missing),
        provider=provider,
        supports_tools=is_openai or provider in HOSTED_PROVIDERS,
        takes_effort="reasoning_effort" in (litellm.get_supported_openai_params(name) or ()),
        needs_cache_markers=provider == "anthropic",
    )
    model = _with_litellms_entry(model, name.replace("/responses/", "/"))  # which only selects the API
    return replace(model, window=_ollama_window(model.window)) if provider == "ollama_chat" else model


def _with_litellms_entry(model: Model, name: str) -> Model:
    """Adds what litellm knows of the model called `name`."""
    try:
        info = load_litellm().get_model_info(name, api_base=model.api_base)
    except Exception:  # litellm raises a bare Exception for an unknown model
        return model
    price = Price(
        max(info.get("input_cost_per_token") or 0, info.get("cache_creation_input_token_cost") or 0),
        max(info.get("output_cost_per_token") or 0, info.get("output_cost_per_reasoning_token") or 0),
    )
    is_listed = price != Price()  # litellm reports an unknown price as zero, and then guesses the rest
    thinks = bool(info.get("supports_reasoning"))
    caches_if_marked = "claude" in name and bool(info.get("supports_prompt_caching"))
    return replace(
        model,
        listed_as=name if is_listed else None,
        price=price if is_listed else None,
        window=info.get("max_input_tokens"),
        max_output=info.get("max_output_tokens"),
        supports_tools=bool(info.get("supports_function_calling")) or (model.supports_tools and not is_listed),
        thinks=thinks,
        takes_effort=thinks or (model.takes_effort and not is_listed),
        needs_cache_markers=model.needs_cache_markers or caches_if_marked,
    )


def _ollama_window(model_window: int | None) -> int:
    """Ollama's own variable, if it is set, replaces our default."""
    chosen = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
    wanted = (int(chosen) if chosen.isdecimal() else 0) or OLLAMA_WINDOW
    return min(wanted, model_window or wanted)


def _learn_from(model: Model, reply: Reply) -> Model:
    """Adds what the provider says of a model that litellm does not know."""
    if model.provider == "azure" and reply.served_by:  # a deployment has whatever name its owner gave it
        return _with_litellms_entry(model, f"azure/{reply.served_by}")
    if model.provider == "openrouter" or not model.window:
        entry = _servers_entry(model)
        model = replace(model, window=_listed_window(entry) or model.window, price=_listed_price(entry) or model.price)
    if not model.priced and reply.reports_cost and reply.spend:
        # Neither kind of token can have cost more than the whole call.
        spend = reply.spend
        bound = Price(spend.dollars / spend.input_tokens, spend.dollars / max(spend.output_tokens, 1))
        return replace(model, price=bound)
    return model


def _servers_entry(model: Model) -> Any:
    """Returns the model's entry in the list that OpenRouter, llama.cpp and vLLM serve, or None."""
    base = model.api_base
    if model.provider == "openrouter":
        base = base or os.environ.get("OPENROUTER_API_BASE") or OPENROUTER_BASE
    if not base:
        return None
    try:
        with urllib.request.urlopen(f"{base.rstrip('/')}/models", timeout=MODEL_LIST_SECONDS) as response:
            listed = json.loads(response.read(MAX_MODEL_LIST_BYTES))["data"]
        (entry,) = [entry for entry in listed if entry["id"] == model.name.partition("/")[2]] or listed
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None
    return entry


def _listed_window(entry: Any) -> int | None:
    """Without a listed context size, the agent finds it by exceeding it."""
    match entry:
        case {"max_model_len": int(size)} | {"meta": {"n_ctx": int(size)}} | {"context_length": int(size)} if size > 0:
            return size
    return None


def _listed_price(entry: Any) -> Price | None:
    """OpenRouter lists dollars for one token, and -1 for a name that stands for several models."""
    try:
        price = Price(float(entry["pricing"]["prompt"]), float(entry["pricing"]["completion"]))
    except (ValueError, LookupError, TypeError):
        return None
    return price if price.input >= 0 and price.output >= 0 else None
