"""Reads subcommands and usage lines from help texts and manuals, in the styles of the common argument parsers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

HELP_FLAGS = ("--help", "-h", "-H", "-help", "help", "-?")
MAX_USAGES = 4
MAX_HELP = 64 << 10  # bytes

_ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*m")
_UNKNOWN_OPTION = re.compile(
    r"(?i)(invalid|illegal|unknown|unrecogni[sz]ed|unexpected|bad|no such) (command.line )?"
    r"(option|flag|switch|argument)|flag provided but not defined|unknown shorthand flag|wasn't expected"
)
_COMMANDS_HEADING = re.compile(r"(?i)^[^\n]{0,30}?\b(?:sub)?commands?\b[\w ]{0,30}(?::[ \t]*(.*)|[ \t]*)$")
# A few plain words that divide the commands into groups, and do not start another part of the help.
_GROUP_TITLE = re.compile(r"(?i)(?!.*(option|flag|arg|example|usage|environment|see also))[a-z ]{3,50}(\(.*\))?:?")
_COMMAND_ENTRY = re.compile(r"[ \t]*([A-Za-z][\w-]*(?:(?:, ?|\|)[A-Za-z][\w-]*)*)(?: [<\[]\S*)*(?:$|\t| {2}|: | - )")
_WRAPPED_USAGE = re.compile(r"(?<=\]) *\n[ \t]+(?=\[)")
# Up to the next paragraph, or only the first line if other text follows without a break.
_USAGE_SECTION = re.compile(r"(?ims)^\W*(?:usage|synopsis)\b(.{0,600}?(?=\n\s*\n(?![ \t])|\Z)|\W*[^\n]*)")
_USAGE_TOKEN = re.compile(r"<[^<>]*>|[\[\]()|{}]|[^\s<\[\]()|{}]+")
_NOT_AN_OPERAND = re.compile(r"(?i)(global )?(options?|flags?|opts|switches|(sub)?commands?|cmd|arg(ument)?s|or)")


@dataclass(frozen=True)
class Parameter:
    """One item of a usage line: an operand, or an option that is required."""

    name: str  # the placeholder, such as FILE or in.txt. Empty for an option that takes no value.
    option: str | None = None
    optional: bool = False


Usage = tuple[Parameter, ...]


def reports_unknown_option(output: bytes) -> bool:
    """Whether the output starts with an argument parser's complaint about an option that the program lacks."""
    return bool(_UNKNOWN_OPTION.search(output[:300].decode(errors="replace")))


def clean_help(output: bytes) -> str:
    """Removes colours, and any complaint about the option that asked for help."""
    lines = _ANSI_ESCAPE.sub("", output[:MAX_HELP].decode(errors="replace")).split("\n")
    return "\n".join(line for number, line in enumerate(lines) if number > 1 or not _UNKNOWN_OPTION.search(line))


def listed_subcommands(text: str) -> Iterator[str]:
    """Yields the names and aliases that stand under a heading such as "Commands:"."""
    in_section = False
    indent: int | None = None  # of the section's entries. Deeper lines continue a description.
    for line in text.expandtabs().split("\n"):
        heading = _COMMANDS_HEADING.match(line) if not (in_section and line[:1].isspace()) else None
        if heading:
            in_section = True
            indent = None
            line = " " * heading.start(1) + heading[1] if heading[1] else ""
        if not in_section or not line.strip():
            continue
        depth = len(line) - len(line.lstrip())
        if depth == 0:
            in_section = bool(_GROUP_TITLE.fullmatch(line.strip()))
            indent = None
            continue
        indent = depth if indent is None else indent
        entry = _COMMAND_ENTRY.match(line)
        if entry and depth <= indent + 2:
            yield from re.split(r", ?|\|", entry[1])


def subcommands_in_usage(text: str, program_names: Sequence[str]) -> Iterator[str]:
    """Yields each plain word that follows the program's name in a usage line or an example."""
    names = "|".join(map(re.escape, program_names))
    yield from re.findall(rf"(?im)^\W*(?:usage: *)?\S*(?:{names}) +([a-z][a-z-]+)(?= *$| +[-<\[A-Z])", text)


def usage_lines(text: str, program_names: Sequence[str], path: Sequence[str]) -> tuple[Usage, ...]:
    """The parameters of each usage line of the command at `path`."""
    names = "|".join(map(re.escape, program_names))
    start = rf"\S*(?:{names})\S*" + "".join(rf"(?: +\[[^]]*\])* +{re.escape(word)}" for word in path)
    unwrapped = _WRAPPED_USAGE.sub(" ", text[:MAX_HELP])
    sections = _USAGE_SECTION.findall(unwrapped + "\n\nend")
    lines = (line for section in sections for line in re.findall(rf"(?m){start}(?: +(.*))?$", section))
    return tuple(dict.fromkeys(tuple(_parameters(line)) for line in lines))[:MAX_USAGES]


def _parameters(line: str) -> Iterator[Parameter]:
    """Of alternatives, only the first is taken. Optional options are left out, as the option table has them."""
    tokens = _USAGE_TOKEN.findall(re.split(r" {3}|\t| #(?!])", line)[0])
    groups: list[str] = []  # the open brackets
    skip_depth: int | None = None  # tokens are skipped until the group at this depth closes
    position = 0
    while position < len(tokens):
        token = tokens[position]
        position += 1
        if token in "[({":
            groups.append(token)
        elif token in "])}":
            skip_depth = None if skip_depth == len(groups) else skip_depth
            groups = groups[:-1]
        elif skip_depth is not None:
            continue
        elif token == "|":
            skip_depth = len(groups) or None
            position += 0 if groups else 1
        elif token.startswith("-") and "[" in groups:
            skip_depth = len(groups)
        elif re.match(r"--?\w", token):
            option, _, value = token.partition("=")
            if not value and position < len(tokens) and re.fullmatch(r"<.*>|[A-Z_]+", tokens[position]):
                value = tokens[position]
                position += 1
            yield Parameter(value.strip("<>"), option)
        elif (name := token.strip("<>.,")) and re.match(r"\w", name) and not _NOT_AN_OPERAND.fullmatch(name):
            yield Parameter(name, optional="[" in groups)
