"""What Linux says about this process that OpenMP does not know. Elsewhere there is nothing."""

import math
import os

_FORKED_WITHOUT_EXEC = 0x40


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def is_forked_child() -> bool:
    """Whether this process began as a fork, perhaps of one whose OpenMP threads were running."""
    fields_after_name = _read("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields_after_name) and bool(int(fields_after_name[6]) & _FORKED_WITHOUT_EXEC)


def cpu_quota(memberships: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int | None:
    """The tightest CPU quota of this process's cgroups and their parents, rounded up."""
    quotas = []
    for line in _read(memberships).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        while True:
            if controllers:  # version 1
                prefix = f"{root}/cpu{group}/cpu.cfs_"
                limit = (_read(prefix + "quota_us") + " " + _read(prefix + "period_us")).split()
            else:
                limit = _read(f"{root}{group}/cpu.max").split()
            if len(limit) == 2 and limit[0].isdigit():
                quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
            if group == os.path.dirname(group):
                break
            group = os.path.dirname(group)
    return min(quotas, default=None)
