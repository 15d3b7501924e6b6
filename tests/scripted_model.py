"""A chat server on loopback that answers from a script, in the wire format of the provider that is called."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wire_formats import output_limit, reply_body

GREETING_TOKENS = 16  # the check that `connect` makes asks for one, which litellm raises to this for the Responses API


@dataclass(frozen=True)
class Say:
    content: str | None = None
    calls: tuple = ()  # pairs of a tool and its arguments; arguments that are a string are sent as they stand
    cut_off: bool = False
    counted: bool = True  # whether the reply says how many tokens it took
    thinking: str | None = None
    refusal: str | None = None
    price: tuple | None = None  # dollars for a million tokens in and out, if the reply reports its cost
    model: str | None = None  # the name that the reply gives, if not the request's

    def __repr__(self):
        """Its length decides the output tokens that are billed."""
        return f"Say(content={self.content!r}, calls={self.calls!r}, thinking={self.thinking!r})"

    def thinking_tokens(self, written: int) -> int:
        if not self.thinking:
            return 0
        return written // 2 if self.content or self.calls else written

    def cost(self, read: int, written: int) -> float:
        return (read * self.price[0] + written * self.price[1]) / 1e6 if self.price else 0.0


@dataclass(frozen=True)
class Fail:
    status: int
    message: str = "scripted failure"
    retry_after: float | None = 0
    body: dict | None = None  # in place of one that is made from the message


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
    listed: dict = field(default_factory=dict)  # what else it says
    url: str = ""
    requests: list = field(default_factory=list)  # without the greeting
    keys: set = field(default_factory=set)  # the Authorization headers that it has seen
    paths: list = field(default_factory=list)  # of every POST
    tokens: int = 0  # all that it has billed
    dollars: float = 0.0  # all that its replies have reported
    closing: threading.Event = field(default_factory=threading.Event)

    def answer(self, request: dict):
        if output_limit(request) in (1, GREETING_TOKENS):
            return self.greeting
        self.requests.append(request)
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        return reply(request) if callable(reply) else reply

    def request_text(self, number: int = -1) -> str:
        """All the text of a request's messages."""
        parts = ("system", "system_instruction", "instructions", "messages", "contents", "input")
        return "\n".join(_strings([self.requests[number].get(part) for part in parts]))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        script = self.server.script
        self._send(200, {"data": [{"id": "scripted", "max_model_len": script.window, **script.listed}]})

    def do_POST(self):
        script, body = self.server.script, self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        script.keys.add(self.headers["Authorization"])
        script.paths.append(self.path)
        if self.path.endswith("/api/show"):  # Ollama describes a model
            self._send(200, {"template": ".Tools", "model_info": {"scripted.context_length": script.window}})
            return
        match reply := script.answer(request):
            case Hang():
                script.closing.wait()
            case Fail():
                error = {"type": "error", "error": {"type": "scripted", "message": reply.message}}
                headers = {} if reply.retry_after is None else {"Retry-After": str(reply.retry_after)}
                self._send(reply.status, reply.body or error, headers)
            case Say():
                most = output_limit(request) or len(body)
                read, written = len(body) // 4, most if reply.cut_off else min(len(repr(reply)) // 4, most)
                script.tokens += read + written
                script.dollars += reply.cost(read, written)
                self._send(200, reply_body(self.path, request, reply, read, written))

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
    """Yields the `Script`, whose `url` is the API's base for every format."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script = Script(list(replies), url=f"http://127.0.0.1:{server.server_port}", **settings)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.script
        finally:
            server.script.closing.set()
            server.shutdown()
