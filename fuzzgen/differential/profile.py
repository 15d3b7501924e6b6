"""What a case exercises, as the gold binary and the inputs show it. Profiles choose cases, and explain differences."""

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fuzzgen.case import case_size
from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Claim, is_clean_success
from fuzzgen.harness import Case, describe_action, to_name
from fuzzgen.interface import Interface
from fuzzgen.interface.help_text import reports_unknown_option

HASHED_SLOTS = 1 << 20  # for the features that are not lines or branches
MAX_TERMS = 8
MAX_DATA = 20_000  # bytes of a case's input that are classified
RICH_OUTPUT = 300  # bytes. A case that prints less shows less of what could be wrong.
HALVING_SIZE = 12_000  # bytes of input at which a case is worth half as much

Slots = NDArray[np.intp]
_OPTION = re.compile(r"--[A-Za-z][\w-]*|-[A-Za-z0-9]")
_BYTE_CLASSES = {
    "lower case": range(ord("a"), ord("z") + 1),
    "upper case": range(ord("A"), ord("Z") + 1),
    "digit": range(ord("0"), ord("9") + 1),
    "continuation": range(0x80, 0xC0),
    "two bytes": range(0xC0, 0xE0),
    "three bytes": range(0xE0, 0xF0),
    "four bytes": range(0xF0, 0x100),
}
_CLASS_OF_BYTE = {byte: name for name, members in _BYTE_CLASSES.items() for byte in members}


@dataclass(frozen=True)
class Profile:
    terms: frozenset[str]  # its subcommand, its variables, and one spelling of each of its options
    causes: Slots  # the features that could explain a difference: lines, branches, terms and classes of data
    families: tuple[tuple[Slots, float], ...]  # all features, each family with the weight of its novelty
    quality: float  # from 0 to 1: how much it looks like real use


class Profiler:
    def __init__(self, points: int) -> None:
        self.slots = points + HASHED_SLOTS
        self._points = points

    def profile(self, execution: Execution, interface: Interface, claims: Iterable[Claim] = ()) -> Profile:
        assert execution.coverage
        case = execution.case
        terms = sorted(set(_terms(case, interface)))[:MAX_TERMS]
        data = b"\n".join([*(entry.data for entry in case.files.values()), *_operands(case), case.steps[-1].stdin])
        classes = list(_data_classes(data[:MAX_DATA]))
        output = list(_data_classes(execution.observation[-1].shown[:MAX_DATA]))
        words = [arg for step in case.steps for arg in step.args if len(arg) < 20]
        code = np.concatenate([execution.coverage.points, self._hashed(terms)])
        families = (
            (code, 3.0),
            (self._points + execution.coverage.hit_counts.astype(np.intp) * 7919 % HASHED_SLOTS, 0.7),
            (self._hashed(claim.behaviour for claim in claims), 1.5),
            (self._hashed(itertools.product(["", *terms], classes)), 0.3),
            (self._hashed(itertools.product(["output"], ["", *terms], output)), 0.3),
            (self._hashed(itertools.combinations(terms, 2)), 1.0),
            (self._hashed(itertools.pairwise(words)), 0.4),
            (self._hashed([execution.observation[-1].shown[:MAX_DATA]]), 0.1),
        )
        return Profile(frozenset(terms), np.union1d(code, self._hashed(classes)), families, _quality(execution))

    def _hashed(self, features: Iterable[object]) -> Slots:
        hashes = np.fromiter((zlib.crc32(repr(feature).encode()) for feature in features), np.intp)
        return self._points + hashes % HASHED_SLOTS


def _terms(case: Case, interface: Interface) -> Iterator[str]:
    for step in case.steps:
        command, _ = interface.locate(step.args)
        yield from filter(None, [command.name])
        for arg in map(to_name, step.args):
            name = arg.partition("=")[0]
            if found := _OPTION.match(arg):
                spelling = name if name in command.options else found[0]
                option = command.options.get(spelling)
                yield min([spelling, *(option.aliases if option else ())])
        yield from map(to_name, step.env)
        yield from map(describe_action, step.actions)
        yield from (f"a terminal as {stream}" for stream in step.tty)


def _operands(case: Case) -> list[bytes]:
    return [arg for step in case.steps for arg in step.args if not arg.startswith(b"-") and arg not in case.files]


def _data_classes(data: bytes) -> Iterator[object]:
    yield from {_CLASS_OF_BYTE.get(byte, byte) for byte in set(data)}
    lines = data.split(b"\n")
    yield from (("lines", bits) for bits in range(len(lines).bit_length()))
    yield from (("longest line", bits) for bits in range(3, max(map(len, lines)).bit_length()))
    properties = {
        "no final newline": lines[-1],
        "empty line": b"\n\n" in data,
        "invalid UTF-8": data.decode(errors="ignore").encode() != data,
    }
    yield from (name for name, holds in properties.items() if holds)


def _quality(execution: Execution) -> float:
    last = execution.observation[-1]
    if reports_unknown_option(last.stderr):
        quality = 0.02
    elif is_clean_success(execution.observation):
        quality = 1.0 if last.effects else min(0.4 + len(last.shown) / RICH_OUTPUT, 1.0)
    else:
        quality = 0.3
    return quality / (1 + case_size(execution.case) / HALVING_SIZE)
