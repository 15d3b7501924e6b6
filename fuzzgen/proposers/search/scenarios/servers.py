"""Programs that listen on a port. Search finds how to give the address, and which requests to send."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from fuzzgen.executor import Execution
from fuzzgen.harness import (
    NO_CONNECTION,
    Action,
    Case,
    Datagram,
    Entry,
    Http,
    Request,
    Run,
    Send,
    Signal,
    Step,
    describe_action,
    from_name,
)
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.scenarios.http_requests import FILE, HEADERS, METHODS, requests_for, routes, with_method
from fuzzgen.proposers.search.scenarios.scenario import ADDRESS, HOST, PORT, Variant, with_last_step
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.target import TargetInfo

MAX_OPTIONS = 4  # for a port, and for an address
MAX_COMMANDS = 3
MAX_WORDS = 80
SITE = {
    b"README.md": Entry(data=b"# Fruit\n\nSome *notes* on fruit.\n"),
    b"notes.txt": Entry(data=b"Buy lemons, rice and 2 candles.\n"),
    b"docs/index.html": Entry(data=b"<h1>Guide</h1>\n"),
    b"docs/caf\xc3\xa9 menu.json": Entry(data=b'{"tea": 2}\n'),
    b".hidden": Entry(data=b"hidden\n"),
    b"link": Entry("symlink", b"notes.txt"),
}
# A raw request cannot hang on a server that speaks another protocol.
_PROBE = (Send(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"), Datagram(b"hello\n"))
_SIGNALS = (Signal("INT"), Signal("TERM"), Signal("HUP"))
_SERVES = re.compile(r"serve|start|run|daemon|listen|web|http|preview")
_IS_ADDRESS = re.compile(r"(?i)addr|listen|bind|host|interface|\bip\b|http$")


class Servers:
    def __init__(self, target: TargetInfo, dictionary: Dictionary) -> None:
        self._target = target
        self._dictionary = dictionary

    def owns(self, case: Case) -> bool:
        return any(isinstance(action, Request) for action in case.steps[-1].actions)

    def find_starts(self) -> Stage[list[Execution]]:
        if not self._target.may_use_network:
            return []
        subcommands = [each.path for each in self._dictionary.interface.subcommands if _SERVES.search(each.name)]
        commands = [(), *(tuple(map(from_name, path)) for path in subcommands[:MAX_COMMANDS])]
        steps = (
            Step((*command, *words, *operands), env=env, actions=_PROBE)
            for (words, env), command, operands in itertools.product(self._ways(), commands, ((b".",), ()))
        )
        probes = yield [Case((step,), SITE, origin="search") for step in steps]
        starts = [with_last_step(each.case, actions=actions) for each in probes if (actions := _first_actions(each))]
        return list((yield starts)) if starts else []

    def variants(self, execution: Execution) -> Iterator[Variant]:
        case = execution.case
        actions = case.steps[-1].actions
        for action in self._requests(execution):
            detail = f" {len(action.body)} {action.headers}" if isinstance(action, Http) else ""
            yield describe_action(action) + detail, with_last_step(case, actions=(action,))
            if isinstance(action, (Send, Datagram, Run)):  # its effect may show in the next one
                yield f"twice {describe_action(action)}", with_last_step(case, actions=(action, action))
        for signal in _SIGNALS:
            yield describe_action(signal), with_last_step(case, actions=(*actions[:1], signal))

    def mutate(self, mutable: MutableCase, context: MutationContext) -> None:
        rng = context.rng
        other = context.scheduler.pick().execution
        if not self.owns(other.case):
            return
        action = rng.choice([*other.case.steps[-1].actions, rng.choice(list(self._requests(other)))])
        if context.chance(0.4):
            action = self._changed(action, context)
        at = rng.randrange(len(mutable.actions) + 1)
        mutable.actions[at : at + rng.randrange(2)] = [action]

    def _changed(self, action: Action, context: MutationContext) -> Action:
        rng = context.rng
        word = re.sub(rb"\W", b"", context.generator.word())
        if isinstance(action, (Send, Datagram)):
            return replace(action, data=b"%s %s\n" % (action.data.strip(), word or context.generator.number()))
        if isinstance(action, Run):
            return replace(action, args=(*action.args, word))
        if not isinstance(action, Http):
            return action
        value = rng.choice(("true", "1", "/docs", rng.choice(self._words or [b"a"]).decode()))
        return rng.choice(
            (
                with_method(action, rng.choice(METHODS)),
                replace(action, headers=tuple(sorted(dict([*action.headers, rng.choice(HEADERS)]).items()))),
                replace(action, path=f"{action.path}{'&' if '?' in action.path else '?'}{word.decode()}={value}"),
                replace(action, path=re.sub(r"=[^&]*$", f"={value}", action.path)),
                replace(action, path=action.path.replace("/", "/docs/", 1)),
            )
        )

    def _requests(self, execution: Execution) -> Iterator[Action]:
        step = execution.case.steps[-1]
        if any(isinstance(action, Http) for action in step.actions):
            yield from requests_for(execution, self._routes)
            return
        kind = Datagram if any(isinstance(action, Datagram) for action in step.actions) else Send
        yield from (kind(line) for word in self._words for line in (word + b"\n", word + b" fig 2\n"))
        yield kind(b"\n")
        command, start = self._dictionary.interface.locate(step.args)
        address = tuple(arg for arg in step.args[start:] if arg != b".")
        for other in self._dictionary.interface.subcommands:
            yield from [] if other is command else [Run((*map(from_name, other.path), *address))]

    @cached_property
    def _routes(self) -> list[str]:
        return routes(self._dictionary)

    @cached_property
    def _words(self) -> list[bytes]:
        """Those of the source that could be commands or values. Words in capitals come first."""
        words = [word for each in self._dictionary.literals.strings for word in re.findall(rb"^[A-Za-z]{2,12}\b", each)]
        return sorted(dict.fromkeys(words), key=lambda word: not word.isupper())[:MAX_WORDS]

    def _ways(self) -> Iterator[tuple[tuple[bytes, ...], dict[bytes, bytes]]]:
        """The arguments and variables by which the program might be told its address."""
        with_value = [each for each in self._dictionary.options if each.value]
        named = {from_name(each.name): " ".join([each.name, *each.aliases, each.value or ""]) for each in with_value}
        ports = [name for name, words in named.items() if re.search(r"(?i)\bport", words)][:MAX_OPTIONS]
        hosts = [name for name, words in named.items() if _IS_ADDRESS.search(words)][:MAX_OPTIONS]
        yield from (((host, HOST, port, PORT), {}) for port in ports[:2] for host in hosts)
        yield from (((option, ADDRESS), {}) for option in hosts)
        yield from (((option, PORT), {}) for option in ports)
        yield from ((words, {}) for words in ((ADDRESS,), (HOST, PORT), (PORT,)))
        values = {b"PORT": PORT, b"HOST": HOST, b"ADDR": ADDRESS, b"ADDRESS": ADDRESS, b"LISTEN": ADDRESS}
        names = self._dictionary.variables.items
        env = {name: values[last] for name in names if (last := name.rpartition(b"_")[2]) in values}
        yield from [((), env)] if env else []


def _first_actions(probe: Execution) -> tuple[Action, ...]:
    """What a start sends to a server that answered the probe. It is empty for any other program."""
    outcome = probe.observation[-1]
    if outcome.fault or len(outcome.replies) < len(_PROBE):
        return ()
    over_tcp, over_udp = outcome.replies
    if over_tcp.startswith(b"HTTP/"):
        return Http(), Http(FILE), Http("/docs/")
    return (Send(b"hello\n"),) if over_tcp != NO_CONNECTION else _PROBE[1:] if over_udp else ()
