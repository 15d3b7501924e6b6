"""Mutant schemata: one source file that holds many mutants, of which a variable chooses any at run time.

Each anchor becomes a choice among its mutated copies and its original. Every copy has lines of its own, so that a
compiler's error names the mutant at fault.
"""

import zlib
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fuzzgen.mutation_testing.anchors import Anchor, Form, find_anchor
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.syntax import parse

# Its Nth character is 1 if mutant N is active.
SWITCH_VARIABLE = "FUZZGEN_MUTANTS"

# It includes no header, which would come before the file's own feature macros.
_C_PRELUDE = b"""#ifndef FUZZGEN_ON
#ifdef __cplusplus
extern "C" {
#endif
__attribute__((weak)) const char *fuzzgen_mutants = 0;
extern char *fuzzgen_getenv(const char *) __asm__("getenv");
__attribute__((constructor(101))) static void fuzzgen_start(void) { fuzzgen_mutants = fuzzgen_getenv("%s"); }
#ifdef __cplusplus
}
#endif
#define FUZZGEN_ON(n) (fuzzgen_mutants && fuzzgen_mutants[n] == '1')
#endif
"""
_GO_FUNCTION = b"""
var %(name)sText = fuzzgenos.Getenv("%(variable)s")

func %(name)s(n int) bool { return n < len(%(name)sText) && %(name)sText[n] == '1' }
"""
_RUST_FUNCTION = b"""
#[allow(dead_code)]
fn fuzzgen_on(n: usize) -> bool {
    static TEXT: ::std::sync::OnceLock<::std::string::String> = ::std::sync::OnceLock::new();
    TEXT.get_or_init(|| ::std::env::var("%s").unwrap_or_default()).as_bytes().get(n).is_some_and(|c| *c == b'1')
}
"""


@dataclass(frozen=True)
class _Choice:
    """The text around the copies of an anchor. In `before_copy`, %s stands for the test of the switch."""

    start: bytes
    before_copy: bytes
    after_copy: bytes
    before_original: bytes
    end: bytes


_BRACES = _Choice(b"{", b"if (%s) {", b"} else ", b"{", b"}}")
_RUST_VALUE = _Choice(b"(", b"if %s {", b"} else ", b"{", b"})")
_CHOICES: Mapping[str, Mapping[Form, _Choice]] = {
    "c": {
        Form.STATEMENT: _BRACES,
        Form.CONDITION: _Choice(b"(", b"%s ? !!(", b") : ", b"!!(", b"))"),
        Form.VALUE: _Choice(b"(", b"%s ? (", b") : ", b"(", b"))"),
    },
    "go": {
        Form.STATEMENT: _BRACES,
        Form.CONDITION: _Choice(b"func() bool {", b"if %s { return (", b") };", b"return (", b") }()"),
    },
    "rust": {
        Form.STATEMENT: _Choice(b"{", b"if %s {", b"} else ", b"{", b"}}"),
        Form.CONDITION: _RUST_VALUE,
        Form.VALUE: _RUST_VALUE,
    },
}


@dataclass
class Schema:
    text: bytearray = field(default_factory=bytearray)
    mutants: list[Mutant] = field(default_factory=list)  # those that it holds
    copies: dict[int, Mutant] = field(default_factory=dict)  # whose copy each line belongs to, by line number
    # The lines that each anchor has become, with its mutants. An inner anchor comes before the one around it.
    anchors: list[tuple[range, Sequence[Mutant]]] = field(default_factory=list)

    def mutants_near(self, line: int) -> Sequence[Mutant]:
        """The mutants of the innermost anchor at a line, or else those of the last anchor before it."""
        around = next((mutants for lines, mutants in self.anchors if line in lines), None)
        before = [(lines.stop, mutants) for lines, mutants in self.anchors if lines.stop <= line]
        return around or (max(before, key=lambda each: each[0])[1] if before else self.mutants)


def switch_value(active: Iterable[int], total: int) -> bytes:
    value = bytearray(b"0" * total)
    for number in active:
        value[number] = ord("1")
    return bytes(value)


def make_schema(numbers: Mapping[Mutant, int], language: str) -> Schema:
    """`numbers` has the mutants of one file, each with its place in the switch. One with no anchor is left out."""
    return _SchemaWriter(numbers, language).schema


class _SchemaWriter:
    def __init__(self, numbers: Mapping[Mutant, int], language: str) -> None:
        first = next(iter(numbers))
        self.schema = Schema()
        self._source = first.original
        self._numbers = numbers
        self._choices = _CHOICES["c" if language == "cpp" else language]
        self._line = 1
        root = parse(self._source, language)
        self._mutants: dict[Anchor, list[Mutant]] = defaultdict(list)
        for mutant in numbers:
            if anchor := find_anchor(root, mutant, language):
                self._mutants[anchor].append(mutant)
        self._pending = sorted(self._mutants, key=lambda each: (-each.start, each.end))  # the next is last
        start = len(BOM_UTF8) if self._source.startswith(BOM_UTF8) else 0
        variable = SWITCH_VARIABLE.encode()
        if language == "go":
            self._test = b"fuzzgenOn%x" % zlib.crc32(first.file.encode(errors="replace"))
            package_end = next(child.end_byte for child in root.children if child.type == "package_clause")
            self._write(self._source[start:package_end] + b'; import fuzzgenos "os"')
            self._write_source(package_end, len(self._source))
            self._write(_GO_FUNCTION % {b"name": self._test, b"variable": variable})
        elif language == "rust":
            self._test = b"fuzzgen_on"
            self._write_source(start, len(self._source))
            self._write(_RUST_FUNCTION % variable)
            self.schema.text = self.schema.text.replace(b"#![deny(", b"#![warn(")  # the choices have spare brackets
        else:
            self._test = b"FUZZGEN_ON"
            self._write(_C_PRELUDE % variable)
            self._write_source(start, len(self._source))

    def _write(self, text: bytes) -> None:
        self.schema.text += text
        self._line += text.count(b"\n")

    def _write_source(self, start: int, end: int) -> None:
        """Writes a part of the original, with a choice in place of each anchor in it."""
        while self._pending and self._pending[-1].start < end:
            anchor = self._pending.pop()
            self._write(self._source[start : anchor.start])
            self._write_choice(anchor)
            start = anchor.end
        self._write(self._source[start:end])

    def _write_choice(self, anchor: Anchor) -> None:
        """Lines break only after an opening bracket, as Go would end a statement anywhere else."""
        choice = self._choices[anchor.form]
        mutants = self._mutants[anchor]
        first_line = self._line
        self._write(choice.start)
        for mutant in mutants:
            self._write(choice.before_copy % (b"%s(%d)" % (self._test, self._numbers[mutant])) + b"\n")
            copy_start = self._line
            self._write(self._source[anchor.start : mutant.start] + mutant.text + self._source[mutant.end : anchor.end])
            self.schema.copies |= dict.fromkeys(range(copy_start, self._line + 1), mutant)
            self._write(choice.after_copy)
        self._write(choice.before_original + b"\n")
        self._write_source(anchor.start, anchor.end)
        self._write(choice.end)
        self.schema.mutants += mutants
        self.schema.anchors.append((range(first_line, self._line + 1), mutants))
