"""The largest inputs that nearkin accepts, checked before anything is allocated."""

import math
import os

MAX_REFERENCES = 2**31 - 2**20  # the kernels number rows in 32 bits, with room for padding
MAX_FEATURES = 2**24  # of dense input
MAX_CLASSES = 2**20
MAX_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")  # of any one result


def check_count(count: int, limit: int, what: str) -> None:
    """Refuse `count` things if that is more than `limit`."""
    if count > limit:
        raise ValueError(f"There are {count:,} {what}, but nearkin takes at most {limit:,}.")


def check_size(shape: tuple[int, ...], item_bytes: int, what: str) -> None:
    """Refuse an array that cannot fit in this machine's memory."""
    needed = math.prod(shape) * item_bytes
    if needed > MAX_BYTES:
        raise MemoryError(
            f"{what} of shape {shape} would take {needed / 2**30:,.1f} GiB, but this machine has "
            f"{MAX_BYTES / 2**30:,.1f} GiB. Work in smaller batches."
        )
