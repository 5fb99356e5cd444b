"""How many cores this process may use, and the limits that Linux's control groups put on it."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

OWN_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """Physical cores, since a core's second thread has no vector unit of its own, within any CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [allowed, psutil.cpu_count(logical=False) or allowed]
    for group in control_groups("cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:  # version 2, and version 1
            with suppress(OSError, ValueError):  # the other version, or "max"
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits)


def control_groups(controller: str) -> list[Path]:
    """The folders of this process's group and of the groups around it, whose limits all apply."""
    try:
        memberships = os.fsdecode((OWN_PROCESS / "cgroup").read_bytes()).splitlines()
        mounts = os.fsdecode((OWN_PROCESS / "mountinfo").read_bytes()).splitlines()
    except OSError:  # not Linux
        return []
    own = {}  # by the type of file system
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            own["cgroup2"] = Path(group)
        elif controller in controllers.split(","):
            own["cgroup"] = Path(group)
    folders = []
    for mount in mounts:
        place, _, source = mount.partition(" - ")
        kind, options = source.partition(" ")[0], source.rpartition(" ")[2].split(",")
        if kind in own and (kind == "cgroup2" or controller in options):
            root, mount_point = place.split(" ")[3:5]
            # A container's mount shows only the groups from its own down.
            below = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            folders += [mount_point / group for group in (below, *below.parents)]
    return folders
