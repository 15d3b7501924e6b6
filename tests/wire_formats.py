"""A scripted reply in the wire format of each provider. `read` and `written` are the tokens that it bills."""

import json


def reply_body(path: str, request: dict, say, read: int, written: int) -> dict:
    formats = {"/messages": _anthropic, "/responses": _responses, ":generateContent": _gemini, "/api/chat": _ollama}
    wire = next((wire for ending, wire in formats.items() if path.partition("?")[0].endswith(ending)), _chat)
    return wire(say, say.model or request.get("model"), read, written)


def output_limit(request: dict) -> int | None:
    settings = {**request, **request.get("generationConfig", {}), **request.get("options", {})}
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
    return next((settings[name] for name in names if name in settings), None)


def _as_text(arguments) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat(say, model, read, written):
    """OpenAI's chat completions, which Azure and OpenRouter use too. OpenRouter adds the cost and the reasoning."""
    calls = [
        {"id": f"call_{read}_{index}", "type": "function", "function": {"name": name, "arguments": _as_text(given)}}
        for index, (name, given) in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": say.content, "refusal": say.refusal}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    if calls:
        message["tool_calls"] = calls
    if say.thinking and say.price:
        message["reasoning"] = say.thinking
        message["reasoning_details"] = [{"type": "reasoning.text", "text": say.thinking, "signature": "signed"}]
    if say.thinking:
        usage["completion_tokens_details"] = {"reasoning_tokens": say.thinking_tokens(written)}
    if say.price:
        usage["cost"] = say.cost(read, written)
    ending = "length" if say.cut_off else "tool_calls" if calls else "stop"
    reply = {"id": "scripted", "object": "chat.completion", "created": 0, "model": model}
    return reply | {
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": usage if say.counted else None,
    }


def _responses(say, model, read, written):
    output = [{"type": "reasoning", "id": "rs_1", "summary": []}] if say.thinking else []
    parts = [{"type": "output_text", "text": say.content, "annotations": []}] if say.content else []
    if say.refusal:
        parts.append({"type": "refusal", "refusal": say.refusal})
    if parts:
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": parts})
    for index, (name, given) in enumerate(say.calls):
        ids = {"id": f"fc_{read}_{index}", "call_id": f"call_{read}_{index}"}
        output.append({"type": "function_call", **ids, "name": name, "arguments": _as_text(given)})
    return {
        "id": "resp_scripted",
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "incomplete" if say.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
        "output": output,
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": say.thinking_tokens(written)},
            "total_tokens": read + written,
        },
    }


def _anthropic(say, model, read, written):
    """A call that is cut off loses its unfinished argument."""
    content = [{"type": "thinking", "thinking": say.thinking, "signature": "signed"}] if say.thinking else []
    if say.content:
        content.append({"type": "text", "text": say.content})
    for index, (name, given) in enumerate(say.calls):
        whole = {} if isinstance(given, str) else given
        content.append({"type": "tool_use", "id": f"toolu_{read}_{index}", "name": name, "input": whole})
    ending = "refusal" if say.refusal else "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
    reply = {"id": "scripted", "type": "message", "role": "assistant", "model": model, "content": content}
    if say.refusal:
        reply["stop_details"] = {"type": "refusal", "explanation": say.refusal}
    return reply | {"stop_reason": ending, "usage": {"input_tokens": read, "output_tokens": written}}


def _gemini(say, model, read, written):
    """A call whose arguments are not whole is left out."""
    parts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    if say.content:
        parts.append({"text": say.content})
    whole_calls = [(name, given) for name, given in say.calls if not isinstance(given, str)]
    parts += [
        {"functionCall": {"name": name, "args": given}, "thoughtSignature": "c2ln"} for name, given in whole_calls
    ]
    ending = (
        "MAX_TOKENS" if say.cut_off else "STOP" if len(whole_calls) == len(say.calls) else "MALFORMED_FUNCTION_CALL"
    )
    candidate = {"index": 0, "finishReason": "SAFETY" if say.refusal else ending}
    if parts:
        candidate["content"] = {"role": "model", "parts": parts}
    thoughts = say.thinking_tokens(written)
    usage = {"promptTokenCount": read, "candidatesTokenCount": written - thoughts, "thoughtsTokenCount": thoughts}
    return {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": read + written}}


def _ollama(say, model, read, written):
    """A call whose arguments are not whole is left out."""
    message = {"role": "assistant", "content": say.content or ""}
    calls = [
        {"function": {"name": name, "arguments": given}} for name, given in say.calls if not isinstance(given, str)
    ]
    if say.thinking:
        message["thinking"] = say.thinking
    if calls:
        message["tool_calls"] = calls
    ending = {"done": True, "done_reason": "length" if say.cut_off else "stop"}
    return {"model": model, "message": message, **ending, "prompt_eval_count": read, "eval_count": written}
