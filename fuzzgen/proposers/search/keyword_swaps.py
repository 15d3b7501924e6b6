"""Seeds that try each keyword which may lead to uncovered code, in the place of a keyword that stands near it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fuzzgen.coverage.model import Point
from fuzzgen.feedback import CoverageMap
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.literals import identifier_of
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.scheduler import ParentScheduler

ROUNDS = 3  # Each keyword gets one case in a round.
NEIGHBOURS = 12  # keywords, on each side
MAX_CONDITION_LINES = 2
MAX_KEYWORDS = 2  # of one line
_KEYWORD = re.compile(rb"[A-Za-z][\w-]{1,29}")


@dataclass(frozen=True)
class _Keyword:
    word: bytes
    point: int  # the line that it may lead to


def keyword_swaps(
    points: Sequence[Point], dictionary: Dictionary, coverage: CoverageMap, scheduler: ParentScheduler
) -> Iterator[MutableCase]:
    by_file = _keywords_by_file(points, dictionary)
    tried: set[tuple[bytes, bytes]] = set()  # the old word and the new one
    for _ in range(ROUNDS):
        used: set[bytes] = set()
        for keywords in by_file:
            for at, keyword in enumerate(keywords):
                if keyword.word in used or not coverage.wanted[keyword.point]:
                    continue
                for neighbour in _nearest_first(keywords, at):
                    pair = neighbour.word, keyword.word
                    mutable = None if pair in tried else _swapped(scheduler, neighbour, keyword.word)
                    if mutable:
                        tried.add(pair)
                        used.add(keyword.word)
                        yield mutable
                        break


def _nearest_first(keywords: Sequence[_Keyword], at: int) -> list[_Keyword]:
    positions = range(max(at - NEIGHBOURS, 0), min(at + NEIGHBOURS + 1, len(keywords)))
    nearest = (keywords[position] for position in sorted(positions, key=lambda position: abs(position - at)))
    return [keyword for keyword in nearest if keyword.word != keywords[at].word]


def _swapped(scheduler: ParentScheduler, old: _Keyword, new: bytes) -> MutableCase | None:
    """Returns None unless the best case that reaches the old keyword's line holds that word."""
    parent = scheduler.reaching(old.point)
    if parent is None:
        return None
    mutable = MutableCase(parent.case)
    whole_word = re.compile(rb"(?<!\w)%s(?![\w-])" % old.word)
    for slot in (*range(len(mutable.args)), *mutable.slots()):
        if whole_word.search(mutable[slot]):
            mutable[slot] = whole_word.sub(new, mutable[slot])
            return mutable
    return None


def _keywords_by_file(points: Sequence[Point], dictionary: Dictionary) -> list[list[_Keyword]]:
    """Each file's keywords are in the order of their lines."""
    documented = set(re.findall(rb"\w+", dictionary.interface.documentation.text.encode()))
    lines = sorted((point.file, point.line, number) for number, point in enumerate(points) if point.branch is None)
    by_file = defaultdict[str, list[_Keyword]](list)
    previous = None
    for file, line, number in lines:
        function = points[number].function
        if previous and (previous.file, previous.function) == (file, function):
            words = dictionary.literals.between(file, max(previous.line, line - MAX_CONDITION_LINES), line - 1)
        else:
            words = _names_of(function, dictionary, documented)
        by_file[file] += [_Keyword(word, number) for word in words[:MAX_KEYWORDS] if _KEYWORD.fullmatch(word)]
        previous = points[number]
    return list(by_file.values())


def _names_of(function: str, dictionary: Dictionary, documented: set[bytes]) -> list[bytes]:
    """The words that stand beside a function's name, as in a table, or else the name without its prefix."""
    name = identifier_of(function)
    beside = list(filter(_KEYWORD.fullmatch, dictionary.literals.by_identifier.get(name, ())))
    without_prefix = name.partition("_")[2].encode()
    return beside or [without_prefix] * (without_prefix in documented)
