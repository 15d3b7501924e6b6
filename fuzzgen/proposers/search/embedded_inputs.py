"""Splits a file of upstream's tests into the inputs that it gives to the program."""

import re
import textwrap
from collections.abc import Iterator, Sequence

MAX_SESSION = 1_500  # bytes of new blocks
MAX_DEFINITIONS = 1_500  # bytes of earlier blocks that a session repeats
MIN_BLOCKS = 3
TCL_SUFFIXES = (".test", ".tcl")

# As in PHP's .phpt files, where a line such as --FILE-- starts a section.
_INPUT_SECTION = re.compile(rb"(?ms)^--(?:FILE|FILEEOF|INPUT|SOURCE|CODE|SCRIPT)--\r?\n(.*?)(?=^--[A-Z_]+--\r?$|\Z)")
# The first argument in braces of a command, if it is plain text with no Tcl in it.
_TCL_BLOCK = re.compile(rb"(?m)^[ \t]*(\w+)(?: +[\w.$-]+){0,2} +\{([^{}$\[\]]{8,4000})\}")
_TCL_COMMAND = re.compile(rb"if\w*|for\w*|while|proc|set|catch|expr|list|lappend|return|switch|array|do_test|puts")
_WORD = re.compile(rb"[A-Za-z_]\w*")


def embedded_inputs(suffix: str, data: bytes) -> list[bytes]:
    """Returns nothing for a file that is not in a known format of tests."""
    if suffix not in TCL_SUFFIXES:
        return _INPUT_SECTION.findall(data)
    found = (text for command, text in _TCL_BLOCK.findall(data) if not _TCL_COMMAND.fullmatch(command))
    blocks = [textwrap.dedent(text.decode("latin-1")).strip().encode("latin-1") for text in found]
    return list(_sessions(_terminated(blocks))) if len(blocks) >= MIN_BLOCKS else []


def _terminated(blocks: Sequence[bytes]) -> list[bytes]:
    """Where statements end with a semicolon, the last of a block may lack it. Joined, they need one."""
    ending = b";\n" if any(b";" in block for block in blocks) else b"\n"
    return [block.removesuffix(b";") + ending for block in blocks]


def _sessions(blocks: Sequence[bytes]) -> Iterator[bytes]:
    """Joins consecutive blocks. Each session starts with the earlier blocks that are likely to define its names."""
    first_use: dict[bytes, int] = {}
    start = size = 0
    for number, block in enumerate(blocks):
        for name in _names(block):
            first_use.setdefault(name, number)
        size += len(block)
        if size < MAX_SESSION and number < len(blocks) - 1:
            continue
        session = b"".join(blocks[start : number + 1])
        earlier = sorted({first_use[name] for name in _names(session) if first_use[name] < start})
        yield b"".join(_within([blocks[at] for at in earlier], MAX_DEFINITIONS)) + session
        start = number + 1
        size = 0


def _names(text: bytes) -> list[bytes]:
    """Words in capitals are taken for keywords."""
    return [word for word in _WORD.findall(text) if not word.isupper()]


def _within(blocks: Sequence[bytes], room: int) -> Iterator[bytes]:
    for block in blocks:
        if len(block) <= room:
            room -= len(block)
            yield block
