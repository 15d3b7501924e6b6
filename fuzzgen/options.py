"""Finds the options that a manual or a help text mentions, with their spellings and values."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

MAX_WORDS = 80
MAX_ABBREVIATION = 4  # characters, with the dashes
MAX_DESCRIPTION = 1_200  # characters

_OPTION = re.compile(r"(?<![\w/-])(--(?:\[no-?\])?[A-Za-z0-9][\w-]*|-[A-Za-z0-9?][\w-]*(?:\.\w+(?==))?)")
# What follows an option that takes a value: "=N", " <file>", "#", " FILE", " 50]", or a word that ends the column.
_VALUE = re.compile(
    r"\[?=(\S+)|[ =]?\[?<([^>\n]+)>|(#)| (\{[^}\n]+\})| (\d+)\]"
    r"| \[?([A-Z][A-Z_-]*(?![a-z]| [a-z])|[a-z][\w|-]*(?=\]| *$|  |\t|:$| \]|, -))",
    re.MULTILINE,
)
# One spelling in a definition such as "-o FILE, --output=FILE", with the separator that follows it.
_SPELLING = re.compile(
    r"(--?[A-Za-z0-9?][\w-]*)(?:\[?[ =]?(?:<[^>\n]+>|[A-Z_]+\b|#)\]?|[ =][a-z]+(?=,)|=[^\s,]+)?"
    r"( ?[,|/] *| +|$)"
)
# Lines that each hold one spelling and nothing but its value, above a description that they share.
_STACKED_LINE = r"[ \t]*(--?[A-Za-z0-9][\w-]*)(?:[ =][^\s-]\S*|\n[a-z]+)?[ \t]*\n\n?"
_STACKED = re.compile(rf"^(?:{_STACKED_LINE})+(?=[ \t]*[A-Za-z])", re.MULTILINE)
_LISTED_VALUES = re.compile(
    r"(?i)(?:values|one of|choices):? [^]\n]*(?:,\s+[^]\n]*)*"
    r"""|^\s*[-*] [\w-]+:|["'][\w.:+-]+["']|[\w-]+(?:\|[\w-]+)+""",
    re.MULTILINE,
)
_LISTED_ALIASES = re.compile(r"\[(?:short )?alias(?:es)?: ([\w, -]+)\]")  # as clap prints them, with or without dashes
_WORD = re.compile(r"\d[\w.:/-]*\w|[A-Za-z][\w-]*|\d")
_NOT_A_VALUE = frozenset({"values", "one", "of", "choices", "or", "and", "are"})


@dataclass(frozen=True)
class Option:
    name: str
    value: str | None = None  # what the text calls its value, if it takes one
    words: tuple[str, ...] = ()  # of its description, among which its values may be
    choices: tuple[str, ...] = ()  # the words that its description lists or quotes
    aliases: tuple[str, ...] = ()  # its other spellings

    def merged(self, other: "Option") -> "Option":
        """Adds what another mention of the option says."""
        return Option(
            self.name,
            self.value or other.value,
            _unique(*self.words, *other.words)[:MAX_WORDS],
            _unique(*self.choices, *other.choices)[:MAX_WORDS],
            _unique(*self.aliases, *other.aliases),
        )


def merge_options(first: Mapping[str, Option], second: Mapping[str, Option]) -> dict[str, Option]:
    merged = dict(first)
    for name, option in second.items():
        merged[name] = merged[name].merged(option) if name in merged else option
    return merged


def is_lookalike(name: str, options: Mapping[str, Option]) -> bool:
    """Whether a name is a negative number, a word between dashes, or joined short options, as in -xvf or -w80."""
    if len(name) == 2 or name.startswith("--") or options[name].aliases:
        return False
    if name[1:].isdigit() or name.endswith("-"):
        return True
    for letter in name[1:]:
        if f"-{letter}" not in options:
            return False
        if options[f"-{letter}"].value:
            return not options[name].words or not name[2:].isalpha()
    return True


