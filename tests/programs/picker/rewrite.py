#!/usr/bin/python3 -S
"""picker, with escape codes of its own. It is faithful unless MISTAKE names one of its ten mistakes."""

import os
import select
import signal
import sys
import termios
import tty

MISTAKE = ""
KEYS = {b"\x1b[A": b"k", b"\x1b[B": b"j", b"\r": b"\n"}


def fail(message):
    print(message, file=sys.stderr)
    sys.exit(2)


def read_items(path):
    try:
        with open(path, "rb") as file:
            lines = file.read().split(b"\n")
    except IsADirectoryError:
        return []
    except OSError:
        fail("picker: cannot read the file")
    return ["".join(chr(c) if 32 <= c <= 126 else "?" for c in line[:40]) for line in lines if line][:100]


class Picker:
    def __init__(self, items, numbered):
        self.items = items
        self.numbered = numbered
        self.marked = set()
        self.current = 0
        self.top = 0
        self.unread = b""
        self.resized, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGWINCH, signal.SIG_IGN if MISTAKE == "resize" else lambda *_: None)

    def read_key(self):
        """Returns b"" after a resize."""
        if not self.unread:
            if self.resized in select.select([0, self.resized], [], [])[0]:
                os.read(self.resized, 100)
                return b""
            self.unread = os.read(0, 4096)
        length = 1
        if self.unread.startswith((b"\x1b[", b"\x1bO")):
            length = next((at + 1 for at, byte in enumerate(self.unread) if at > 1 and byte >= 64), len(self.unread))
        key = self.unread[:length]
        self.unread = self.unread[length:]
        return key

    def draw(self, prompt=""):
        columns, lines = os.get_terminal_size()
        rows = lines - 3
        screen = ["!"]
        if lines >= 5 and columns >= 12:
            self.top = min(self.top, self.current)
            if MISTAKE != "scroll":
                self.top = max(self.top, self.current - rows + 1)
            screen = ["picker" if MISTAKE == "bold" else "\x1b[1mpicker\x1b[22m", "─" * columns]
            screen += [self.row(item, columns) for item in range(len(self.items))[self.top : self.top + rows]]
            screen += [""] * (lines - 1 - len(screen))
            screen.append(f"{self.current + 1} of {len(self.items)}, {len(self.marked)} marked"[: columns - 1])
        text = "\x1b[?25l\x1b[2J" + "".join(f"\x1b[{number};1H{row}" for number, row in enumerate(screen, 1))
        if prompt:
            text += f"\x1b[{lines};1H\x1b[K{prompt}" + ("" if MISTAKE == "cursor" else "\x1b[?25h")
        os.write(1, text.encode())

    def row(self, item, columns):
        number = f"{item + (MISTAKE != 'numbers')}. " if self.numbered else ""
        text = f"[{'x' if item in self.marked else ' '}] {number}{self.items[item]}"[: columns - 1]
        colour = 4 if MISTAKE == "colour" else 2
        if item == self.current:  # the same look as reverse video
            return f"\x1b[30;48;5;{colour if item in self.marked else 7}m{text}\x1b[m"
        return f"\x1b[38;5;{colour}m{text}\x1b[m" if item in self.marked else text

    def find(self):
        self.draw("find: ")
        key = self.read_key().decode("latin-1").lower()
        order = [(self.current + step) % len(self.items) for step in range(1, len(self.items) + 1)]
        self.current = next((item for item in order if self.items[item][0].lower() == key), self.current)

    def choose(self):
        while True:
            self.draw()
            key = self.read_key()
            key = key if MISTAKE == "arrows" and len(key) > 1 else KEYS.get(key, key)
            if key == b"j":
                self.current = min(self.current + 1, len(self.items) - 1)
            elif key == b"k":
                self.current = max(self.current - 1, 0) if MISTAKE == "wrap" else (self.current - 1) % len(self.items)
            elif key == b"G":
                self.current = len(self.items) - 1
            elif key == b" ":
                self.marked ^= {self.current}
            elif key == b"/":
                self.find()
            elif key in (b"\n", b"q"):
                return key == b"\n"


def main(args):
    numbered = args[:1] == ["-n"]
    if len(args) != 1 + numbered:
        fail("usage: picker [-n] FILE")
    picker = Picker(read_items(args[-1]), numbered)
    if not picker.items:
        fail("picker: the file is empty")
    settings = termios.tcgetattr(1)

    def restore():
        os.write(1, b"\x1b[?1049l" if MISTAKE == "restore" else b"\x1b[?1049l\x1b[?25h")
        termios.tcsetattr(1, termios.TCSANOW, settings)

    def terminate(*_):
        restore()
        sys.exit(1)

    signal.signal(signal.SIGTERM, terminate)
    tty.setraw(1)
    os.write(1, b"\x1b[?1049h")
    accepted = picker.choose()
    restore()
    for item in sorted({*picker.marked, picker.current}) if accepted else ():
        print("picked", picker.items[item])
    return 0 if accepted or MISTAKE == "status" else 3


sys.exit(main(sys.argv[1:]))
