"""Build systems, each a function from a project to the ways in which it might be built."""

from fuzzgen.init.project import SIDELINES, Project, lies_in
from fuzzgen.init.systems.cargo import cargo
from fuzzgen.init.systems.go import go
from fuzzgen.init.systems.native import native
from fuzzgen.init.systems.plan import BuildTarget, Plan

__all__ = ["BuildTarget", "Plan", "find_plans"]

SYSTEMS = (cargo, go, native)


def find_plans(project: Project) -> list[Plan]:
    """The plans for the language with the most code of its own: a script in Go does not make a Go project."""

    def bulk(plans: list[Plan]) -> int:
        if not plans:
            return -1
        return sum(project.files[name] for name in project.code(plans[0].language) if not lies_in(name, SIDELINES))

    return max((list(system(project)) for system in SYSTEMS), key=bulk)
