"""Escapes text from users, programs and models, so that Markdown shows it literally."""

import re

from fuzzgen.harness import printable


def inline(text: str) -> str:
    """Formats text as inline code, which creates no link, mention or markup. It is also safe in a table cell."""
    shown = printable(text).replace("|", "\N{BROKEN BAR}")
    ticks = "`" * (_longest_backtick_run(shown) + 1)
    return f"{ticks} {shown} {ticks}" if "`" in shown or not shown else f"`{shown}`"


def block(text: str, language: str = "") -> str:
    fence = "`" * max(_longest_backtick_run(text) + 1, 3)
    return "\n".join([fence + language, printable(text, keep="\n"), fence])


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
