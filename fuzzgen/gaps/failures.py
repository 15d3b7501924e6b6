"""Recognizes code that handles a failure which a case cannot cause, such as that of an allocation, a write or a lock.

Opening and reading are not among these, as a case can make them fail.

The queries for Go and Rust have these captures:
- @call: the name of a function whose error is tested.
- @statement: the statement that tests it.
- @handler: the code that runs if there is an error.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from tree_sitter import Node

from fuzzgen.gaps.c_functions import Function, callee_name, operands, operator, unwrap
from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import read_query
from fuzzgen.syntax import matches, text_of


class Failure(Enum):
    """What a C function returns when it fails."""

    NULL = auto()
    NONZERO = auto()
    NEGATIVE = auto()
    SHORT_COUNT = auto()


_C_CALLS = {
    Failure.NULL: re.compile(r"(?i)\w*(malloc|calloc|(?<!p)realloc)\w*|\w*strn?dup|aligned_alloc|tmpfile"),
    Failure.NONZERO: re.compile(
        r"fflush|f?close|closedir|fsync|pipe2?|clock_gettime|gettimeofday|sigaction|atexit|posix_memalign"
        r"|pthread_(create|join|detach|\w+_(init|destroy|lock|unlock|rdlock|wrlock|wait|signal|broadcast))"
    ),
    Failure.NEGATIVE: re.compile(r"v?f?printf|v?asprintf|f?puts|f?putc|putchar|fork|dup2?|fileno"),
    Failure.SHORT_COUNT: re.compile(r"fwrite|p?writev?"),
}
_OTHER_CALLS = {
    "go": re.compile(r"Write(String|Byte|Rune)?|Flush|Sync|Close|(Fp|P)rint(f|ln)?|Getwd"),
    "rust": re.compile(r"write(_all|_fmt|ln)?|flush|sync_all|lock"),
}
_NULLS = frozenset({"NULL", "nullptr", "0"})
_ERROR_VALUES = frozenset({"-1", "EOF"})
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}


def error_handlers(tree: Node, language: str) -> Iterator[tuple[Node, Node]]:
    """Yields each statement of Go or Rust that tests for such a failure, with the part of it that handles one."""
    for match in matches(tree, language, read_query(f"{language}-failures")):
        if _OTHER_CALLS[language].fullmatch(text_of(match["call"])):
            yield match["statement"], match["handler"]


class Failures:
    """Evaluates conditions of C and C++, on the assumption that no such call fails."""

    def __init__(self, graph: CallGraph, functions: Sequence[Function]) -> None:
        self._allocators = {  # the program's own macros and functions that return NULL only if an allocation fails
            definition.name
            for definition in graph.edges
            if definition.kind == "macro_or_table" and len(definition.lines) == 1
            if any(map(_C_CALLS[Failure.NULL].fullmatch, definition.mentions))
        }
        while more := {each.definition.name for each in functions if self._allocates(each)} - self._allocators:
            self._allocators |= more

    def truth(self, condition: Node, function: Function) -> bool | None:
        """Returns None if the condition depends on anything else."""
        node = unwrap(condition)
        symbol = operator(node)
        if symbol == "!":
            inner = self.truth(operands(node)[0], function)
            return None if inner is None else not inner
        if symbol in ("&&", "||"):
            truths = {self.truth(part, function) for part in _chained_operands(node)}
            deciding = symbol == "||"
            if deciding in truths:
                return deciding
            return None if None in truths else not deciding
        if symbol in _MIRRORED:
            left, right = operands(node)
            if failure := self._failure(left, function):
                return _compare(failure, symbol, text_of(unwrap(right)))
            return _compare(self._failure(right, function), _MIRRORED[symbol], text_of(unwrap(left)))
        return _compare(self._failure(node, function), "!=", "0")

    def _failure(self, node: Node, function: Function) -> Failure | None:
        """Returns how the expression shows a failure, if it is such a call or a variable with its result."""
        node = unwrap(node)
        if node.type == "assignment_expression":
            node = unwrap(operands(node)[-1])
        name = callee_name(_last_assigned(node, function) or node).removeprefix("std::")
        if name in self._allocators:
            return Failure.NULL
        return next((failure for failure, names in _C_CALLS.items() if names.fullmatch(name)), None)

    def _allocates(self, function: Function) -> bool:
        """Returns whether the function returns the result of an allocation, except when it handles a failure."""
        results = [self._failure(node, function) for node in function.returned]
        if Failure.NULL not in results:
            return False
        handlers = [
            statement.child_by_field_name("consequence")
            for statement in function.ifs
            if self.truth(statement.child_by_field_name("condition") or statement, function) is False
        ]
        return all(
            result is Failure.NULL or any(handler and _contains(handler, node) for handler in handlers)
            for node, result in zip(function.returned, results, strict=True)
        )


def _compare(failure: Failure | None, symbol: str, other: str) -> bool | None:
    """Returns what `result symbol other` is for the result of a call that succeeded."""
    is_equality = symbol in ("==", "!=")
    if failure is None:
        return None
    if failure is Failure.NULL:
        return symbol == "!=" if is_equality and other in _NULLS else None
    if is_equality and other in _ERROR_VALUES:
        return symbol == "!="
    if other == "0" and symbol in ("<", ">="):
        return symbol == ">="
    if failure is Failure.NONZERO and other == "0":
        return symbol in ("==", "<=")
    if failure is Failure.SHORT_COUNT:  # all was written, and that is taken to be more than nothing
        return symbol in (("!=", ">") if other == "0" else ("==", ">=", "<="))
    return None


def _chained_operands(node: Node) -> Iterator[Node]:
    """Yields the operands of `a || b || c` without recursion, as generated code may chain thousands."""
    symbol = operator(node)
    while operator(node) == symbol:
        node, right = operands(node)
        yield right
    yield node


def _last_assigned(variable: Node, function: Function) -> Node | None:
    """Returns the expression that was last assigned to the variable, if every path to this use passes through it."""
    earlier = [value for value in function.assigned.get(text_of(variable), ()) if value.end_byte <= variable.start_byte]
    if not earlier:
        return None
    value = max(earlier, key=lambda node: node.end_byte)
    statement = value
    while statement.parent and not statement.type.endswith(("_statement", "declaration")):
        statement = statement.parent
    scope = statement.parent
    is_unconditional = scope and scope.type in ("compound_statement", "case_statement") and _contains(scope, variable)
    return unwrap(value) if is_unconditional else None


def _contains(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte
