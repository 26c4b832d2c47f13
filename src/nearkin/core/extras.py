"""What to say when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that installs the extra."""
    try:
        yield
    except ImportError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the {name} extra. Install it from nearkin's source folder with: "
            f'pip install ".[{name}]"'
        ) from error
