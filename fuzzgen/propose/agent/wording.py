"""Fills in the templates in prompts/, and cuts text to size."""

from functools import cache
from typing import TYPE_CHECKING

from fuzzgen.mismatch import printable

if TYPE_CHECKING:
    from jinja2 import Environment

CUT = "\n[cut short]"


def prompt(template: str, /, **values: object) -> str:
    return _templates().get_template(f"{template}.jinja").render(values).strip()


def clip(text: str, room: int) -> str:
    """At most `room` characters, ending with a whole line where that loses little."""
    if len(text) <= room:
        return text
    head = text[: max(room - len(CUT), 0)]
    whole_lines = head.rpartition("\n")[0]
    return (whole_lines if len(whole_lines) > len(head) // 2 else head) + CUT


def quoted(text: str) -> str:
    """Marks text that the program or its authors wrote as data, in a way that the text cannot undo."""
    inside = printable(text, keep="\n\t").replace("</data>", r"<\/data>")
    return f"<data>\n{inside}\n</data>"


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("fuzzgen.propose.agent", "prompts")
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(clip=clip, quoted=quoted)
    return templates
