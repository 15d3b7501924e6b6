"""The conditions that may differ on a machine that runs the suite. A test must not depend on them."""

from dataclasses import dataclass, replace

from fuzzgen.harness import Order

# A case that flakes one time in four gives 25 equal results with probability 0.75**25 + 0.25**25, or 1 in 1,329.
DEFLAKE_RUNS = 25
# Enough to try each machine once. It is for a case that runs only code which fully deflaked cases run too.
QUICK_DEFLAKE_VARIATIONS = 3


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

    def machine(self) -> "Conditions":
        """The part that is fixed when a worker starts."""
        return replace(self, clock=0, folder="case")


BASELINE = Conditions()
_MACHINES = (
    Conditions(executable="/srv/grading/run/a.out", user=0, hostname="ci-7.example.org", cpus=1, order="reversed"),
    Conditions(executable="/x/tool", user=4242, hostname="b", cpus=48, order="shuffled", on_disk=True),
    BASELINE,
)
_FOLDERS = ("graders/tmp/a-rather-long-name-for-a-folder", "z", "one more", "case")
_CLOCK_STEP = ((157 * 24 + 7) * 60 + 11) * 60 + 13  # changes the year, month, weekday, hour, minute and second

# The first differs from BASELINE in nearly every way, so that one run refuses most unfair cases.
VARIATIONS = tuple(
    replace(_MACHINES[n % len(_MACHINES)], folder=_FOLDERS[n % len(_FOLDERS)], clock=(n + 3) * _CLOCK_STEP)
    for n in range(DEFLAKE_RUNS - 1)  # the traced run, under BASELINE, makes up the number
)
