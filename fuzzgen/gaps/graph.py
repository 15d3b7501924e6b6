"""The call graph, which records which definitions mention which, and finds the functions that can never be called."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain

import networkx as nx
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from fuzzgen.coverage.model import is_counted
from fuzzgen.gaps.outline import Definition, Outline, defines_a_function, outline
from fuzzgen.gaps.preprocess import pasted_words, preprocess, specifier_macros
from fuzzgen.gaps.sources import included_sources, read_sources
from fuzzgen.target import TargetInfo

ENTRY_POINTS = frozenset({"main", "init"})
# Attributes that make a function run without being referenced, and Rust macros that concatenate identifiers.
IMPLICIT_USE_ATTRIBUTES = frozenset({"constructor", "destructor", "section", "used"})
CONCAT_MACROS = frozenset({"paste", "pastey", "concat_idents"})
MAX_CANDIDATES = 4  # a name with more definitions, such as `new`, does not identify one


class CallGraph:
    """A graph of definitions.

    An edge's `lines` are where the caller mentions the callee. Every counted point belongs to one definition.
    """

    def __init__(self, target: TargetInfo) -> None:
        self.sources = read_sources(target)
        self.code = _program_code(target, self.sources)  # the text that is parsed, with every byte in its place
        self.outlines = {name: outline(name, code, target.task.language) for name, code in self.code.items()}
        self.points: dict[Definition, list[int]] = _assign_points(target, self.outlines)
        listed = chain.from_iterable([each.top_level, *each.definitions] for each in self.outlines.values())
        self.edges: nx.DiGraph[Definition] = nx.DiGraph()
        self.edges.add_nodes_from([*listed, *self.points])
        self.by_name: dict[str, list[Definition]] = defaultdict(list)
        for definition in self.edges:
            self.by_name[definition.name].append(definition)
        for caller in self.edges:
            for word, lines in caller.mentions.items():
                candidates = self._resolve(word, caller)
                if len(candidates) <= MAX_CANDIDATES:
                    self.edges.add_edges_from(
                        ((caller, callee) for callee in candidates if callee != caller), lines=lines
                    )
        self.mains = [definition for definition in self.by_name["main"] if definition in self.points]
        self.roots = self._find_roots(target)  # the definitions that may run without being mentioned
        self.dead = set(self.edges) - self.live(self.roots)

    def _resolve(self, word: str, caller: Definition) -> list[Definition]:
        """Returns the definitions that a name may refer to. Private ones in the caller's file hide the others."""
        candidates = self.by_name.get(word, [])
        return [each for each in candidates if each.private and each.file == caller.file] or candidates

    def live(self, roots: Iterable[Definition], ignored_lines: Container[tuple[str, int]] = ()) -> set[Definition]:
        """Returns the roots, and the definitions that they mention, directly or not, outside the ignored lines.

        Anything doubtful counts as live, so this matches names and does not use the edges, which omit ambiguous names.
        """
        worklist = list(roots)
        live = set(worklist)
        while worklist:
            caller = worklist.pop()
            for word in caller.mentions.keys() & self.by_name.keys():
                if any((caller.file, line) not in ignored_lines for line in caller.mentions[word]):
                    worklist += (each for each in self.by_name[word] if each not in live)
                    live.update(self.by_name[word])
        return live

    def _find_roots(self, target: TargetInfo) -> set[Definition]:
        words = {word for definition in self.edges for word in definition.mentions}
        if target.task.language == "rust" and words & CONCAT_MACROS:
            return set(self.edges)
        exported = set(_exported_symbols(target))
        pasted = _TokenPasting(map(self.sources.__getitem__, self.outlines))
        points = target.build.points

        def is_root(definition: Definition) -> bool:
            compiled_as = {points[number].function for number in self.points.get(definition, ())}
            # The points of an inlined function have the names of its callers, which the parser has found.
            misparsed = target.task.language == "c" and len(compiled_as) > 1 and not compiled_as <= self.by_name.keys()
            return (
                definition.kind in ("method", "file")
                or misparsed
                or not exported.isdisjoint({definition.name, *compiled_as})
                or definition.name in ENTRY_POINTS
                or pasted.can_form(definition.name)
                or (
                    definition.kind == "function"
                    and not IMPLICIT_USE_ATTRIBUTES.isdisjoint(self._signature_words(definition))
                )
                or (definition.kind == "function" and not definition.name.isidentifier())
            )

        return set(filter(is_root, self.edges))

    def _signature_words(self, definition: Definition) -> Iterator[str]:
        """Yields the words in a function's first lines, and in the macros used there."""
        for word, lines in definition.mentions.items():
            if lines[0] <= definition.lines.start + 1:
                yield word
                macros = (each for each in self.by_name.get(word, ()) if each.kind == "macro_or_table")
                yield from (inner for macro in macros for inner in macro.mentions)


