"""Renders the scripts and the Dockerfile in templates/."""

from fuzzgen.harness import Entry
from fuzzgen.templating import Templates

_TEMPLATES = Templates("fuzzgen.export")


def render(template: str, /, **values: object) -> Entry:
    text = _TEMPLATES.render(template, **values) + "\n"
    return Entry(data=text.encode(), mode=0o755 if text.startswith("#!") else 0o644)
