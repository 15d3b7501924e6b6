"""The keys and texts that are worth trying, from the manual, the source, and what the program shows."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator

from fuzzgen.harness import KEY_NAMES, Action, Keys, Mouse, Paste, Resize, Signal
from fuzzgen.proposers.search.dictionary import Dictionary

MAX_TEXT = 30
USUAL_KEYS = ("Down", "Enter", "q", "Up", "Esc", "Right", "Left", " ", "Tab", "Backspace", "?", "C-c", "y", "n")
OTHER_ACTIONS: tuple[Action, ...] = (
    Resize(50, 12),
    Resize(120, 40),
    Resize(20, 5),
    Paste("two words\nand a second line"),
    Keys(("é", "日")),
    Mouse("left", 4, 3),
    Mouse("double", 4, 2),
    Mouse("right", 4, 4),
    Mouse("middle", 4, 4),
    Mouse("left", 2, 0),
    Mouse("left", 4, 23),
    Mouse("wheel-down", 4, 4),
    Mouse("wheel-up", 4, 4),
    Signal("TERM"),
    Signal("HUP"),
)
TEXTS = ("notes", "new.txt", "2", "docs", "a", "e.*s", "echo hi", "1 + 2", "two words")

_NAMES = [name for name in KEY_NAMES if name not in ("lt", "Space")]
_SYNONYMS = {
    "return": "Enter", "escape": "Esc", "pgup": "PageUp", "ppage": "PageUp", "pgdn": "PageDown", "npage": "PageDown",
    "del": "Delete", "dc": "Delete", "space": " ", "btab": "S-Tab", "backtab": "S-Tab",
    **{name.lower(): name for name in _NAMES},
}  # fmt: skip
_WITH_CONTROL = re.compile(
    r"(?:\^|\bC-|(?i:\b(?:ctrl|control)\s?[-+]\s?|\b(?:ctrl|control)\w*\(b?'))([A-Za-z@\]_])(?!\w)"
)
_WITH_ALT = re.compile(r"(?:\bM-|(?i:\b(?:alt|meta)\s?[-+]\s?))([!-~])(?!\w)")
_NAMED = re.compile(r"(?i)(?<![a-z])(" + "|".join(_SYNONYMS) + r")(?![a-z0-9])")
# A character that stands alone at the start of a line or a column, in quotes, or in a list such as "j/k".
_ALONE = re.compile(r"""(?m)(?:^\s*|\s\s|[`'"\[(<,/])([!-~])(?=\s\s|\s?[`'"\])>,/:]|\s+[A-Z]|$)""")
_COMPARED = re.compile(r"(?:case |Char\(|Key\(b?|== ?|\{ ?)'([ -~])'")


class Vocabulary:
    def __init__(self, dictionary: Dictionary, manual_text: str, source_text: str) -> None:
        control = (f"C-{letter}" for letter in string.ascii_lowercase + "]_" if letter not in "ijm")
        printable = (char for char in string.printable if char.isprintable())
        self._evidence = Counter(dict.fromkeys([*_NAMES, *printable, *control, "S-Tab"], 0))
        self._evidence.update(dict.fromkeys(USUAL_KEYS, 2))
        self._learned: set[str] = set()
        self.learn(manual_text)
        self._evidence.update(dict.fromkeys([*_COMPARED.findall(source_text), *_special_keys(source_text)], 2))
        snippets = (each.decode(errors="replace").strip() for each in dictionary.examples.snippets)
        self.texts = [*TEXTS, *(each for each in snippets if 0 < len(each) <= MAX_TEXT and each.isprintable())]

    def learn(self, text: str) -> None:
        """Learns from a manual or a help screen. Each text counts once for a key, however often it has it."""
        if text not in self._learned:
            self._learned.add(text)
            self._evidence.update({*_special_keys(text), *_ALONE.findall(text)})

    def reward(self, key: str) -> None:
        """Notes that a key has led to something new."""
        self._evidence[key] += 1

    def keys(self) -> list[str]:
        """Every key, the likeliest first."""
        return [key for key, _ in self._evidence.most_common()]

    def weights(self) -> Iterable[tuple[str, float]]:
        return ((key, 0.2 + min(count, 8)) for key, count in self._evidence.items())


def _special_keys(text: str) -> Iterator[str]:
    yield from (f"C-{letter.lower()}" for letter in _WITH_CONTROL.findall(text))
    yield from (f"A-{char.lower()}" for char in _WITH_ALT.findall(text))
    yield from (_SYNONYMS[name.lower()] for name in _NAMED.findall(text))


def typed_line(text: str) -> Keys:
    return Keys((*text, "Enter"))
