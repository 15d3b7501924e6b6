#!/usr/bin/env python3
"""It polls, where the original uses inotify."""

import os
import signal
import stat
import sys
import time

MISTAKE = ""
changes = 0


def stop(number, _):
    print(changes, "changes", flush=True)
    sys.exit(0 if number == signal.SIGINT or MISTAKE == "status" else 3)


def read(name):
    if not os.path.exists(name):
        return None
    with open(name) as file:
        return file.read()


def report(name, text):
    print(name, "has gone" if text is None else f"has {len(text.splitlines())} lines", flush=True)


signal.signal(signal.SIGINT, stop)
signal.signal(signal.SIGTERM, stop)
name = sys.argv[1]
if name == "-":
    for line in sys.stdin.readlines() if MISTAKE == "buffered" else sys.stdin:
        changes += 1
        print(f"line {changes}: {line}", end="", flush=True)
    sys.exit()
info = os.stat(name)
print(f"changed at {int(info.st_mtime)}, with {info.st_nlink} names", flush=True)
seen = read(name)
report(name, seen)
while not stat.S_ISFIFO(info.st_mode) and not (changes and MISTAKE == "once"):
    time.sleep(0.15)
    text = read(name)
    if text not in (seen, "") and not (text is None and MISTAKE == "removal"):
        seen = text
        changes += 1
        report(name, text)
