"""Lets long work report how far it is, and lets whoever watches stop it by raising."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(stage: str, fraction: float = 0.0) -> None:
    watcher = _watcher.get()
    if watcher:
        watcher(stage, fraction)


def chunks(stage: str, total: int, size: int) -> Iterator[slice]:
    """Slices that cover `total` items, at least one, with a report before each."""
    for start in range(0, max(total, 1), size):
        report(stage, start / max(total, 1))
        yield slice(start, min(start + size, total))
