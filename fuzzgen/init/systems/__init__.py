"""The build systems. Each is a function that yields the plans by which a project might be built."""

from fuzzgen.init.project import AUXILIARY_FOLDERS, NATIVE_LANGUAGES, Project, is_inside
from fuzzgen.init.systems.cargo import cargo
from fuzzgen.init.systems.go import go
from fuzzgen.init.systems.native import native
from fuzzgen.init.systems.plan import BuildTarget, Plan

__all__ = ["BuildTarget", "Plan", "find_plans"]

SYSTEMS = (cargo, go, native)


def find_plans(project: Project, language: str | None = None) -> list[Plan]:
    """Returns the plans of the build system for `language`, or else of the one with the most first-party code.

    Another system's plans follow if they build a program that is named after the project. So one Go script makes no Go
    project, and a Rust project still builds if it holds much C that it does not compile.
    """

    def likelihood(plans: list[Plan]) -> tuple[bool, int]:
        languages = NATIVE_LANGUAGES if plans[0].language in NATIVE_LANGUAGES else (plans[0].language,)
        code = [name for name in project.code(*languages) if not is_inside(name, AUXILIARY_FOLDERS)]
        return language in languages, sum(project.files[name] for name in code)

    def builds_namesake(plan: Plan) -> bool:
        return any(target.executable.name.lower() == project.name.lower() for target in plan.targets)

    found = sorted(filter(None, (list(system(project)) for system in SYSTEMS)), key=likelihood, reverse=True)
    if not found:
        return []
    return [*found[0], *(plan for plans in found[1:] for plan in plans if builds_namesake(plan))]
