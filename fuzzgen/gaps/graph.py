"""The call graph: which definition mentions which, and so which functions nothing can ever call."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import networkx as nx
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from fuzzgen.gaps.outline import Definition, Outline, defines_a_function, outline
from fuzzgen.gaps.sources import included, read_sources
from fuzzgen.target import TargetInfo

ENTRIES = frozenset({"main", "init"})
# Attributes by which a function runs unnamed, and the Rust macros that glue names together.
UNNAMED_USE = frozenset({"constructor", "destructor", "section", "used"})
GLUES = frozenset({"paste", "pastey", "concat_idents"})
MOST_NAMESAKES = 4  # a mention of `new` says nothing of which one is meant


class CallGraph:
    """An edge's `lines` are where its start mentions its end. Every point of the meter belongs to one definition."""

    def __init__(self, target: TargetInfo) -> None:
        self.sources = read_sources(target)
        self.outlines = _outline_program(target, self.sources)
        self.points: dict[Definition, list[int]] = _own_points(target, self.outlines)
        listed = chain.from_iterable([each.rest, *each.definitions] for each in self.outlines.values())
        self.edges: nx.DiGraph[Definition] = nx.DiGraph()
        self.edges.add_nodes_from([*listed, *self.points])
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        for definition in self.edges:
            self._by_name[definition.name].append(definition)
        for caller in self.edges:
            for word, lines in caller.mentions.items():
                if len(meant := self._meant(word, caller)) <= MOST_NAMESAKES:
                    self.edges.add_edges_from(((caller, callee) for callee in meant if callee != caller), lines=lines)
        self.mains = [definition for definition in self._by_name["main"] if definition in self.points]
        self.dead = self._find_dead(target)

    def _meant(self, word: str, speaker: Definition) -> list[Definition]:
        namesakes = self._by_name.get(word, [])
        return [each for each in namesakes if each.private and each.file == speaker.file] or namesakes

    def _find_dead(self, target: TargetInfo) -> set[Definition]:
        """What no live code names. Any doubt counts as life, so this goes by words and not by the edges."""
        words = {word for definition in self.edges for word in definition.mentions}
        if target.task.language == "rust" and words & GLUES:
            return set()
        exported, pasted = set(_exported(target)), _Pasting(map(self.sources.__getitem__, self.outlines), words)
        points = target.build.points

        def runs_unnamed(definition: Definition) -> bool:
            compiled_as = {points[number].function for number in self.points.get(definition, ())}
            misread = target.task.language == "c" and len(compiled_as) > 1
            return (
                definition.kind in ("method", "file")
                or misread
                or not exported.isdisjoint({definition.name, *compiled_as})
                or definition.name in ENTRIES
                or pasted.can_make(definition.name)
                or (definition.kind == "function" and not UNNAMED_USE.isdisjoint(self._heading(definition)))
                or (definition.kind == "function" and not definition.name.isidentifier())
            )

        unread = list(filter(runs_unnamed, self.edges))
        alive = set(unread)
        while unread:
            named = {each for word in unread.pop().mentions for each in self._by_name.get(word, ())}
            unread += named - alive
            alive |= named
        return set(self.edges) - alive

    def _heading(self, definition: Definition) -> Iterator[str]:
        """The words of a function's first lines, and of the macros among them."""
        for word, lines in definition.mentions.items():
            if lines[0] <= definition.lines.start + 1:
                yield word
                macros = (each for each in self._by_name.get(word, ()) if each.kind == "holder")
                yield from (inner for macro in macros for inner in macro.mentions)


class _Pasting:
    """The names that a C preprocessor could make with ##."""

    def __init__(self, sources: Iterable[bytes], words: set[str]) -> None:
        pasting = (text.decode(errors="replace") for text in sources if b"##" in text)
        pairs = [pair for text in pasting for pair in re.findall(r"(\w+)\s*##\s*(?=(\w+))", text)]
        self._pieces = words | {piece for pair in pairs for piece in pair} if pairs else set()
        self._joints = {piece for pair in pairs for piece in pair}

    def can_make(self, name: str) -> bool:
        """Whether it is two words of the source, or a piece that stands beside ## is in it and the rest are words."""

        def is_word(piece: str) -> bool:
            return piece in self._pieces or piece.isdigit()

        if not self._joints:
            return False
        halves = ((name[:cut], name[cut:]) for cut in range(1, len(name)))
        thirds = (name.split(joint, 1) for joint in self._joints if joint in name[1:-1])
        return any(all(map(is_word, parts)) for parts in chain(halves, thirds))


def _outline_program(target: TargetInfo, sources: Mapping[str, bytes]) -> dict[str, Outline]:
    """A C file with a function in it is measured if it is linked, unless the task excludes it. So the others can go."""
    task, measured = target.task, {point.file for point in target.build.points}
    names = set(sources)
    if task.language in ("c", "cpp"):
        suspects = {name for name in names - measured if task.coverage.counts(name)}
        names -= {name for name in suspects if defines_a_function(sources[name], task.language)}
        names |= set(included(sources, names))
    return {name: outline(name, sources[name], task.language) for name in sorted(names)}


def _own_points(target: TargetInfo, outlines: Mapping[str, Outline]) -> dict[Definition, list[int]]:
    """A function that the grammar missed gets a definition here, as one that may run unnamed."""
    owned, strays = defaultdict(list), defaultdict(list)
    points = target.build.points
    for number, point in enumerate(points):
        if definition := point.file in outlines and outlines[point.file].at(point.line):
            owned[definition].append(number)
        else:
            strays[point.file, point.function].append(number)
    for (file, function), numbers in strays.items():
        lines = range(points[numbers[0]].line, points[numbers[-1]].line + 1)
        spoken = outlines[file].rest.mentions if file in outlines else {}
        mentions = {word: own for word, all_lines in spoken.items() if (own := [n for n in all_lines if n in lines])}
        owned[Definition(file, function, "method", lines, mentions=mentions)] = numbers
    return dict(owned)


def _exported(target: TargetInfo) -> Iterator[str]:
    """What a shared library, or dlsym, may call."""
    with target.build.gold.open("rb") as file:
        if isinstance(table := ELFFile(file).get_section_by_name(".dynsym"), SymbolTableSection):
            yield from (symbol.name for symbol in table.iter_symbols() if symbol["st_shndx"] != "SHN_UNDEF")
