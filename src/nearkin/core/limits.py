"""The largest inputs that nearkin accepts, checked before anything is allocated."""

import math
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MAX_REFERENCES = 2**31 - 2**20  # the kernels number rows in 32 bits, with room for padding
MAX_FEATURES = 2**24  # of dense input
MAX_CLASSES = 2**20
MAX_LINE = 2**24  # characters in a line of delimited text
MAX_COLUMNS = 2**20  # of delimited text
MAX_SHEET_CELLS = 2**27


def usable_memory(root: Path = Path("/")) -> int:
    """Return the machine's bytes, or the fewer that a container or a job scheduler allows.

    psutil knows only the machine's. Linux keeps the others in the process's control group and
    in those above it.
    """
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
            own = PurePosixPath(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such limit, or "max"
                    file = root / "sys/fs/cgroup" / controllers / folder / name
                    limits.append(int(file.read_text()))
    return min(limits)


MAX_BYTES = usable_memory()  # of any one result


def check_count(count: int, limit: int, what: str) -> None:
    """Refuse `count` things if that is more than `limit`."""
    if count > limit:
        raise ValueError(f"There are {count:,} {what}, but nearkin takes at most {limit:,}.")


def check_size(shape: tuple[int, ...], item_bytes: int, what: str) -> None:
    """Refuse an array that cannot fit in the memory that this process may use."""
    needed = math.prod(shape) * item_bytes
    if needed > MAX_BYTES:
        raise MemoryError(
            f"{what} of shape {shape} would take {needed / 2**30:,.1f} GiB, but there is only "
            f"{MAX_BYTES / 2**30:,.1f} GiB of memory. Work in smaller batches."
        )
