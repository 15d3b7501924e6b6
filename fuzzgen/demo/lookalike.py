#!/usr/bin/env python3
"""A re-implementation of tally that is nearly right, for the demo's suite to catch.

It matches tally/tally.c byte for byte, except for the deliberate slips that SLIPS lists:

1. `--average` drops fractions of a cent, where tally rounds to the nearest cent.
2. `--sort total` and `--sort count` put tied groups in reverse order of name.
3. A bad date given to `--from` or `--to` exits with 3 (bad ledger), where tally exits with 2 (bad usage).
4. `--top` is ignored in a CSV report. No line of tally is for that alone, so coverage needs no such test.
"""

import os
import sys

SLIPS = (1, 2, 3)

NO_ENTRIES, BAD_USAGE, BAD_LEDGER, BAD_FILE, TOO_LARGE = range(1, 6)
MAX_LINE, MAX_NAME, MAX_GROUPS, MAX_WIDTH, MAX_CENTS = 200, 24, 64, 60, 99_999_999_999
FLAGS = {b"a": b"average", b"b": b"bars", b"x": b"csv", b"h": b"help", b"V": b"version"}
OPTIONS = FLAGS | {
    b"g": b"group",
    b"c": b"category",
    b"f": b"from",
    b"t": b"to",
    b"s": b"sort",
    b"n": b"top",
    b"w": b"width",
    b"o": b"output",
}
CHOICES = {b"group": (b"category", b"month", b"year"), b"sort": (b"name", b"total", b"count")}
LIMITS = {b"top": MAX_GROUPS, b"width": MAX_WIDTH}
DEFAULTS = {
    b"group": b"category",
    b"sort": b"name",
    b"from": b"0000-01-01",
    b"to": b"9999-12-31",
    b"top": b"64",
    b"width": b"20",
}
HELP = b"""\
Usage: tally [OPTION]... [FILE]...
Sum the expenses in each FILE, or in standard input.

  -g, --group KEY      group by category (default), month or year
  -c, --category NAME  count only this category
  -f, --from DATE      skip entries before DATE (YYYY-MM-DD)
  -t, --to DATE        skip entries after DATE
  -s, --sort KEY       sort by name (default), total or count
  -n, --top N          show only the first N groups
  -a, --average        show the average entry in place of the sum
  -b, --bars           draw a bar chart
  -w, --width N        make the longest bar N wide (default 20)
  -x, --csv            write comma-separated values
  -o, --output FILE    write the report to FILE
  -h, --help           show this help
  -V, --version        show the version
"""

Settings = dict[bytes, bytes]


class TallyError(Exception):
    """Ends the program with an exit status and a message."""

    def __init__(self, status: int, message: bytes) -> None:
        self.status = status
        self.message = message


class Group:
    """The entries that share a category, month or year."""

    def __init__(self, name: bytes) -> None:
        self.name = name
        self.count = 0
        self.cents = 0

    def add(self, cents: int) -> None:
        self.count += 1
        self.cents += cents
        if abs(self.cents) > MAX_CENTS:
            raise TallyError(TOO_LARGE, b"the sum of '%s' is too large" % self.name)

    def figure(self, settings: Settings) -> int:
        if b"average" not in settings:
            return self.cents
        half = 0 if 1 in SLIPS else self.count // 2
        return (abs(self.cents) + half) // self.count * (-1 if self.cents < 0 else 1)


def is_date(text: bytes) -> bool:
    parts = text.split(b"-")
    if [len(part) for part in parts] != [4, 2, 2] or not b"".join(parts).isdigit():
        return False
    year, month, day = map(int, parts)
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    return 1 <= month <= 12 and 1 <= day <= (31, 28 + leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)[month - 1]


def parse_amount(text: bytes) -> int | None:
    whole, point, fraction = text.removeprefix(b"-").partition(b".")
    if not whole.isdigit() or len(whole) > 9 or (point and not fraction.isdigit()) or len(fraction) > 2:
        return None
    cents = int(whole + fraction.ljust(2, b"0"))
    return -cents if text.startswith(b"-") else cents


