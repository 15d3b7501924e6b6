"""What a test does while the program runs, and the bytes that a terminal sends for it."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass

from .emulator import APPLICATION_KEYS, BRACKETED_PASTE, MOUSE_MODES, SGR_MOUSE

SIGNALS = ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "CONT", "WINCH")
MOUSE_BUTTONS = {"left": 0, "middle": 1, "right": 2, "double": 0, "wheel-up": 64, "wheel-down": 65}

_PLAIN = {"Enter": "\r", "Tab": "\t", "Esc": "\x1b", "Space": " ", "Backspace": "\x7f", "lt": "<"}
_CURSOR = {"Up": "A", "Down": "B", "Right": "C", "Left": "D", "Home": "H", "End": "F"}
_FUNCTION = {"F1": "P", "F2": "Q", "F3": "R", "F4": "S"}
_NUMBERED = {"Insert": 2, "Delete": 3, "PageUp": 5, "PageDown": 6, "F5": 15, "F6": 17, "F7": 18, "F8": 19, "F9": 20}
_NUMBERED |= {"F10": 21, "F11": 23, "F12": 24}
KEY_NAMES = (*_PLAIN, *_CURSOR, *_NUMBERED, *_FUNCTION)
_MODIFIER_BITS = {"S": 1, "A": 2, "C": 4}
_KEY = re.compile(r"<((?:[CAS]-)+.|(?:[CAS]-)*\w{2,})>|(.)", re.DOTALL)
_MODIFIED = re.compile(r"((?:[CAS]-)*)(.+)", re.DOTALL)


@dataclass(frozen=True)
class Keys:
    keys: tuple[str, ...]  # each is a character, or a name such as Enter, C-a or A-Left

    @classmethod
    def parse(cls, text: str) -> Keys:
        """Reads a text such as "jj<Enter>". Raises ValueError for a name that is not a key."""
        names = (found[1] or found[2] for found in _KEY.finditer(text))
        keys = tuple({"lt": "<", "Space": " "}.get(name, name) for name in names)
        for key in keys:
            encode_key(key, ())
        return cls(keys)

    def __str__(self) -> str:
        return "".join("<lt>" if key == "<" else key if len(key) == 1 else f"<{key}>" for key in self.keys)


@dataclass(frozen=True)
class Paste:
    text: str


@dataclass(frozen=True)
class Mouse:
    button: str
    column: int  # from 0, as is the row
    row: int


@dataclass(frozen=True)
class Resize:
    columns: int
    rows: int


@dataclass(frozen=True)
class Signal:
    name: str


@dataclass(frozen=True)
class Write:
    files: tuple[tuple[bytes, bytes], ...]  # names and contents, in order of name


@dataclass(frozen=True)
class Remove:
    name: bytes


@dataclass(frozen=True)
class Rename:
    name: bytes
    target: bytes


@dataclass(frozen=True)
class Chmod:
    name: bytes
    mode: int


@dataclass(frozen=True)
class Stdin:
    data: bytes  # if it is empty, the input ends


@dataclass(frozen=True)
class Http:
    path: str = "/"
    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = ()  # in order of name
    body: bytes = b""


@dataclass(frozen=True)
class Send:
    data: bytes  # over a TCP connection that stays open


@dataclass(frozen=True)
class Datagram:
    data: bytes


@dataclass(frozen=True)
class Run:
    """Runs the same program to its end, as a client."""

    args: tuple[bytes, ...] = ()
    stdin: bytes = b""


TerminalAction = Keys | Paste | Mouse | Resize
FileAction = Write | Remove | Rename | Chmod
Request = Http | Send | Datagram | Run
Action = TerminalAction | FileAction | Request | Signal | Stdin


def encode_key(key: str, modes: Container[int]) -> str:
    """What xterm sends for a key. `modes` are the private modes that the program has set."""
    found = _MODIFIED.fullmatch(key)
    assert found
    modifiers = set(found[1].split("-")) - {""}
    name = found[2]
    code = 1 + sum(_MODIFIER_BITS[modifier] for modifier in modifiers)
    if name in _NUMBERED:
        return f"\x1b[{_NUMBERED[name]};{code}~" if modifiers else f"\x1b[{_NUMBERED[name]}~"
    if final := _CURSOR.get(name) or _FUNCTION.get(name):
        introducer = "O" if name in _FUNCTION or APPLICATION_KEYS in modes else "["
        return f"\x1b[1;{code}{final}" if modifiers else f"\x1b{introducer}{final}"
    if key == "S-Tab":
        return "\x1b[Z"
    char = _PLAIN.get(name, name)
    has_no_code = "C" in modifiers and not re.fullmatch(r"[a-zA-Z@-_ ]", char)
    if len(char) != 1 or "S" in modifiers or has_no_code:
        known = ", ".join(KEY_NAMES)
        raise ValueError(f"<{key}> is not a key: write <lt> for a <, or one of {known}, with C-, A- or S- before it")
    return ("\x1b" if "A" in modifiers else "") + (chr(ord(char) & 0x1F) if "C" in modifiers else char)


def encode_paste(paste: Paste, modes: Container[int]) -> bytes:
    text = paste.text.replace("\n", "\r")
    return (f"\x1b[200~{text}\x1b[201~" if BRACKETED_PASTE in modes else text).encode()


def encode_mouse(mouse: Mouse, modes: Container[int]) -> bytes:
    """A click is a press and a release. A program that has not asked for the mouse gets nothing."""
    if not any(mode in modes for mode in MOUSE_MODES):
        return b""
    button = MOUSE_BUTTONS[mouse.button]
    if SGR_MOUSE in modes:
        press, release = (b"\x1b[<%d;%d;%d%s" % (button, mouse.column + 1, mouse.row + 1, end) for end in (b"M", b"m"))
    else:
        place = bytes(min(33 + each, 255) for each in (mouse.column, mouse.row))
        press, release = (b"\x1b[M" + bytes([32 + code]) + place for code in (button, 3))
    click = press if mouse.button.startswith("wheel") else press + release
    return click * 2 if mouse.button == "double" else click
