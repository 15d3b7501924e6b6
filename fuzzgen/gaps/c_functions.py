"""The syntax trees of a C or C++ program's live functions, with what the analyses of their conditions look up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from tree_sitter import Node

from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition, innermost_name
from fuzzgen.syntax import matches, text_of

_BRANCH_HINTS = frozenset({"likely", "unlikely", "LIKELY", "UNLIKELY", "__builtin_expect"})
_QUERY = """
(if_statement) @if
(return_statement (_) @returned)
(call_expression function: (identifier)) @call
(init_declarator declarator: (_) @declared value: (_) @value)
(assignment_expression left: (_) @changed operator: "=" right: (_) @value)
(assignment_expression left: (_) @changed)
(update_expression argument: (_) @changed)
(pointer_expression operator: "&" argument: (_) @changed)
"""


@dataclass(eq=False)
class Function:
    definition: Definition
    parameters: list[str]
    ifs: list[Node] = field(default_factory=list)
    returned: list[Node] = field(default_factory=list)
    calls: list[Node] = field(default_factory=list)
    # By the text of a variable or field: the expressions that are assigned to it.
    assigned: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    changed: set[str] = field(default_factory=set)  # assigned after its declaration, or with its address taken


def read_functions(graph: CallGraph, trees: Mapping[str, Node], language: str) -> Iterator[Function]:
    for file, tree in trees.items():
        for definition in graph.outlines[file].definitions:
            node = tree.descendant_for_byte_range(*definition.span)
            if node and node.type == "function_definition" and definition not in graph.dead:
                yield _read_function(definition, node, language)


def unwrap(node: Node) -> Node:
    """Returns the expression inside any parentheses, casts and branch hints."""
    while True:
        if node.type in ("parenthesized_expression", "cast_expression", "condition_clause"):
            inner = operands(node)[-1:]
        elif callee_name(node) in _BRANCH_HINTS:
            inner = arguments(node)[:1]
        else:
            return node
        if not inner:
            return node
        node = inner[0]


def operands(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def operator(node: Node) -> str:
    """Returns "" unless the node is a unary or binary expression that was parsed without errors."""
    is_operation = node.type in ("unary_expression", "binary_expression")
    is_whole = all(child.type != "ERROR" for child in node.children)
    return text_of(node.child_by_field_name("operator")) if is_operation and is_whole else ""


def callee_name(node: Node) -> str:
    return text_of(node.child_by_field_name("function")) if node.type == "call_expression" else ""


def arguments(call: Node) -> list[Node]:
    """An argument with a part that could not be parsed, such as `64 KB`, is given as that part."""
    listed = call.child_by_field_name("arguments")
    children = [child for child in listed.children[1:-1] if child.type != "comment"] if listed else []
    groups = (list(group) for is_comma, group in groupby(children, lambda child: child.type == ",") if not is_comma)
    return [next((child for child in group if child.type == "ERROR"), group[0]) for group in groups]


def _read_function(definition: Definition, node: Node, language: str) -> Function:
    function = Function(definition, _parameter_names(node))
    for match in matches(node, language, _QUERY):
        for capture, nodes in (("if", function.ifs), ("returned", function.returned), ("call", function.calls)):
            if capture in match:
                nodes.append(match[capture])
        if "changed" in match:
            function.changed.add(text_of(match["changed"]))
        if "value" in match:
            variable = match["changed"] if "changed" in match else innermost_name(match["declared"])
            function.assigned[text_of(variable)].append(match["value"])
    return function


def _parameter_names(function: Node) -> list[str]:
    declarator = function.child_by_field_name("declarator")
    while declarator and declarator.type != "function_declarator":
        declarator = declarator.child_by_field_name("declarator")
    listed = declarator.child_by_field_name("parameters") if declarator else None
    if not listed or listed.has_error:
        return []
    return [text_of(innermost_name(parameter)) for parameter in operands(listed)]
