"""Finds invocations and inputs in a program's docs and in its upstream examples."""

import os
import random
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from fuzzgen.harness import Files
from fuzzgen.proposers.search.embedded_inputs import embedded_inputs

MAX_SAMPLE = 64 << 10  # a larger file is only split
MAX_SNIPPET = 1_500
MAX_READ = 4 << 20  # of all the examples together, shared evenly
MAX_FILES = 400
MAX_SNIPPETS = 4_000
MAX_OF_A_FILE = 20  # snippets, from a file of tests
MAX_INVOCATIONS = 1_500

T = TypeVar("T")

_FENCED = re.compile(r"^[ \t]*(?:```|~~~)[^\n]*\n(.*?)^[ \t]*(?:```|~~~)", re.MULTILINE | re.DOTALL)
# A fenced block with the two lines before it, which may name the file that it shows.
_INTRODUCED = re.compile(
    r"^((?:[^\n`~].*\n|\n){0,2})[ \t]*(?:```|~~~) *(\w*).*\n((?s:.*?))^[ \t]*(?:```|~~~)", re.MULTILINE
)
_FILE_NAME = re.compile(r"(?<![\w/.-])(?:[~.\w]*/)*(\.?\w[\w-]*\.[a-z]\w{0,5}|\.\w+rc)(?![\w(-])")
_CAT = re.compile(r"^[ \t]*[$%>] *cat +(\S+) *\n((?:(?![ \t]*[$%] |```).*\n)+)", re.MULTILINE)
_SHELL_LANGUAGES = ("sh", "bash", "shell", "console", "zsh", "fish", "powershell")
_INDENTED = re.compile(r"(?<=\n\n)(?:(?: {4}|\t)[^\n]*\n)+")
# A line of prose may start with the program's name too.
_FUNCTION_WORDS = frozenset({"and", "can", "for", "is", "of", "that", "the", "to", "which", "will", "with", "you"})
_INLINE = re.compile(r"`([^`\n]{1,120})`")


@dataclass(frozen=True)
class Invocation:
    args: tuple[bytes, ...]
    stdin: bytes  # what is piped in, or else the line that follows, as manuals often show the input there


@dataclass(frozen=True)
class Block:
    """A code block of the docs that is not a shell session."""

    text: bytes
    suffix: bytes  # from the block's language or file name. Empty if it has neither.


@dataclass
class Examples:
    invocations: list[Invocation] = field(default_factory=list)
    snippets: list[bytes] = field(default_factory=list)  # blocks that may be whole inputs
    phrases: list[bytes] = field(default_factory=list)  # code within a sentence
    files: dict[bytes, bytes] = field(default_factory=dict)  # by base name, from the examples or as the docs name them
    blocks: list[Block] = field(default_factory=list)
    test_strings: list[bytes] = field(default_factory=list)  # the string literals of the unit tests
    projects: list[Files] = field(default_factory=list)  # example folders that the program may be run in


