"""A chat server on loopback that answers from a script, in OpenAI's wire format or Anthropic's."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Say:
    content: str | None = None
    calls: tuple = ()  # pairs of a tool and its arguments; arguments that are a string are sent as they stand
    cut_off: bool = False
    counted: bool = True  # whether the reply says how many tokens it took


@dataclass(frozen=True)
class Fail:
    status: int
    message: str = "scripted failure"
    retry_after: float = 0


class Hang:
    """Answers nothing until the server is closed."""


def cases(*drafts) -> Say:
    return Say(json.dumps({"cases": drafts}))


@dataclass
class Script:
    """Replies in order, the last for ever. A reply may be a function of the request."""

    replies: list
    greeting: Say | Fail = field(default_factory=lambda: Say("Hi"))  # for the one-token check that `connect` makes
    window: int | None = None  # what the list of models says
    url: str = ""
    requests: list = field(default_factory=list)  # without the greeting
    keys: set = field(default_factory=set)  # the Authorization headers that it has seen
    tokens: int = 0  # all that it has billed
    closing: threading.Event = field(default_factory=threading.Event)

    def answer(self, request: dict):
        if request.get("max_tokens", request.get("max_completion_tokens")) == 1:
            return self.greeting
        self.requests.append(request)
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        return reply(request) if callable(reply) else reply

    def request_text(self, number: int = -1) -> str:
        """All the text of a request's messages."""
        return "\n".join(_strings(self.requests[number]["messages"]))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _openai(say: Say, model: str, read: int, written: int) -> dict:
    calls = [
        {
            "id": f"call_{read}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for index, (name, given) in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": say.content, **({"tool_calls": calls} if calls else {})}
    ending = "length" if say.cut_off else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    reply = {"id": "scripted", "object": "chat.completion", "created": 0, "model": model}
    return reply | {
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": usage if say.counted else None,
    }


def _anthropic(say: Say, model: str, read: int, written: int) -> dict:
    content = [{"type": "text", "text": say.content}] if say.content else []
    for index, (name, given) in enumerate(say.calls):
        content.append({"type": "tool_use", "id": f"toolu_{read}_{index}", "name": name, "input": given})
    ending = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
    reply = {"id": "scripted", "type": "message", "role": "assistant", "model": model, "content": content}
    return reply | {"stop_reason": ending, "usage": {"input_tokens": read, "output_tokens": written}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, {"data": [{"id": "scripted", "max_model_len": self.server.script.window}]})

    def do_POST(self):
        script, body = self.server.script, self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        script.keys.add(self.headers["Authorization"])
        match reply := script.answer(request):
            case Hang():
                script.closing.wait()
            case Fail():
                error = {"type": "error", "error": {"type": "scripted", "message": reply.message}}
                self._send(reply.status, error, {"Retry-After": str(reply.retry_after)})
            case Say():
                most = request.get("max_tokens", request.get("max_completion_tokens", len(body)))
                read, written = len(body) // 4, min(len(repr(reply)) // 4, most)
                script.tokens += read + written
                wire = _anthropic if self.path.endswith("/messages") else _openai
                self._send(200, wire(reply, request["model"], read, written))

    def _send(self, status: int, value: dict, headers: dict | None = None):
        body = json.dumps(value).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, text in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                **(headers or {}),
            }.items():
                self.send_header(name, text)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def scripted_model(*replies, **settings):
    """Yields the `Script`, whose `url` is the API's base for either format."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script = Script(list(replies), url=f"http://127.0.0.1:{server.server_port}", **settings)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.script
        finally:
            server.script.closing.set()
            server.shutdown()
