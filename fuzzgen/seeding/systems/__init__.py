"""Build systems, each a function from a project to the ways in which it might be built."""

from fuzzgen.seeding.project import SIDELINES, Project, lies_in
from fuzzgen.seeding.systems.cargo import cargo
from fuzzgen.seeding.systems.go import go
from fuzzgen.seeding.systems.native import native
from fuzzgen.seeding.systems.plan import Plan, Target

__all__ = ["Plan", "Target", "find_plans"]

SYSTEMS = (cargo, go, native)


def find_plans(project: Project) -> list[Plan]:
    """The plans for the language with the most code of its own: a script in Go does not make a Go project."""

    def bulk(plans: list[Plan]) -> int:
        if not plans:
            return -1
        return sum(project.files[name] for name in project.code(plans[0].language) if not lies_in(name, SIDELINES))

    return max((list(system(project)) for system in SYSTEMS), key=bulk)
