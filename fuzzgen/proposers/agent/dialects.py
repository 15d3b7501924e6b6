"""The ways of asking for tool calls, best first. A server that rejects one is asked in the next."""

import json
from collections.abc import Sequence
from enum import Enum
from typing import Any

from fuzzgen.proposers.agent.model import Message
from fuzzgen.proposers.agent.replies import Call
from fuzzgen.proposers.agent.tools import TOOLS, TryCases


class Dialect(Enum):
    TOOLS = 1  # the provider's own tool calling
    SCHEMA = 2  # a JSON reply, which the server holds to a schema
    TEXT = 3  # a JSON reply, asked for in words alone

    @property
    def plainer(self) -> "Dialect | None":
        return None if self is Dialect.TEXT else Dialect(self.value + 1)

    def options(self, batch: int) -> dict[str, Any]:
        """What a request carries beside its messages. A schema stops at `batch` cases, as weak models run on."""
        if self is Dialect.TOOLS:
            functions = [
                {"name": name, "description": tool.description(), "parameters": tool.parameters()}
                for name, tool in TOOLS.items()
            ]
            return {"tools": [{"type": "function", "function": function} for function in functions]}
        if self is Dialect.SCHEMA:
            schema = {"name": "reply", "schema": _reply_schema(batch)}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {}

    def turn(self, reply: Message, calls: Sequence[Call], answers: Sequence[str], note: str) -> list[Message]:
        """A reply and its answers, as messages that the provider will accept when they are sent back.

        The reply goes back whole, thinking included, but with its arguments as they were understood: providers
        reject a history that holds broken JSON, or a message with nothing in it.
        """
        if self is Dialect.TOOLS and reply.get("tool_calls"):
            mended = [
                {**written, "function": {"name": call.tool, "arguments": json.dumps(call.arguments)}}
                for written, call in zip(reply["tool_calls"], calls, strict=True)
            ]
            results = [
                {"role": "tool", "tool_call_id": call.id, "content": answer}
                for call, answer in zip(calls, answers, strict=True)
            ]
            return [{**reply, "tool_calls": mended}, *results, *([{"role": "user", "content": note}] if note else [])]
        understood = json.dumps({"calls": [{"tool": call.tool, "arguments": call.arguments} for call in calls]})
        said = {key: value for key, value in reply.items() if key != "tool_calls"}
        return [
            {**said, "content": str(reply.get("content") or "").strip() or understood},
            {"role": "user", "content": "\n\n".join([*answers, note]).strip()},
        ]


def _reply_schema(batch: int) -> dict[str, Any]:
    """Cases stand at the top, so that the least a weak model can write is the thing that matters most."""
    calls = [
        {
            "type": "object",
            "properties": {"tool": {"type": "string", "enum": [name]}, "arguments": tool.parameters()},
            "required": ["tool", "arguments"],
        }
        for name, tool in TOOLS.items()
        if tool is not TryCases
    ]
    cases = {**TryCases.parameters()["properties"]["cases"], "minItems": 0, "maxItems": batch}
    properties = {"cases": cases, "calls": {"type": "array", "items": {"anyOf": calls}, "maxItems": batch}}
    return {"type": "object", "properties": properties, "required": ["cases"], "additionalProperties": False}
