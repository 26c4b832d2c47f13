import psutil
import pytest

from nearkin.core.limits import usable_memory

LIMIT = 2**28


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": LIMIT}),
        ("0::/job/step", {"job/memory.max": LIMIT, "job/step/memory.max": "max"}),
        ("5:cpu,cpuacct:/pod\n4:memory:/pod", {"memory/memory.limit_in_bytes": LIMIT}),
        (
            "4:memory:/job\n0::/",
            {"memory/memory.limit_in_bytes": 2**63 - 1, "memory/job/memory.limit_in_bytes": LIMIT},
        ),
    ],
)
def test_memory_is_the_least_that_a_control_group_allows(tmp_path, groups, files):
    paths = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in {"proc/self/cgroup": groups, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_memory(tmp_path) == LIMIT


def test_without_control_groups_memory_is_the_machines(tmp_path):
    assert usable_memory(tmp_path) == psutil.virtual_memory().total
