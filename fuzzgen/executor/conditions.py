"""The conditions that may differ on a machine that runs the suite. A test must not depend on them."""

from dataclasses import dataclass, replace

from fuzzgen.harness import Order
from fuzzgen.sandbox import Alteration

# A case that flakes one time in four gives 25 equal results with probability 0.75**25 + 0.25**25, or 1 in 1,329.
DEFLAKE_RUNS = 25


@dataclass(frozen=True)
class Conditions:
    clock: int = 0  # seconds ahead of today
    folder: str = "case"
    executable: str = "/opt/gold/executable"
    user: int = 1000
    hostname: str = "fuzzgen"
    cpus: int | None = None
    order: Order = "sorted"
    on_disk: bool = False
    alteration: Alteration | None = None

    def machine(self) -> "Conditions":
        """The part that is fixed when a worker starts."""
        return replace(self, clock=0, folder="case", alteration=None)


BASELINE = Conditions()
_MACHINES = (
    Conditions(executable="/srv/grading/run/a.out", user=0, hostname="ci-7.example.org", cpus=1, order="reversed"),
    Conditions(executable="/x/tool", user=4242, hostname="b", cpus=48, order="shuffled", on_disk=True),
    BASELINE,
)
_FOLDERS = ("graders/tmp/a-rather-long-name-for-a-folder", "z", "one more", "case")
_CLOCK_STEP = ((157 * 24 + 7) * 60 + 11) * 60 + 13  # changes the year, month, weekday, hour, minute and second

# What a trace cannot show to matter: clocks are read without a system call, and every runtime asks for the rest.
ALWAYS_ALTERED = Conditions(
    alteration=Alteration(frozenset({"date", "elapsed", "uptime", "file times", "limits", "cpus"}))
)


def variation(number: int) -> Conditions:
    """The conditions of a case's numbered rerun. Any three in a row try each machine."""
    clock = (number % (DEFLAKE_RUNS - 1) + 3) * _CLOCK_STEP
    return replace(_MACHINES[number % len(_MACHINES)], folder=_FOLDERS[number % len(_FOLDERS)], clock=clock)


# The first differs from BASELINE in nearly every way, so that one run refuses most unfair cases.
VARIATIONS = tuple(map(variation, range(DEFLAKE_RUNS - 1)))  # the traced run, under BASELINE, makes up the number
