"""Renders the prompts in templates/, and fits text into them."""

from fuzzgen.harness import printable
from fuzzgen.templating import Templates

CUT = "\n[cut short]"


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


prompt = Templates("fuzzgen.proposers.agent", clip=clip, quoted=quoted).render
