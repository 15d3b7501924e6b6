"""Which of a project's programs is the one to test."""

from collections.abc import Sequence

from fuzzgen.errors import InputError
from fuzzgen.init.project import SIDELINES, Name, Project, lies_in
from fuzzgen.init.survey import manual_pages
from fuzzgen.init.systems import BuildTarget


def rank(project: Project, targets: Sequence[BuildTarget], wanted: str | None) -> list[BuildTarget]:
    """Best first: the one that is `wanted`, by name or path; then by the project's name, and by having a manual."""

    def is_wanted(target: BuildTarget) -> bool:
        return wanted is not None and Name(wanted) in (target.executable, Name(target.executable.name))

    def merit(target: BuildTarget) -> tuple[bool, ...]:
        name, title = target.executable.name.lower(), project.name.lower()
        central = not lies_in(target.home / name, SIDELINES) and "test" not in name.replace(title, "")
        documented = bool(manual_pages(project, name))
        return is_wanted(target), central, name == title, name in title, documented, title in name

    if wanted is not None and not any(map(is_wanted, targets)):
        names = ", ".join(str(target.executable) for target in targets)
        raise InputError(f"--executable: the project has no program {wanted!r}: choose from {names}")
    return sorted(targets, key=merit, reverse=True)
