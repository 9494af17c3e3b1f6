"""Lets long work go a chunk at a time and report how far it is, and lets whoever watches stop it by raising."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np

Watcher = Callable[[str, float], None]
T = TypeVar("T")

# Short enough that its temporaries stay in cache, and long enough to outweigh Python's own work on it.
_CHUNK, _FIRST_CHUNK = 1 << 16, 1 << 10
SHARED_FROM, _MOST_CORES = 1 << 19, 4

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


@contextmanager
def as_stage(stage: str, fraction: float) -> Iterator[None]:
    """Whatever reports progress inside shows as this one step, and can still be stopped."""
    outside = copy_context()
    report(stage, fraction)
    with watching(lambda *_: outside.run(report, stage, fraction)):
        yield


def chunks(stage: str, total: int, size: int) -> Iterator[slice]:
    """Slices that cover `total` items, at least one, with a report before each."""
    for start in range(0, max(total, 1), size):
        report(stage, start / max(total, 1))
        yield slice(start, min(start + size, total))


def over_chunks(stage: str, total: int, work: Callable[[slice], T]) -> list[T]:
    """NumPy's work on each slice of `total` items, in order and without its warnings. Several cores share a large one.

    The first slice goes alone, so whatever `work` computes lazily is computed once, and on this thread.
    """
    if total < SHARED_FROM or (cores := min(os.cpu_count() or 1, _MOST_CORES)) == 1:
        with np.errstate(all="ignore"):
            return [work(chunk) for chunk in chunks(stage, total, _CHUNK)]
    report(stage)
    quietly = np.errstate(all="ignore")(work)
    done, pool = [quietly(slice(0, _FIRST_CHUNK))], ThreadPoolExecutor(cores)
    rest = [slice(start, min(start + _CHUNK, total)) for start in range(_FIRST_CHUNK, total, _CHUNK)]
    try:
        for result in pool.map(quietly, rest):
            report(stage, len(done) / len(rest))
            done.append(result)
    finally:
        pool.shutdown(cancel_futures=True)
    return done


_DELAY_SECONDS = 1.0


def bar(**options: Any) -> Any:
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    # A notebook would leave a red band where stderr had the bar.
    stream = sys.stdout if in_notebook else sys.stderr
    return tqdm(
        **{"delay": _DELAY_SECONDS, **options}, file=stream, leave=False, disable=not (in_notebook or stream.isatty())
    )


@contextmanager
def stage_bar() -> Iterator[None]:
    """Shows the stages of one run, unless someone is watching them already."""
    start = time.monotonic()
    shown: list[Any] = []

    def show(stage: str, fraction: float) -> None:
        if not shown and time.monotonic() - start > _DELAY_SECONDS:
            shown.append(bar(total=1.0, delay=0, miniters=0, bar_format="{desc}: {percentage:3.0f}%|{bar}|"))
        for one in shown:
            one.set_description_str(stage, refresh=False)
            one.update(fraction - one.n)

    try:
        with watching(_watcher.get() or show):
            yield
    finally:
        for one in shown:
            one.close()
