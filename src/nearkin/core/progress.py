"""Let whoever starts a long fit watch it. Nothing is shown unless they ask."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, Token

# Wraps the numbers of a stage's steps, given the stage's name, as a progress bar does.
Watcher = Callable[[range, str], Iterable[int]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def watched(watcher: Watcher) -> Token[Watcher | None]:
    """Within a `with` block, show `watcher` the stages that this thread goes through."""
    return _watcher.set(watcher)


def steps[Step](items: Sequence[Step], stage: str) -> Iterable[Step]:
    """Go through the items of a stage, in view of any watcher."""
    watcher = _watcher.get()
    return items if watcher is None else (items[i] for i in watcher(range(len(items)), stage))
