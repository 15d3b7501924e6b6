"""Renders the templates in templates/: the task file, and the prompts that ask a model to repair a build."""

import tomli_w

from fuzzgen.proposers.agent.prompts import clip, quoted
from fuzzgen.templating import Templates

WIDEST_LIST = 100  # characters on one line


def fill(template: str, /, **values: object) -> str:
    return _TEMPLATES.render(template, **values) + "\n"


def as_toml(value: str | tuple[str, ...], lines: bool = False) -> str:
    """A string stays on one line unless `lines`, and so is safe in a comment too."""
    if isinstance(value, tuple):
        if len(short := f"[{', '.join(map(as_toml, value))}]") <= WIDEST_LIST:
            return short
    elif lines and "\n" in value and "'''" not in value and value.replace("\n", "").isprintable():
        return f"'''\n{value}'''"  # a literal string shows a script's quotes as the shell will see them
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip()


_TEMPLATES = Templates("fuzzgen.init", clip=clip, quoted=quoted, toml=as_toml)