def find_options(text: str) -> dict[str, Option]:
    """Returns the options by each spelling, in the order of their first mention."""
    text = re.sub(r"[`*]|(?<= )_|_(?= |$)", "", text, flags=re.MULTILINE)
    options: dict[str, Option] = {}
    for found in _OPTION.finditer(text):
        for option in _read_mention(text, found):
            options[option.name] = options.get(option.name, Option(option.name)).merged(option)
    for name, alias in _stacked_spellings(text):
        if name in options and alias in options:
            options[name] = options[name].merged(Option(name, aliases=(alias,), words=options[alias].words))
    for name, option in options.items():
        values = (options[alias].value for alias in option.aliases if alias in options)
        options[name] = replace(option, value=option.value or next(filter(None, values), None))
    return options


def _read_mention(text: str, found: re.Match[str]) -> Iterator[Option]:
    """Yields one option, or two for --[no-]name and --[no]name."""
    line_start = text.rfind("\n", 0, found.start()) + 1
    before = re.sub(r"(?i)^\s*options?:", "", text[line_start : found.start()]).lstrip(" \t[|")
    is_definition = before[:1] in ("", "-")
    placeholder = _VALUE.match(text, found.end())
    value = next(filter(None, placeholder.groups())) if placeholder else None
    is_in_prose = not is_definition and not before.rstrip().endswith("[")
    if value and value.islower() and is_in_prose and re.match(" [^<]", text[found.end() : found.end() + 2]):
        value = None  # in prose, the next word is only the next word
    description = ""
    spellings: list[str] = []
    if is_definition:
        description = re.split(r"\n\s*-{1,2}\w", text[found.end() : found.end() + MAX_DESCRIPTION])[0]
        spellings = _spellings(before + text[found.start() : found.end() + 100].partition("\n")[0])
        if aliases := tuple(_listed_aliases(description)):
            spellings = [*(spellings or [found[1]]), *aliases]
    listed = " ".join(_LISTED_VALUES.findall(description))
    in_placeholder = re.findall(r"[\w-]+", value) if value and re.search(r"\w[|,]\w", value) else []
    choices = _unique(*in_placeholder, *(word for word in _WORD.findall(listed) if word.lower() not in _NOT_A_VALUE))
    words = _unique(*choices, *_WORD.findall(description))
    for name in _unique(re.sub(r"[\[\]]", "", found[1]), re.sub(r"\[no-?\]", "", found[1])):
        aliases = tuple(other for other in spellings if other != name) if name in spellings else ()
        yield Option(name, value, words, choices, aliases)


def _spellings(line: str) -> list[str]:
    """The spellings with which a definition starts. Two short options side by side are different options."""
    spellings = []
    position = 0
    while found := _SPELLING.match(line, position):
        spellings.append(found[1])
        position = found.end()
    return spellings if any(len(spelling) > 2 for spelling in spellings) else []


def _stacked_spellings(text: str) -> Iterator[tuple[str, str]]:
    """Yields a long spelling and its short form or abbreviation in both orders, if each has a line of its own."""
    for block in _STACKED.finditer(text):
        names = sorted(re.findall(_STACKED_LINE, block[0]), key=len)
        if len(names) == 2 and names[1].startswith("--") and (len(names[0]) == 2 or _abbreviates(*names)):
            yield from ((names[0], names[1]), (names[1], names[0]))


def _abbreviates(short: str, long: str) -> bool:
    """As --rc does --rclass. But --color and --color-moved are different options."""
    return long.startswith(short) and len(short) <= MAX_ABBREVIATION


def _listed_aliases(description: str) -> Iterator[str]:
    for name in re.findall(r"\w[\w-]*", " ".join(_LISTED_ALIASES.findall(description))):
        yield f"-{name}" if len(name) == 1 else f"--{name}"


def _unique(*words: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words))
