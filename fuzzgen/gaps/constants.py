"""Evaluates the C conditions that are the same in every run, as when the program uses only one mode of a library.

A parameter has the values that the live calls pass, if all of those are known and the function never changes it.
A local variable that never changes has the values of its initializers.
"""

import operator as python_operator
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from tree_sitter import Node

from fuzzgen.gaps.c_functions import Function, arguments, callee_name, operands, operator, unwrap
from fuzzgen.gaps.graph import CallGraph
from fuzzgen.syntax import matches, text_of

Values = frozenset[int] | None  # all that an expression can evaluate to, or None if they are not known

MAX_DEPTH = 60  # of nested expressions and calls
_LITERALS = {"NULL": 0, "nullptr": 0, "false": 0, "true": 1}
_COMPARISONS = {"==": python_operator.eq, "!=": python_operator.ne}  # an ordering would depend on signedness
_EITHER = frozenset({0, 1})


class Constants:
    def __init__(self, graph: CallGraph, functions: Sequence[Function], trees: Iterable[Node]) -> None:
        self._graph = graph
        self._named = _enumerators(trees) | {name: frozenset({value}) for name, value in _LITERALS.items()}
        self._calls: dict[str, list[tuple[Function, Node]]] = defaultdict(list)
        for function in functions:
            for call in function.calls:
                self._calls[callee_name(call)].append((function, call))
        self._mentions: dict[str, int] = defaultdict(int)
        for definition in set(graph.edges) - graph.dead:
            for word in definition.mentions.keys() & graph.by_name.keys():
                self._mentions[word] += len(definition.mentions[word])
        self._variables: dict[tuple[Function, str], Values] = {}

    def truth(self, condition: Node, function: Function) -> bool | None:
        """Returns None if the condition may be either true or false."""
        results = self._truths(condition, function, 0)
        return None if len(results) != 1 else 1 in results

    def _truths(self, node: Node, function: Function, depth: int) -> frozenset[int]:
        values = self._values(node, function, depth)
        return frozenset(int(value != 0) for value in values) if values else _EITHER

    def _values(self, node: Node, function: Function, depth: int) -> Values:
        node = unwrap(node)
        parts = operands(node)
        symbol = operator(node)
        if depth > MAX_DEPTH:
            return None
        if symbol == "!":
            return frozenset(1 - truth for truth in self._truths(parts[0], function, depth + 1))
        if symbol in ("&&", "||"):
            left, right = (self._truths(part, function, depth + 1) for part in parts)
            return frozenset((a and b) if symbol == "&&" else (a or b) for a in left for b in right)
        if symbol in _COMPARISONS:
            lefts, rights = (self._values(part, function, depth + 1) for part in parts)
            if not lefts or not rights:
                return _EITHER
            return frozenset(int(_COMPARISONS[symbol](a, b)) for a in lefts for b in rights)
        if node.type == "conditional_expression":
            outcomes = self._truths(parts[0], function, depth + 1)
            return _union(self._values(parts[-2 if truth else -1], function, depth + 1) for truth in outcomes)
        if node.type == "sizeof_expression":
            return frozenset({struct.calcsize("P")}) if text_of(node).replace(" ", "").endswith("*)") else None
        if node.type == "number_literal":
            return _number(node)
        return None if parts else self._variable(text_of(node), function, depth)

    def _variable(self, name: str, function: Function, depth: int) -> Values:
        if name in function.changed or (name in function.assigned and name in function.parameters):
            return None
        if name in function.assigned:
            if (function, name) not in self._variables:
                self._variables[function, name] = None  # what an initializer that mentions the variable finds
                initial = (self._values(value, function, depth + 1) for value in function.assigned[name])
                self._variables[function, name] = _union(initial)
            return self._variables[function, name]
        if name not in function.parameters:
            return self._named.get(name)
        if (function, name) not in self._variables:
            self._variables[function, name] = None  # what a recursive call finds
            self._variables[function, name] = self._passed_values(function, function.parameters.index(name), depth)
        return self._variables[function, name]

    def _passed_values(self, function: Function, position: int, depth: int) -> Values:
        name = function.definition.name
        calls = self._calls[name]
        is_only_called_directly = len(calls) == self._mentions[name] and function.definition not in self._graph.roots
        if not is_only_called_directly or any(len(arguments(call)) != len(function.parameters) for _, call in calls):
            return None
        return _union(self._values(arguments(call)[position], caller, depth + 1) for caller, call in calls)


def _union(each: Iterable[Values]) -> Values:
    union = frozenset[int]()
    for values in each:
        if values is None:
            return None
        union |= values
    return union


def _number(node: Node) -> Values:
    with suppress(ValueError):
        return frozenset({int(text_of(node).rstrip("uUlL"), 0)})
    return None


def _enumerators(trees: Iterable[Node]) -> dict[str, Values]:
    """Returns the values of each enumerator. It has several if files define it differently."""
    found: dict[str, Values] = {}
    for tree in trees:
        for match in matches(tree, "c", "(enumerator_list) @list"):
            for name, values in _numbered(match["list"]):
                found[name] = _union([found.get(name, frozenset()), values])
    return found


def _numbered(enumerators: Node) -> Iterator[tuple[str, Values]]:
    values: Values = frozenset({0})
    for enumerator in operands(enumerators):
        if enumerator.type != "enumerator":  # such as a directive, which hides how many there are
            values = None
            continue
        if given := enumerator.child_by_field_name("value"):
            values = _number(given)
        yield text_of(enumerator.child_by_field_name("name")), values
        values = frozenset(value + 1 for value in values) if values else None
