"""The formats in which a model can be asked for tool calls, best first. If a server rejects one, the next is used."""

import json
from collections.abc import Sequence
from enum import Enum
from typing import Any

from fuzzgen.proposers.agent.drafts import CASE_SCHEMA_WITH_LISTS
from fuzzgen.proposers.agent.model import Message
from fuzzgen.proposers.agent.replies import ToolCall
from fuzzgen.proposers.agent.tools import TOOLS, Tool, TryCases

# The note is an argument, because some models return the text beside their calls as thinking, or write none.
NOTE_SCHEMA = {"type": "string", "description": "a sentence or two for your next turn"}


class CallFormat(Enum):
    TOOLS = 1  # the provider's own tool calling
    SCHEMA = 2  # a JSON reply, which the server constrains to a schema
    TEXT = 3  # a JSON reply, requested only by the prompt

    @property
    def fallback(self) -> "CallFormat | None":
        return None if self is CallFormat.TEXT else CallFormat(self.value + 1)

    def options(self, batch: int, maps_as_lists: bool = False) -> dict[str, Any]:
        """Returns the request's options other than its messages.

        The schema allows at most `batch` cases, because weak models do not stop by themselves. `maps_as_lists` asks
        for a case's files and variables as lists.
        """
        if self is CallFormat.TOOLS:
            functions = [
                {
                    "name": name,
                    "description": tool.description(),
                    "parameters": _parameters(tool, maps_as_lists),
                    "strict": False,  # OpenAI's Responses API would otherwise make every field required
                }
                for name, tool in TOOLS.items()
            ]
            return {"tools": [{"type": "function", "function": function} for function in functions]}
        if self is CallFormat.SCHEMA:
            schema = {"name": "reply", "schema": _reply_schema(batch, maps_as_lists)}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {}

    def turn(self, reply: Message, calls: Sequence[ToolCall], tool_results: Sequence[str]) -> list[Message]:
        """Returns a reply and its tool results as messages that the provider will accept in the next request.

        The reply is sent back whole, including its thinking, but with its arguments as they were parsed. Providers
        reject a history that contains broken JSON or an empty message.
        """
        if self is CallFormat.TOOLS and reply.get("tool_calls"):
            repaired = [
                {**written, "function": {"name": call.tool, "arguments": json.dumps(call.arguments)}}
                for written, call in zip(reply["tool_calls"], calls, strict=True)
            ]
            results = [
                {"role": "tool", "tool_call_id": call.id, "content": tool_result}
                for call, tool_result in zip(calls, tool_results, strict=True)
            ]
            return [{**reply, "tool_calls": repaired}, *results]
        parsed = json.dumps({"calls": [{"tool": call.tool, "arguments": call.arguments} for call in calls]})
        message = {key: value for key, value in reply.items() if key != "tool_calls"}
        return [
            {**message, "content": str(reply.get("content") or "").strip() or parsed},
            {"role": "user", "content": "\n\n".join(tool_results).strip()},
        ]


def _parameters(tool: type[Tool], maps_as_lists: bool) -> dict[str, Any]:
    schema = tool.parameters()
    if tool is TryCases and maps_as_lists:
        schema["properties"]["cases"]["items"] = CASE_SCHEMA_WITH_LISTS
    if tool.tries_cases:
        schema["properties"]["note"] = NOTE_SCHEMA
    return schema


def _reply_schema(batch: int, maps_as_lists: bool) -> dict[str, Any]:
    """Returns the schema of a reply. Cases are at the top level, so a weak model's simplest reply still has them."""
    calls = [
        {
            "type": "object",
            "properties": {"tool": {"type": "string", "enum": [name]}, "arguments": tool.parameters()},
            "required": ["tool", "arguments"],
        }
        for name, tool in TOOLS.items()
        if tool is not TryCases
    ]
    cases = {**_parameters(TryCases, maps_as_lists)["properties"]["cases"], "minItems": 0, "maxItems": batch}
    properties = {
        "cases": cases,
        "calls": {"type": "array", "items": {"anyOf": calls}, "maxItems": batch},
        "note": NOTE_SCHEMA,
    }
    return {"type": "object", "properties": properties, "required": ["cases"], "additionalProperties": False}
