"""All that may differ on a grader's machine, and the variations of it that a case must not notice."""

from dataclasses import dataclass, replace

from fuzzgen.engine.verdict import Why
from fuzzgen.replay import Order

# A case that flakes one time in four gives 25 equal results with probability 0.75**25 + 0.25**25, or 1 in 1,329.
UNANIMOUS_RUNS = 25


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


# What to tell the user when changing one field alone changes a result.
CAUSES = {
    "clock": (Why.DATE, "the date"),
    "folder": (Why.PLACE, "where the working folder lies"),
    "executable": (Why.PLACE, "where the executable lies"),
    "user": (Why.USER, "the user"),
    "hostname": (Why.MACHINE, "the host name"),
    "cpus": (Why.MACHINE, "the number of CPUs"),
    "order": (Why.FILE_ORDER, "the order in which files were made"),
    "on_disk": (Why.FILE_ORDER, "the file system, and the order in which it lists files"),
}

USUAL = Conditions()
_MACHINES = (
    Conditions(executable="/srv/grading/run/a.out", user=0, hostname="ci-7.example.org", cpus=1, order="reversed"),
    Conditions(executable="/x/tool", user=4242, hostname="b", cpus=48, order="shuffled", on_disk=True),
    USUAL,
)
_FOLDERS = ("graders/tmp/a-rather-long-name-for-a-folder", "z", "one more", "case")
_STRIDE = ((157 * 24 + 7) * 60 + 11) * 60 + 13  # changes the year, month, weekday, hour, minute and second

# The first differs from USUAL in nearly every way, so that one run finds most faults.
VARIED = tuple(
    replace(_MACHINES[n % len(_MACHINES)], folder=_FOLDERS[n % len(_FOLDERS)], clock=(n + 3) * _STRIDE)
    for n in range(UNANIMOUS_RUNS - 1)  # the traced run, under USUAL, is the last
)
