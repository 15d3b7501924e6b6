"""Programs that talk to a server. Every URL is turned into one of the harness's server."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from fuzzgen.executor import Execution
from fuzzgen.harness import Case, Entry, Response, Service, Step, Turn, from_name, to_name
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import SEARCH_LABELS, MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext, random_input
from fuzzgen.proposers.search.scenarios.scenario import ADDRESS, HOST, PORT, Variant, with_last_step
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.target import TargetInfo

URL = b"http://" + ADDRESS + b"/items"
MAX_CALLS = 40
_ANY_URL = re.compile(
    rb"(?<![\w@.-])(?:(?P<scheme>https?://)(?P<user>\w+:\w*@)?(?!127\.0\.0\.1:\{)[\w.-]+"
    rb"|^(?:[\w-]+\.)+(?:com|org|net|io|dev|me)\b|^localhost\b)(?::\d+)?|^:\d{2,5}\b"
)
_JSON = b'{"id": 7, "name": "caf\xc3\xa9 \\"Lime\\"", "tags": ["a", "b"], "price": 1.5, "open": true, "owner": null}\n'
_PAGE = b'<html><head><title>Fruit</title></head><body><p>See <a href="/other">more</a>.</p></body></html>\n'
_TEXT = b"apples\npears and plums\n"


def _typed(kind: str, body: bytes, *headers: tuple[str, str], status: int = 200) -> Response:
    return Response(status, tuple(sorted([("Content-Type", kind), *headers], key=lambda field: field[0])), body)


USUAL = _typed("application/json", _JSON)
OTHER = _typed("text/plain", b"the other page\n")
RESPONSES = {
    "JSON": USUAL,
    "text": _typed("text/plain; charset=utf-8", _TEXT),
    "HTML": _typed("text/html", _PAGE),
    "gzip": replace(USUAL, gzip=True),
    "chunks": replace(USUAL, chunked=True),
    "404": _typed("text/plain", b"no such item\n", status=404),
    "a redirect": Response(302, (("Location", "/other"),)),
    "cookies": _typed("text/plain", _TEXT, ("Set-Cookie", "id=7; Path=/"), ("Set-Cookie", "theme=dark; HttpOnly")),
    "an attachment": _typed("text/csv", b"a,b\n1,2\n", ("Content-Disposition", 'attachment; filename="items.csv"')),
    "500": _typed("application/json", b'{"error": "it broke"}', status=500),
    "binary data": _typed("application/octet-stream", bytes(range(256))),
    "invalid JSON": _typed("application/json", b'{"id": '),
    "a JSON list": _typed("application/json", b'[1, {"a": [], "b": {}}, "x"]'),
    "XML": _typed("application/xml", b'<?xml version="1.0"?><items><item id="1">fig</item></items>'),
    "no content": Response(204),
    "no type": Response(body=_TEXT),
    "a large body": _typed("text/plain", b"".join(b"line %d of a long answer\n" % number for number in range(300))),
    "Latin-1": _typed("text/plain; charset=iso-8859-1", b"caf\xe9\n"),
    "401": _typed("text/plain", b"who is it?\n", ("WWW-Authenticate", 'Basic realm="fruit"'), status=401),
    "301": Response(301, (("Location", f"http://{to_name(ADDRESS)}/other"),)),
    "307": Response(307, (("Location", "/other"), ("Set-Cookie", "id=7"))),
    "a redirect loop": Response(302, (("Location", "/again"),)),
    "a short body": _typed("text/plain", _TEXT, ("Content-Length", "100")),
    "invalid gzip": _typed("text/plain", _TEXT, ("Content-Encoding", "gzip")),
}
SCRIPTS = {
    "a greeting": Service(tcp=(Turn(b"220 ready\r\n"),), udp=(b"ready\n",)),
    "an answer to each line": Service(tcp=(Turn(b"OK 1\r\n", b"\n"), Turn(b"OK 2\r\n", b"\n")), udp=(b"1\n", b"2\n")),
}


def serving(response: Response) -> Service:
    redirects = any(value.endswith("/other") for _, value in response.headers) or b"/other" in response.body
    return Service((("*", response), *([("/other", OTHER)] if redirects else [])))


class Clients:
    def __init__(self, target: TargetInfo, dictionary: Dictionary) -> None:
        self._target = target
        self._dictionary = dictionary

    def owns(self, case: Case) -> bool:
        return case.serve is not None and not case.is_live

    def with_own_urls(self, case: Case) -> Case:
        """Points every URL among the arguments at the harness's server, which the case then has."""
        args = tuple(_ANY_URL.sub(_own_address, arg) for arg in case.steps[-1].args)
        if case.is_live or not any(PORT in arg for arg in args):
            return case
        step = replace(case.steps[-1], args=args)
        return replace(case, steps=(*case.steps[:-1], step), serve=case.serve or serving(USUAL))

    def find_starts(self) -> Stage[list[Execution]]:
        if not self._target.may_use_network:
            return []
        interface = self._dictionary.interface
        commands = [(), *(tuple(map(from_name, command.path)) for command in interface.subcommands)][:MAX_CALLS]
        options = [each for each in self._dictionary.options if re.search(r"(?i)ur[li]", f"{each.name} {each.value}")]
        lines = [(*path, URL) for path in commands] + [(from_name(each.name), URL) for each in options if each.value]
        cases = [*(_case(args, serving(USUAL)) for args in lines), *self._documented()]
        cases += (_case(args, SCRIPTS["a greeting"], _TEXT) for args in ((HOST, PORT), (ADDRESS,)))
        working = [each for each in (yield cases) if each.observation[-1].requests and not each.observation[-1].fault]
        speaks_http = [each for each in working if each.case.serve and each.case.serve.routes]
        return speaks_http[:1] or working

    def variants(self, execution: Execution) -> Iterator[Variant]:
        case = replace(execution.case, **SEARCH_LABELS)
        if case.serve and not case.serve.routes:
            yield from ((name, replace(case, serve=service)) for name, service in SCRIPTS.items())
            return
        by_response = ((name, replace(case, serve=serving(response))) for name, response in RESPONSES.items())
        yield "at a terminal", with_last_step(case, tty=("stdin", "stdout"))
        yield "a body on stdin", with_last_step(case, stdin=_JSON, tty=())
        for name in (from_name(each.name) for each in self._dictionary.options if each.value and "proxy" in each.name):
            yield to_name(name), with_last_step(case, args=(name, b"http://" + ADDRESS, *case.steps[-1].args))
        options = tuple(itertools.takewhile(lambda arg: PORT not in arg, case.steps[-1].args))
        by_call = (self._with_options(call, options, case) for call in self._documented())
        yield from interleave(by_response, by_call)

    def mutate(self, mutable: MutableCase, context: MutationContext) -> None:
        rng = context.rng
        roll = rng.random()
        words = [arg for call in self._documented() for arg in call.steps[0].args if PORT not in arg]
        if roll < 0.4 and words:
            word = rng.choice(words)
            mutable.args.insert(rng.choice((0, len(mutable.args), len(mutable.args))), word)
            mutable.files |= _named_files((word,))
        elif roll < 0.5:
            mutable.tty = () if mutable.tty else ("stdin", "stdout")
        elif mutable.serve and mutable.serve.routes:
            response = rng.choice(list(RESPONSES.values()))
            mutable.serve = serving(replace(response, body=random_input(context)) if roll < 0.6 else response)
        else:
            text = random_input(context)[:1_000]
            mutable.serve = Service(tcp=(Turn(text, rng.choice((b"", b"\n"))),), udp=(text,))

    def _documented(self) -> list[Case]:
        """The docs' commands that have a URL, shortest first."""
        calls = sorted(self._dictionary.examples.invocations, key=lambda call: len(call.args))
        cases = (self.with_own_urls(_case(call.args, None)) for call in calls if b"\0" not in b"".join(call.args))
        return [replace(case, files=_named_files(case.steps[0].args)) for case in cases if case.serve][:MAX_CALLS]

    @staticmethod
    def _with_options(call: Case, options: tuple[bytes, ...], case: Case) -> Variant:
        args = call.steps[0].args
        changed = with_last_step(case, args=(*options, *args))
        return to_name(b" ".join(args)), replace(changed, files={**case.files, **call.files})


def _own_address(url: re.Match[bytes]) -> bytes:
    return (b"http://" + (url["user"] or b"") if url["scheme"] else b"") + ADDRESS


def _named_files(args: tuple[bytes, ...]) -> dict[bytes, Entry]:
    """Makes the files that arguments such as field=@data.json upload."""
    names = (name for arg in args if PORT not in arg for name in re.findall(rb"@((?:~/)?\w[\w/-]*\.\w{1,5})$", arg))
    return {name: Entry(data=_JSON if name.endswith(b".json") else _TEXT) for name in names}


def _case(args: tuple[bytes, ...], service: Service | None, stdin: bytes = b"") -> Case:
    return Case((Step(args, stdin),), origin="search", serve=service)
