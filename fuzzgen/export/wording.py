"""Fills in the scripts and the Dockerfile in templates/."""

import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined

from fuzzgen.replay import Entry


def fill(template: str, /, **values: object) -> Entry:
    templates = Environment(
        loader=PackageLoader("fuzzgen.export"), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters.update(quote=shlex.quote)
    text = templates.get_template(f"{template}.jinja").render(values)
    return Entry(data=text.encode(), mode=0o755 if text.startswith("#!") else 0o644)