def set_option(settings: Settings, name: bytes, value: bytes) -> None:
    if name in (b"help", b"version"):
        sys.stdout.buffer.write(HELP if name == b"help" else b"tally 1.0\n")
        sys.exit(0)
    if name in CHOICES and value not in CHOICES[name]:
        raise TallyError(BAD_USAGE, b"cannot %s by '%s'" % (name, value))
    if name in LIMITS and not (value.isdigit() and len(value) <= 9 and 1 <= int(value) <= LIMITS[name]):
        raise TallyError(BAD_USAGE, b"--%s needs a number from 1 to %d, not '%s'" % (name, LIMITS[name], value))
    if name in (b"from", b"to") and not is_date(value):
        message = b"--%s needs a date, not '%s'" % (name, value)
        raise (
            TallyError(BAD_LEDGER, message + b"\nTry 'tally --help'.") if 3 in SLIPS else TallyError(BAD_USAGE, message)
        )
    settings[name] = value


def take_value(word: bytes, rest: list[bytes]) -> bytes:
    if not rest:
        raise TallyError(BAD_USAGE, b"option '%s' needs a value" % word)
    return rest.pop(0)


def parse_long(settings: Settings, word: bytes, rest: list[bytes]) -> None:
    prefix, equals, value = word[2:].partition(b"=")
    names = [prefix] if prefix in OPTIONS.values() else [name for name in OPTIONS.values() if name.startswith(prefix)]
    if len(names) != 1:
        raise TallyError(BAD_USAGE, b"unknown or ambiguous option '%s'" % word)
    is_flag = names[0] in FLAGS.values()
    if is_flag and equals:
        raise TallyError(BAD_USAGE, b"option '%s' takes no value" % word)
    set_option(settings, names[0], value if is_flag or equals else take_value(word, rest))


def parse_short(settings: Settings, word: bytes, rest: list[bytes]) -> None:
    for index in range(1, len(word)):
        letter = word[index : index + 1]
        if letter not in OPTIONS:
            raise TallyError(BAD_USAGE, b"unknown option '-%s'" % letter)
        if letter not in FLAGS:
            set_option(settings, OPTIONS[letter], word[index + 1 :] or take_value(word, rest))
            return
        set_option(settings, OPTIONS[letter], b"")


def parse_arguments(rest: list[bytes]) -> tuple[Settings, list[bytes]]:
    """Split the arguments into settings and ledger paths, as glibc's getopt_long does."""
    settings = dict(DEFAULTS)
    paths = []
    while rest and (word := rest.pop(0)) != b"--":
        if word.startswith(b"--"):
            parse_long(settings, word, rest)
        elif word.startswith(b"-") and word != b"-":
            parse_short(settings, word, rest)
        else:
            paths.append(word)
            if "POSIXLY_CORRECT" in os.environ:
                break
    if b"bars" in settings and b"csv" in settings:
        raise TallyError(BAD_USAGE, b"--bars and --csv cannot be combined")
    if settings[b"from"] > settings[b"to"]:
        raise TallyError(BAD_USAGE, b"--from is later than --to")
    return settings, paths + rest or [b"-"]


def parse_entry(line: bytes, place: bytes) -> tuple[bytes, bytes, int] | None:
    """Return a line's date, category and cents, or None if it holds no entry."""
    if b"\0" in line or len(line) > MAX_LINE:
        raise TallyError(BAD_LEDGER, b"%s: not text, or longer than %d bytes" % (place, MAX_LINE))
    text = line.partition(b"#")[0].replace(b"\t", b" ").replace(b"\r", b" ")
    fields = [field for field in text.split(b" ") if field]
    if not fields:
        return None
    if len(fields) < 3:
        raise TallyError(BAD_LEDGER, b"%s: expected DATE CATEGORY AMOUNT" % place)
    date, category, amount = fields[:3]
    if not is_date(date):
        raise TallyError(BAD_LEDGER, b"%s: bad date '%s'" % (place, date))
    if len(category) > MAX_NAME or min(category) < ord("!") or max(category) > ord("~"):
        raise TallyError(BAD_LEDGER, b"%s: bad category '%s'" % (place, category))
    if (cents := parse_amount(amount)) is None:
        raise TallyError(BAD_LEDGER, b"%s: bad amount '%s'" % (place, amount))
    return date, category, cents


