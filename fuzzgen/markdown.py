"""Text from users, programs and models, as Markdown that shows it and does nothing else."""

import re

from fuzzgen.harness import printable


def inline(text: str) -> str:
    """Safe in a table's cell too. As code, it makes no link, mention or markup."""
    shown = printable(text).replace("|", "\N{BROKEN BAR}")
    ticks = "`" * (_longest_run(shown) + 1)
    return f"{ticks} {shown} {ticks}" if "`" in shown or not shown else f"`{shown}`"


def block(text: str, language: str = "") -> str:
    fence = "`" * max(_longest_run(text) + 1, 3)
    return "\n".join([fence + language, printable(text, keep="\n"), fence])


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
