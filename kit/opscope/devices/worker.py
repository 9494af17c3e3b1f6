"""The process that runs users' shaders. `isolation` starts it, and it ends when its parent does."""

import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from typing import IO, Any

from ..errors import OpscopeError, ShaderError
from ..limits import explaining_memory
from ..tensors import Array
from .device import Tensor
from .plan import Plan
from .timed_runs import Timer
from .webgpu import WebGpuDevice, adapters


def _execute(device: WebGpuDevice, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Array]:
    device.execute(plan, inputs, outputs)
    return [output.storage for output in outputs]


_timers: dict[str, Timer] = {}


def _open_timer(device: WebGpuDevice, _: Plan, key: str, *arguments: Any) -> None:
    _timers[key] = Timer(device, *arguments)


def _use_timer(_: WebGpuDevice, __: Plan, key: str, method: str, index: int) -> Any:
    if key not in _timers:
        raise ShaderError("Another run stopped the process that was timing these routes. Profile again.")
    return getattr(_timers[key], method)(index)


def _close_timer(_: WebGpuDevice, __: Plan, key: str) -> None:
    if timer := _timers.pop(key, None):
        timer.__exit__(None, None, None)


_METHODS: dict[str, Callable[..., Any]] = {
    "start": lambda device: device.execute(Plan(()), [], []),
    "execute": _execute,
    "open_timer": _open_timer,
    "use_timer": _use_timer,
    "close_timer": _close_timer,
}


def _listen(pipe: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """Keeps reading while a shader runs, so that even a hung one ends with the parent."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    except MemoryError:
        print("It ran out of memory for the tensors.", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def _answer(method: str, identity: tuple[str, str], *arguments: Any) -> Any:
    name, description = identity
    found = sorted((one for one in adapters() if one.description == description), key=lambda one: one.name != name)
    if not found:
        return OpscopeError(f"The process that runs shaders cannot find the adapter {description}.", field="device")
    found[0].may_be_lost = False  # This is the process that may end with it.
    try:
        with explaining_memory():
            return _METHODS[method](found[0], *arguments)
    except OpscopeError as problem:
        return problem


def _serve(pipe: IO[bytes], replies: IO[bytes]) -> None:
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
    while True:
        pickle.dump(_answer(*requests.get()), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


if __name__ == "__main__":
    # Drivers print, and nothing but replies may go down the pipe.
    with os.fdopen(os.dup(0), "rb") as incoming, os.fdopen(os.dup(1), "wb") as outgoing:
        os.dup2(2, 1)
        # On Windows, a DLL that asks about stdin as it loads would wait for the thread that is reading it.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _serve(incoming, outgoing)