def extract_examples(text: str, example_paths: Sequence[Path], names: Sequence[str], rng: random.Random) -> Examples:
    """`names` are what the program may be called in a command."""
    found = Examples(phrases=[phrase.encode() for phrase in dict.fromkeys(_INLINE.findall(text))])
    blocks = [textwrap.dedent(block) for block in _FENCED.findall(text) + _INDENTED.findall(_FENCED.sub("", text))]
    found.invocations += _invocations("\n".join([text, *_INLINE.findall(text)]), names, variables=False)
    found.snippets += (piece.encode() for block in blocks for piece in _pieces(block))
    _add_documented_files(found, text, names)
    for path in example_paths:
        with path.open("rb") as file:
            data = file.read(max(min(MAX_READ // len(example_paths), MAX_READ // 16), MAX_SAMPLE // 4))
        if embedded := embedded_inputs(path.suffix, data):
            found.files[os.fsencode(path.name)] = embedded[0]
            found.snippets += sample_of([each for each in embedded if len(each) <= MAX_SNIPPET], MAX_OF_A_FILE, rng)
            continue
        if path.stat().st_size <= MAX_SAMPLE:
            found.files[os.fsencode(path.name)] = path.read_bytes()
        if b"\0" not in data:
            content = data.decode(errors="replace")
            found.invocations += _invocations(content, names, variables=True)
            found.snippets += sample_of([piece.encode() for piece in _pieces(content)], MAX_SNIPPETS // 4, rng)
    found.invocations = sample_of(found.invocations, MAX_INVOCATIONS, rng)
    found.snippets = sample_of(found.snippets, MAX_SNIPPETS, rng)
    return found


def _add_documented_files(found: Examples, text: str, names: Sequence[str]) -> None:
    for introduction, language, body in _INTRODUCED.findall(text):
        content = textwrap.dedent(body).encode()
        is_session = (
            language in _SHELL_LANGUAGES or re.match(r"\s*[$%] ", body) or any(_invocations(body, names, False))
        )
        if is_session or not 0 < len(content) <= MAX_SAMPLE:
            continue
        file_names = [name.encode() for name in _FILE_NAME.findall(introduction)]
        suffix = os.path.splitext(file_names[-1])[1] if file_names else b""
        found.blocks.append(Block(content, suffix or (f".{language}".encode() if language else b"")))
        found.files |= dict.fromkeys(file_names[-1:], content)
    for name, body in _CAT.findall(text):
        found.files[os.path.basename(name).encode()] = textwrap.dedent(body).encode()


def sample_of(items: list[T], limit: int, rng: random.Random) -> list[T]:
    """The distinct items, or a random `limit` of them."""
    unique = list(dict.fromkeys(items))
    return unique if len(unique) <= limit else rng.sample(unique, limit)


def _pieces(text: str) -> Iterator[str]:
    """The whole if it is small, each paragraph, and each indented block, where test scripts keep their inputs."""
    indented = map(textwrap.dedent, re.findall(r"(?:^[ \t]+\S[^\n]*\n)+", text, re.MULTILINE))
    for piece in (text, *re.split(r"\n[ \t]*\n", text), *indented):
        if piece.strip() and len(piece) <= MAX_SNIPPET:
            yield piece.strip("\n") + "\n"


def _invocations(text: str, names: Sequence[str], variables: bool) -> Iterator[Invocation]:
    """Commands that start the program. In a test script, a shell or make variable may stand for it."""
    name = "|".join(map(re.escape, names)) + (r"|\$[({]?[A-Za-z]\w*[)}]?" if variables else "")
    command = re.compile(
        rf"(?:^[ \t]*(?:[$%>▶@!] *|\S+@\S+ ?\S* ?[$%] )?|[|;&\"] *)(?:[\w.$/]*/)?(?:{name})[ \t]+(?=\S)"
    )
    lines = text.replace("\\\n", " ").split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if len(line) < 600 and (start := command.search(line)):
            words = _shell_words(line[start.end() :])
            echoed = re.search(r"\b(?:echo|printf) +(?:-\w+ +)?(.*)", line[: start.start()])
            stdin = " ".join(_shell_words(echoed[1])) if echoed else following.strip()
            is_prose = len(_FUNCTION_WORDS.intersection(words)) > 1 or (words[:1] == ["-"] and len(words) > 3)
            if 0 < len(words) <= 12 and not is_prose:
                yield Invocation(tuple(word.encode() for word in words), stdin.encode() + b"\n")


def _shell_words(text: str) -> list[str]:
    """The words up to the first pipe or redirection."""
    lexer, words = shlex.shlex(text, posix=True, punctuation_chars="|;&<>"), list[str]()
    lexer.whitespace_split = True
    try:
        for word in lexer:
            if word and not word.strip("|;&<>"):
                break
            words.append(word)
    except ValueError:  # a quote that opened before the command
        pass
    return words
