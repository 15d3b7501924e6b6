"""Renders the Jinja templates in a package's `templates` folder, with the same settings for every package."""

import shlex
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fuzzgen.harness import printable

if TYPE_CHECKING:
    from jinja2 import Environment


class Templates:
    """An undefined variable is an error. Every template has the filter `quote`, for shell words."""

    def __init__(self, package: str, html: bool = False, **filters: Callable[..., Any]) -> None:
        """With `html`, values are escaped, and their control characters are spelled out."""
        self._package = package
        self._html = html
        self._filters = filters

    def render(self, template: str, /, **values: object) -> str:
        """Renders `templates/<template>.jinja`, and strips the white space around the result."""
        return self._environment.get_template(f"{template}.jinja").render(values).strip()

    @cached_property
    def _environment(self) -> "Environment":
        from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import

        environment = Environment(
            loader=PackageLoader(self._package),
            autoescape=self._html,
            finalize=_printable if self._html else None,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        environment.filters.update(self._filters, quote=shlex.quote)
        return environment


def _printable(value: object) -> object:
    return printable(value, keep="\n\t") if type(value) is str else value  # `Markup` is a str too, and is left alone
