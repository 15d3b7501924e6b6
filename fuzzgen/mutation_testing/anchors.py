"""Finds the anchor of a mutant: the smallest statement or expression around it that can be chosen at run time."""

from dataclasses import dataclass
from enum import Enum, auto

from tree_sitter import Node

from fuzzgen.mutation_testing.mutants import FUNCTION_NODES, Mutant

MAX_ANCHOR_BYTES = 4_000  # as each mutant has a copy of its anchor


class Form(Enum):
    STATEMENT = auto()
    CONDITION = auto()
    VALUE = auto()


@dataclass(frozen=True)
class Anchor:
    start: int
    end: int
    form: Form


_C_STATEMENTS = frozenset({
    "expression_statement", "return_statement", "break_statement", "continue_statement", "switch_statement",
    "compound_statement",
})  # fmt: skip
_C_TESTS = frozenset({"if_statement", "while_statement", "do_statement"})
_GO_STATEMENTS = frozenset({
    "expression_statement", "assignment_statement", "inc_statement", "dec_statement", "return_statement",
    "break_statement", "continue_statement", "go_statement", "defer_statement", "send_statement", "if_statement",
    "for_statement", "expression_switch_statement", "type_switch_statement",
})  # fmt: skip
_GO_LISTS = frozenset({"block", "statement_list", "expression_case", "default_case", "type_case", "communication_case"})
_RUST_VALUES = frozenset({"let_declaration", "match_arm"})  # whose field "value" is an expression
_RUST_TESTS = frozenset({"if_expression", "while_expression"})
_LABELS = frozenset({"labeled_statement"})  # a copy would define the label twice


def find_anchor(root: Node, mutant: Mutant, language: str) -> Anchor | None:
    """Returns None if the mutant needs a build of its own."""
    form_of = {"go": _go_form, "rust": _rust_form}.get(language, _c_form)
    node = root.descendant_for_byte_range(mutant.start, mutant.end)
    while node and node.parent and node.type not in FUNCTION_NODES:
        if node.end_byte - node.start_byte > MAX_ANCHOR_BYTES:
            return None
        if form := form_of(node, node.parent):
            is_whole = not node.has_error and not _has_label(node)
            return Anchor(node.start_byte, node.end_byte, form) if is_whole else None
        node = node.parent
    return None


def _c_form(node: Node, parent: Node) -> Form | None:
    if node.type in _C_STATEMENTS:
        is_special = parent.type in ("switch_statement", "parenthesized_expression")  # a body, or a statement's value
        return None if is_special else Form.STATEMENT
    if node.type in ("declaration", "comment") or not node.is_named:
        return None
    if parent.type == "for_statement" and node != parent.child_by_field_name("body"):
        return Form.CONDITION if node == parent.child_by_field_name("condition") else Form.VALUE
    owner = parent.parent
    if parent.type in ("parenthesized_expression", "condition_clause") and owner and owner.type in _C_TESTS:
        return Form.CONDITION
    if parent.type == "init_declarator" and node == parent.child_by_field_name("value") and owner:
        declarator = parent.child_by_field_name("declarator")
        is_array = declarator is not None and b"[" in (declarator.text or b"")
        is_static = any(child.type == "storage_class_specifier" for child in owner.children)
        return None if is_array or is_static or node.type in ("initializer_list", "argument_list") else Form.VALUE
    return None


def _go_form(node: Node, parent: Node) -> Form | None:
    if node.type in _GO_STATEMENTS and parent.type in _GO_LISTS and node != parent.child_by_field_name("communication"):
        return Form.STATEMENT
    if parent.type in ("if_statement", "for_clause") and node == parent.child_by_field_name("condition"):
        return Form.CONDITION
    # A function's results and parameters belong to its outermost block, where `:=` may assign to them.
    results = parent.child_by_field_name("result")
    has_named_results = results is not None and any(each.child_by_field_name("name") for each in results.named_children)
    return Form.STATEMENT if node.type == "block" and not has_named_results else None


def _rust_form(node: Node, parent: Node) -> Form | None:
    if node.type == "expression_statement":
        return Form.STATEMENT if (node.text or b"").endswith(b";") else None
    if node.type == "block":
        return Form.STATEMENT
    if parent.type in _RUST_TESTS and node == parent.child_by_field_name("condition"):
        return None if node.type in ("let_condition", "let_chain") else Form.CONDITION
    is_value = parent.type in _RUST_VALUES and node == parent.child_by_field_name("value")
    is_last = parent.type == "block" and node.type.endswith(("_expression", "_literal", "macro_invocation"))
    return Form.VALUE if is_value or is_last else None


def _has_label(node: Node) -> bool:
    return b":" in (node.text or b"") and (node.type in _LABELS or any(map(_has_label, node.named_children)))
