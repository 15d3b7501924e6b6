"""Renders the templates in templates/: the task file, and the prompts that ask a model to repair a build."""

import tomli_w

from fuzzgen.proposers.agent.prompts import clip, quoted
from fuzzgen.templating import Templates

MAX_LIST_WIDTH = 100  # characters on one line


def render(template: str, /, **values: object) -> str:
    return _TEMPLATES.render(template, **values) + "\n"


def as_toml(value: str | tuple[str, ...], lines: bool = False) -> str:
    """Formats a value as TOML. Unless `lines` is set, a string stays on one line, so it is safe in a comment."""
    if isinstance(value, tuple):
        one_line = f"[{', '.join(map(as_toml, value))}]"
        if len(one_line) <= MAX_LIST_WIDTH:
            return one_line
    elif lines and "\n" in value and "'''" not in value and value.replace("\n", "").isprintable():
        return f"'''\n{value}'''"  # a literal string shows a script's quotes as the shell will see them
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip()


_TEMPLATES = Templates("fuzzgen.init", clip=clip, quoted=quoted, toml=as_toml)
