"""Fills in the templates in templates/: the task file, what the model is told, and how adopted tests are run."""

import shlex

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined

from fuzzgen.propose.agent.wording import clip, quoted

WIDEST_LIST = 100  # characters on one line


def fill(template: str, /, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader("fuzzgen.seeding"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(clip=clip, quoted=quoted, toml=as_toml, quote=shlex.quote)
    return templates.get_template(f"{template}.jinja").render(values).strip() + "\n"


def as_toml(value: str | tuple[str, ...], lines: bool = False) -> str:
    """A string stays on one line unless `lines`, and so is safe in a comment too."""
    if isinstance(value, tuple):
        if len(short := f"[{', '.join(map(as_toml, value))}]") <= WIDEST_LIST:
            return short
    elif lines and "\n" in value and "'''" not in value and value.replace("\n", "").isprintable():
        return f"'''\n{value}'''"  # a literal string shows a script's quotes as the shell will see them
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip()
