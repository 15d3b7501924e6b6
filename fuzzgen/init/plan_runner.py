"""Tries the plans in order, and finds the Debian packages that a failed one lacks."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from fuzzgen.init.apt_file import NoIndex, find_packages
from fuzzgen.init.attempt import Attempt, InitContext, try_plan
from fuzzgen.init.build_errors import Missing, find_missing
from fuzzgen.init.systems import Plan
from fuzzgen.sandbox import NoSandboxAvailable

MAX_IMAGES = 12  # for one plan. A build often stops at the first thing that it lacks.


@dataclass(frozen=True)
class Diagnosis:
    """What a failed build could not find."""

    missing: tuple[Missing, ...] = ()
    packages: tuple[str, ...] = ()  # that would supply it
    no_index: str | None = None  # why apt-file could not be asked


def first_that_builds(context: InitContext, plans: Sequence[Plan], on_host: bool) -> Attempt:
    """Returns the first attempt that builds, or else the failure of the likeliest plan.

    Unless builds run `on_host`, the packages that a plan lacks are added to its image.
    """
    failures: list[Attempt] = []
    for plan in plans:
        if plan.only_after and not any(plan.only_after.search(failure.output) for failure in failures):
            continue
        context.say(f"trying {plan.system}{plan.variant and ', '}{plan.variant}")
        if not on_host:
            added = [name for each in failures if each.plan.system == plan.system for name in each.plan.packages]
            attempt = _try_adding_packages(context, with_packages(plan, added))
        else:
            attempt = try_plan(context, plan)
        if attempt.failure is None:
            return attempt
        failures.append(attempt)
    # A plan with `only_after` gets past the cause of an earlier failure, so its own failure says more.
    same_system = [failure for failure in failures if failure.plan.system == failures[0].plan.system]
    draft = next((failure for failure in reversed(same_system) if failure.plan.only_after), failures[0])
    return replace(draft, output="\n".join(failure.output for failure in same_system))


def diagnose(failed: Attempt, present: Collection[str]) -> Diagnosis:
    """`present` are the packages that the build had."""
    missing = find_missing(failed.output)
    try:
        found = find_packages(missing, present)
    except NoIndex as error:
        return Diagnosis(tuple(missing), no_index=str(error))
    packages = tuple(sorted(set(found.values())))
    return Diagnosis(tuple(each for each in missing if each in found), packages)


def with_packages(plan: Plan, packages: Iterable[str]) -> Plan:
    return replace(plan, packages=tuple(sorted({*plan.packages, *packages})))


def _try_adding_packages(context: InitContext, plan: Plan) -> Attempt:
    attempt = try_plan(context, plan)
    for _ in range(MAX_IMAGES):
        diagnosis = diagnose(attempt, attempt.plan.packages)
        if not diagnosis.packages:
            break
        lacks = ", ".join(map(str, diagnosis.missing))
        context.say(f"the build lacks {lacks}: adding {' '.join(diagnosis.packages)}, and trying again")
        try:
            attempt = try_plan(context, with_packages(attempt.plan, diagnosis.packages))
        except NoSandboxAvailable as error:  # the image is of another release than apt-file's index
            context.say(str(error))
            break
    return attempt
