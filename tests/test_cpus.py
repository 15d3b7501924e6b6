"""CPU quotas, read from copies of the files that each version of cgroups provides."""

import os

import pytest

from fuzzgen.cpus import cores, cpu_limits


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Returns a function that lays out a machine with 64 cores."""
    monkeypatch.setattr("fuzzgen.cpus.THIS_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))

    def lay_out(membership, files, mounted="/", kind="cgroup2 cgroup2 rw"):
        (tmp_path / "cgroup").write_text(f"5:memory:/other\n{membership}\n")
        mounts = f"1 0 8:1 / / rw - ext4 /dev/root rw\n2 1 0:9 {mounted} {tmp_path}/fs rw shared:4 - {kind}\n"
        (tmp_path / "mountinfo").write_text(mounts)
        for name, text in files.items():
            (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "fs" / name).write_text(f"{text}\n")

    return lay_out


@pytest.mark.parametrize(
    ("quota", "expected"), [("max", 64), ("400000", 4), ("250000", 3), ("10000", 1), ("9900000", 64), ("junk", 64)]
)
def test_a_quota_limits_the_cores(machine, quota, expected):
    machine("0::/", {"cpu.max": f"{quota} 100000"})
    assert cores() == expected


def test_the_lowest_quota_among_a_group_and_its_ancestors_holds(machine):
    quotas = {"pod": "200000", "pod/box": "800000", "pod/box/job": "max", "other": "100000"}
    machine("0::/pod/box/job", {f"{group}/cpu.max": f"{quota} 100000" for group, quota in quotas.items()})
    assert cores() == 2


@pytest.mark.parametrize(("quota", "expected"), [(150000, 3), (-1, 64)])
def test_version_1_is_read_in_a_container_that_sees_only_its_own_group(machine, quota, expected):
    files = {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": 50000}
    machine("3:cpu,cpuacct:/docker/abc", files, mounted="/docker/abc", kind="cgroup cgroup rw,cpu,cpuacct")
    assert cores() == expected


def test_equal_quotas_of_different_groups_are_different_limits(machine):
    machine("0::/a", {"a/cpu.max": "200000 100000", "b/cpu.max": "200000 100000"})
    first = cpu_limits()
    machine("0::/b", {})
    assert cpu_limits() != first


def test_without_cgroups_the_affinity_counts(machine):
    assert cores() == 64
