"""Linux's control groups, with folders that stand in for /proc and /sys on a host of 64 cores."""

import os

import psutil
import pytest

from padless.host import cores
from padless.training import sizing

V2 = "30 25 0:26 {root} {sys} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 25 0:27 {root} {sys}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 25 0:28 {root} {sys}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 25 0:29 {root} {sys}/memory rw - cgroup cgroup rw,memory\n"
)


@pytest.fixture
def contain(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "OWN_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64)

    def contain(mounts, root, group, files):
        members = ["0:"] if mounts is V2 else ["3:cpuset", "2:cpu,cpuacct", "1:memory"]
        (tmp_path / "cgroup").write_text("".join(f"{member}:{group}\n" for member in members))
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, sys=tmp_path / "sys"))
        for name, text in files.items():
            (tmp_path / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "sys" / name).write_text(f"{text}\n")

    return contain


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("mounts", "root", "group", "files", "expected"),
    [
        (V2, "/", "/", {"cpu.max": "200000 100000"}, 2),
        (V2, "/", "/", {"cpu.max": "max 100000"}, 64),
        (V2, "/", "/", {"cpu.max": "10000 100000"}, 1),
        (V2, "/", "/pod/job", {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        (V2, "/", "/pod/job", {"pod/cpu.max": "800000 100000", "pod/job/cpu.max": "200000 50000"}, 4),
        (V1, "/docker/f00", "/docker/f00", quota("cpu", 200000), 2),
        (V1, "/docker/f00", "/docker/f00/job", quota("cpu", 800000) | quota("cpu/job", 300000), 3),
        (V1, "/", "/slurm/job", quota("cpu/slurm", 500000) | quota("cpu/slurm/job", -1), 5),
        (V1, "/", "/mine", quota("cpu/mine", -1) | quota("cpu/other", 100000), 64),
    ],
)
def test_the_tightest_quota_around_the_process_counts(contain, mounts, root, group, files, expected):
    contain(mounts, root, group, files)
    assert cores.usable_cores() == expected


def test_with_no_control_groups_all_physical_cores_count(contain):
    assert cores.usable_cores() == 64


@pytest.mark.parametrize(
    ("mounts", "files"),
    [
        (V2, {"pod/memory.max": 10**8, "pod/job/memory.max": "max"}),
        (V1, {"memory/pod/memory.limit_in_bytes": 10**9, "memory/pod/job/memory.limit_in_bytes": 10**8}),
    ],
)
def test_the_tightest_memory_limit_counts(contain, mounts, files):
    contain(mounts, "/", "/pod/job", files)
    assert sizing.capacity("cpu") == 10**8