def read_ledger(path: bytes, settings: Settings, groups: dict[bytes, Group], overall: Group) -> None:
    with open(0 if path == b"-" else path, "rb", closefd=path != b"-") as ledger:
        for number, line in enumerate(iter(lambda: ledger.readline(MAX_LINE + 1), b""), 1):
            if (entry := parse_entry(line.removesuffix(b"\n"), b"%s:%d" % (path, number))) is None:
                continue
            date, category, cents = entry
            if not settings[b"from"] <= date <= settings[b"to"] or settings.get(b"category", category) != category:
                continue
            name = {b"category": category, b"month": date[:7], b"year": date[:4]}[settings[b"group"]]
            if name not in groups and len(groups) == MAX_GROUPS:
                raise TallyError(TOO_LARGE, b"more than %d groups" % MAX_GROUPS)
            groups.setdefault(name, Group(name)).add(cents)
            overall.add(cents)


def ranked(groups: list[Group], order: bytes) -> list[Group]:
    by_name = sorted(groups, key=lambda group: group.name)
    if order == b"name":
        return by_name
    tied_first = by_name[::-1] if 2 in SLIPS else by_name
    return sorted(tied_first, key=lambda group: -(group.cents if order == b"total" else group.count))


def money(cents: int, symbol: bytes = b"") -> bytes:
    return b"%s%s%d.%02d" % (b"-" if cents < 0 else b"", symbol[:4], *divmod(abs(cents), 100))


def format_csv(shown: list[Group], settings: Settings) -> bytes:
    report = b"%s,count,%s\n" % (settings[b"group"], b"average" if b"average" in settings else b"total")
    for group in shown:
        name = group.name
        if b"," in name or b'"' in name:
            name = b'"%s"' % name.replace(b'"', b'""')
        report += b"%s,%d,%s\n" % (name, group.count, money(group.figure(settings)))
    return report


def format_table(shown: list[Group], hidden: int, overall: Group, settings: Settings) -> bytes:
    symbol = os.environb.get(b"TALLY_CURRENCY", b"")
    name_width = max(len(group.name) for group in [*shown, overall])
    peak = max(abs(group.figure(settings)) for group in shown) or 1

    def row(group: Group, bar_width: int) -> bytes:
        cents = group.figure(settings)
        bar = (b"-" if cents < 0 else b"#") * (abs(cents) * bar_width // peak)
        text = b"%s %4d %12s  %s" % (group.name.ljust(name_width), group.count, money(cents, symbol), bar)
        return text.rstrip() + b"\n"

    report = b"".join(row(group, int(settings[b"width"]) if b"bars" in settings else 0) for group in shown)
    if hidden:
        report += b"(%d more)\n" % hidden
    return report + row(overall, 0)


def tally(settings: Settings, paths: list[bytes]) -> None:
    groups: dict[bytes, Group] = {}
    overall = Group(b"total")
    for path in paths:
        try:
            read_ledger(path, settings, groups, overall)
        except OSError as error:
            raise TallyError(BAD_FILE, b"cannot read '%s'" % path) from error
    if not groups:
        raise TallyError(NO_ENTRIES, b"no entries")
    ignores_top = 4 in SLIPS and b"csv" in settings
    shown = ranked(list(groups.values()), settings[b"sort"])[: None if ignores_top else int(settings[b"top"])]
    hidden = len(groups) - len(shown)
    report = format_csv(shown, settings) if b"csv" in settings else format_table(shown, hidden, overall, settings)
    try:
        with open(settings.get(b"output", 1), "wb", closefd=b"output" in settings) as out:
            out.write(report)
    except OSError as error:
        raise TallyError(BAD_FILE, b"cannot write '%s'" % settings.get(b"output", b"-")) from error


def main() -> int:
    try:
        tally(*parse_arguments([os.fsencode(word) for word in sys.argv[1:]]))
    except TallyError as error:
        hint = b"Try 'tally --help'.\n" if error.status == BAD_USAGE else b""
        sys.stderr.buffer.write(b"tally: %s\n%s" % (error.message, hint))
        return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
