"""Finds how many CPUs this process may use, by its affinity and by the quotas of its control groups.

The files are described in cgroups(7), proc_pid_mountinfo(5) and the kernel's admin-guide/cgroup-v2.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

THIS_PROCESS = Path("/proc/self")


@dataclass(frozen=True, order=True)
class Quota:
    cpus: float
    group: int  # the inode of the control group, which is the same in every namespace


@dataclass(frozen=True)
class CpuLimits:
    """Processes on one machine whose limits are equal compete for the same CPUs."""

    affinity: frozenset[int]
    quota: Quota | None

    @property
    def cores(self) -> int:
        """The number of processes that can be kept busy. A fraction of a CPU counts as one."""
        if self.quota is None:
            return len(self.affinity)
        return min(len(self.affinity), math.ceil(self.quota.cpus))


def cores() -> int:
    return cpu_limits().cores


def cpu_limits() -> CpuLimits:
    affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    quotas = filter(None, map(_read_quota, _control_groups()))
    return CpuLimits(frozenset(affinity), min(quotas, default=None))


def _control_groups() -> Iterator[Path]:
    """Yields the folders of the groups that may limit this process's CPU time: its own, and their visible ancestors."""
    try:
        memberships = os.fsdecode((THIS_PROCESS / "cgroup").read_bytes()).splitlines()
        mounts = os.fsdecode((THIS_PROCESS / "mountinfo").read_bytes()).split("\n")
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        for mounted_group, mount_point in _hierarchies(mounts, "cgroup" if controllers else "cgroup2"):
            if Path(group).is_relative_to(mounted_group):
                relative = Path(group).relative_to(mounted_group)
                yield from (mount_point / each for each in (relative, *relative.parents))


def _hierarchies(mounts: list[str], file_system: str) -> Iterator[tuple[str, Path]]:
    """Yields the group at the root of each mount that can hold CPU quotas, and the mount point."""
    for mount in mounts:
        location, _, description = mount.partition(" - ")
        kind, *_, options = description.split(" ") if description else ("", "")
        if kind == file_system and (kind == "cgroup2" or "cpu" in options.split(",")):
            mounted_group, mount_point = location.split(" ")[3:5]
            yield mounted_group, Path(mount_point)


def _read_quota(group: Path) -> Quota | None:
    """Returns None for a group without a quota, which version 2 writes as "max" and version 1 as -1."""
    try:
        if (group / "cpu.max").exists():
            allowed, period = (group / "cpu.max").read_text().split()
        else:
            allowed = (group / "cpu.cfs_quota_us").read_text()
            period = (group / "cpu.cfs_period_us").read_text()
        cpus = int(allowed) / int(period)
        return Quota(cpus, group.stat().st_ino) if cpus > 0 else None
    except (OSError, ValueError):
        return None
