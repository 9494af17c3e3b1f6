"""Work handed to any `concurrent.futures.Executor`, or done here without one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from ..devices import find_device
from ..errors import OpscopeError, UnsupportedError

T = TypeVar("T")

# Enough to keep a cluster busy, and few enough that an interrupt leaves little behind.
_IN_FLIGHT = 256


def each(
    function: Callable[[Any], T], items: Iterable[Any], executor: Executor | None
) -> Generator[T | Exception, None, None]:
    """The function's value for each item, in order. Where an executor could not give one, its exception."""
    if executor is None:
        yield from map(function, items)
        return
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(_submitted(executor, function, item))
            if len(pending) == _IN_FLIGHT:
                yield _outcome(pending)
        while pending:
            yield _outcome(pending)
    finally:
        for future in pending:
            future.cancel()


def _submitted(executor: Executor, function: Callable[[Any], T], item: Any) -> Future[T]:
    try:
        return executor.submit(function, item)
    except Exception as problem:  # A broken pool, or work that cannot be pickled.
        refused: Future[T] = Future()
        refused.set_exception(problem)
        return refused


def _outcome(pending: deque[Future[T]]) -> T | Exception:
    outcome: T | Exception
    try:
        outcome = pending[0].result()
    except OpscopeError as problem:
        outcome = problem
    except Exception as problem:
        outcome = OpscopeError(f"The executor gave no result. {type(problem).__name__}: {problem}", field="executor")
    pending.popleft()
    return outcome


def devices_for(device: Any, executor: Executor | None) -> list[Any]:
    """One device or a list, as the work should carry them. A worker looks a name up among its own adapters."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise OpscopeError(
            f"executor is a concurrent.futures.Executor; got {type(executor).__name__}.", field="executor"
        )
    if type(executor).__name__ == "Client" and hasattr(executor, "get_executor"):
        raise OpscopeError("Pass the Dask client's executor: executor=client.get_executor().", field="executor")
    specs = list(device) if isinstance(device, list | tuple) else [device]
    if not specs:
        raise OpscopeError("The list of devices is empty. Leave it out, or name one.", field="device")
    return [_portable(spec) if executor else _found(spec) for spec in specs]


def _found(spec: Any) -> Any:
    try:
        return find_device(spec)
    except UnsupportedError:
        return spec  # The work itself will say that there is no adapter.


def _portable(spec: Any) -> Any:
    if spec is None or (isinstance(spec, str) and spec.strip().lower().partition(":")[0] == "wgpu"):
        return spec
    device = find_device(spec)
    if device.name.startswith("wgpu:"):
        return f"wgpu:{device.description}"  # Its number would mean another adapter on another machine.
    return device.name if device.name.startswith(("numpy", "torch")) else device


def name_of(thing: Any) -> str:
    """Of a device, a route, an op or a user's function."""
    return str(getattr(thing, "name", getattr(thing, "__name__", thing)))


def whose(route: Any) -> str:
    """For a summary, since a forgotten route= tests opscope and not the user's kernel."""
    return "your" if callable(route) or getattr(route, "own", False) else "opscope's"