class _TokenPasting:
    """Recognizes the names that the C preprocessor could form with ##."""

    def __init__(self, sources: Iterable[bytes]) -> None:
        self._operands, self._pieces = pasted_words(sources)

    def can_form(self, name: str) -> bool:
        """Returns whether the name is two pieces joined, or two pieces around an operand of ##."""

        def is_word(piece: str) -> bool:
            return piece in self._pieces or piece.isdigit()

        if not self._operands:
            return False
        halves = ((name[:cut], name[cut:]) for cut in range(1, len(name)))
        thirds = (name.split(operand, 1) for operand in self._operands if operand in name[1:-1])
        return any(all(map(is_word, parts)) for parts in chain(halves, thirds))


def _program_code(target: TargetInfo, sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """Returns the files that may be part of the program, ready to be parsed.

    A linked C file that defines a function is measured unless the task excludes it, so other such files are not linked
    and are skipped.
    """
    task = target.task
    if task.language not in ("c", "cpp"):
        return dict(sources)
    measured = defaultdict(set)
    for point in target.build.points:
        measured[point.file].add(point.line)
    unmeasured = {name for name in sources.keys() - measured.keys() if task.coverage.counts(name)}
    names = sources.keys() - {name for name in unmeasured if defines_a_function(sources[name], task.language)}
    names |= set(included_sources(sources, names))
    specifiers = specifier_macros(sources[name] for name in names)
    return {name: preprocess(sources[name], sorted(measured[name]), specifiers) for name in sorted(names)}


def _assign_points(target: TargetInfo, outlines: Mapping[str, Outline]) -> dict[Definition, list[int]]:
    """Assigns each point to a definition, except those that are left out of the figures.

    A function that the parser missed gets a new definition, which is assumed to be called implicitly.
    """
    owned = defaultdict(list)
    unassigned = defaultdict(list)
    points = target.build.points
    for number, point in enumerate(points):
        if not is_counted(point.file):
            continue
        definition = outlines[point.file].at(point.line) if point.file in outlines else None
        if definition:
            owned[definition].append(number)
        else:
            unassigned[point.file, point.function].append(number)
    for (file, function), numbers in unassigned.items():
        lines = range(points[numbers[0]].line, points[numbers[-1]].line + 1)
        file_mentions = outlines[file].top_level.mentions if file in outlines else {}
        in_range = {word: [n for n in all_lines if n in lines] for word, all_lines in file_mentions.items()}
        mentions = {word: own for word, own in in_range.items() if own}
        owned[Definition(file, function, "method", lines, mentions=mentions)] = numbers
    return dict(owned)


def _exported_symbols(target: TargetInfo) -> Iterator[str]:
    """Yields the dynamic symbols that the binary defines, which a shared library or dlsym may call."""
    with target.build.gold.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        if isinstance(table, SymbolTableSection):
            yield from (symbol.name for symbol in table.iter_symbols() if symbol["st_shndx"] != "SHN_UNDEF")
