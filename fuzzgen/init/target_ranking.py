"""Chooses which of a project's programs to test."""

from collections.abc import Sequence

from fuzzgen.errors import InputError
from fuzzgen.init.detection import manual_pages
from fuzzgen.init.project import AUXILIARY_FOLDERS, Project, RelativePath, is_inside
from fuzzgen.init.systems import BuildTarget


def rank(project: Project, targets: Sequence[BuildTarget], wanted: str | None) -> list[BuildTarget]:
    """Sorts the targets, best first.

    The one that is `wanted`, by name or path, comes first. The rest are ranked by being outside tests and examples, by
    matching the project's name, and by having a manual.
    """

    def is_wanted(target: BuildTarget) -> bool:
        return wanted is not None and RelativePath(wanted) in (target.executable, RelativePath(target.executable.name))

    def score(target: BuildTarget) -> tuple[bool, ...]:
        name = target.executable.name.lower()
        project_name = project.name.lower()
        is_main = not is_inside(target.source_folder / name, AUXILIARY_FOLDERS) and "test" not in name.replace(
            project_name, ""
        )
        documented = bool(manual_pages(project, name))
        return is_wanted(target), is_main, name == project_name, name in project_name, documented, project_name in name

    if wanted is not None and not any(map(is_wanted, targets)):
        names = ", ".join(str(target.executable) for target in targets)
        raise InputError(f"--executable: the project has no program {wanted!r}: choose from {names}")
    return sorted(targets, key=score, reverse=True)
