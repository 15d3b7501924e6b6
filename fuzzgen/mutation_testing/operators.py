"""The mutation operators: small mistakes that a rewrite might make. The four grammars share most node names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node


class Edit(NamedTuple):
    operator: str
    node: Node  # the node to replace
    text: bytes


SWAPS = {
    "comparison": {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"},
    "boundary": {"<": "<=", "<=": "<", ">": ">=", ">=": ">"},
    "condition": {"&&": "||", "||": "&&"},
    "arithmetic": {
        "+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&", "^": "&",
        "+=": "-=", "-=": "+=", "*=": "/=", "/=": "*=", "|=": "&=", "&=": "|=", "++": "--", "--": "++",
    },
}  # fmt: skip
OPERATOR_NODES = frozenset({
    "binary_expression", "assignment_expression", "update_expression", "compound_assignment_expr",
    "assignment_statement", "inc_statement", "dec_statement",
})  # fmt: skip
NUMBERS = frozenset({"number_literal", "integer_literal", "int_literal"})
STRINGS = frozenset({"string_literal", "interpreted_string_literal"})
OPPOSITES = {"true": b"false", "false": b"true"}
STATEMENTS = frozenset({"expression_statement", "assignment_statement", "break_statement", "continue_statement"})
_INTEGER = re.compile(rb"(0[xX][0-9a-fA-F]+|[1-9][0-9]*|0)([uUlL]*|_?[iu](?:\d+|size))")


def edits_of(node: Node, language: str) -> Iterator[Edit]:
    """Yields the edits that apply to a node. No edit changes the number of lines."""
    text = node.text or b""
    if node.type in OPERATOR_NODES:
        for token in node.children:
            yield from (
                Edit(name, token, swaps[token.type].encode()) for name, swaps in SWAPS.items() if token.type in swaps
            )
    elif node.type in ("if_statement", "if_expression"):
        if condition := _condition(node):
            yield Edit("condition", condition, b"!(%s)" % condition.text)
    elif node.type in NUMBERS:
        if integer := _INTEGER.fullmatch(text):
            yield Edit("constant", node, b"%d%s" % (int(integer[1], 0) + 1, integer[2]))
    elif node.type in OPPOSITES:
        yield Edit("constant", node, OPPOSITES[node.type])
    elif node.type in STRINGS:
        yield Edit("message", node, text.replace(b'"', b'"X', 1))
    if node.type in STATEMENTS and text != b";" and (language == "go" or text.endswith(b";")):
        empty_statement = b"" if language == "go" else b";"
        yield Edit("deletion", node, empty_statement + b"\n" * text.count(b"\n"))


def _condition(statement: Node) -> Node | None:
    condition = statement.child_by_field_name("condition")
    if condition and condition.type in ("parenthesized_expression", "condition_clause") and condition.named_children:
        condition = condition.named_children[-1]
    return None if not condition or condition.type in ("let_condition", "let_chain", "declaration") else condition
