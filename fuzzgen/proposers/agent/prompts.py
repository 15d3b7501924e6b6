"""Renders the prompts in templates/, and truncates and quotes the text that goes into them."""

from fuzzgen.action_schema import KEYS_HELP
from fuzzgen.harness import PLACEHOLDERS, printable, to_name
from fuzzgen.templating import Templates

TRUNCATION_MARKER = "\n[cut short]"


def clip(text: str, max_chars: int) -> str:
    """Truncates text to `max_chars` characters, at the end of a line if that loses little."""
    if len(text) <= max_chars:
        return text
    head = text[: max(max_chars - len(TRUNCATION_MARKER), 0)]
    whole_lines = head.rpartition("\n")[0]
    return (whole_lines if len(whole_lines) > len(head) // 2 else head) + TRUNCATION_MARKER


def quoted(text: str) -> str:
    """Wraps text from the program or its authors in <data> tags, escaped so that it cannot close them."""
    inside = printable(text, keep="\n\t").replace("</data>", r"<\/data>")
    return f"<data>\n{inside}\n</data>"


prompt = Templates("fuzzgen.proposers.agent", clip=clip, quoted=quoted).render


def further_keys(interactive: bool = True, networked: bool = True) -> str:
    """Describes the keys of a case that format 2 adds, without those that the program can have no use for."""
    port = to_name(PLACEHOLDERS[0])
    return prompt("further_keys", interactive=interactive, networked=networked, port=port, key_names=KEYS_HELP).strip()
