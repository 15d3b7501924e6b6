"""The build systems. Each is a function that yields the plans by which a project might be built."""

from fuzzgen.init.project import AUXILIARY_FOLDERS, Project, is_inside
from fuzzgen.init.systems.cargo import cargo
from fuzzgen.init.systems.go import go
from fuzzgen.init.systems.native import native
from fuzzgen.init.systems.plan import BuildTarget, Plan

__all__ = ["BuildTarget", "Plan", "find_plans"]

SYSTEMS = (cargo, go, native)


def find_plans(project: Project) -> list[Plan]:
    """Returns the plans for the language with the most first-party code, so one Go script makes no Go project."""

    def code_size(plans: list[Plan]) -> int:
        if not plans:
            return -1
        return sum(
            project.files[name] for name in project.code(plans[0].language) if not is_inside(name, AUXILIARY_FOLDERS)
        )

    return max((list(system(project)) for system in SYSTEMS), key=code_size)
