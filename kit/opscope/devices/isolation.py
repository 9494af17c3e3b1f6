"""Runs Plans in a worker process, so that an endless loop or a driver's crash costs one run."""

import atexit
import os
import pickle
import queue
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from .. import progress
from ..errors import OpscopeError, ShaderError
from .device import Device, Tensor
from .plan import Plan
from .shader_device import RunTime
from .shader_errors import lost_error, timeout_error
from .timed_runs import Setup, TimedJob, Timer

_START_SECONDS = 120.0
_POLL_SECONDS = 0.05
# To stop a run is to lose the worker, which takes longer to start again than a short run takes to end.
_UNSTOPPED_SECONDS = 0.5


def _new_log() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError:  # A full disk costs only the worker's last words.
        return Path(os.devnull).open("r+b")


class _WorkerProcess:
    """One child process. Messages are pickles on its own two pipes; no file is ever unpickled."""

    def __init__(self) -> None:
        self._log = _new_log()
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            # Ctrl-C is for the parent to handle.
            start_new_session=True,
        )
        self.opened: set[str] = set()
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        try:
            while True:
                self._replies.put(pickle.load(self.process.stdout))
        except MemoryError:
            self._replies.put(MemoryError)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._replies.put(EOFError)

    def ask(self, request: tuple[Any, ...], seconds: float) -> Any:
        """The reply. Raises TimeoutError when none comes, and EOFError when the process is gone."""
        assert self.process.stdin
        with suppress(OSError):  # A dead worker shows as the end of its replies.
            pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if seconds - left > _UNSTOPPED_SECONDS:
                progress.report("Running")
            with suppress(queue.Empty):
                reply = self._replies.get(timeout=min(left, _POLL_SECONDS))
                if reply is EOFError or reply is MemoryError:
                    raise reply
                return reply
        raise TimeoutError

    def stop(self) -> str:
        """Ends the process, and returns what it printed."""
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self._log.seek(0)
        printed = self._log.read().decode(errors="replace").strip()
        for stream in (self.process.stdin, self.process.stdout, self._log):
            with suppress(OSError):
                stream.close()  # type: ignore[union-attr]
        return printed


_lock = threading.Lock()
_workers: list[_WorkerProcess] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)  # A forked child must not share the parent's pipes.


@atexit.register
def stop_worker() -> str:
    return _workers.pop().stop() if _workers else ""


def call(device: Device, method: str, plan: Plan, *arguments: Any) -> Any:
    """What the function `method` of the worker module returns for this device, within the plan's time limit."""
    progress.report("Running")
    with _lock:
        if _workers and _workers[0].process.poll() is not None:
            stop_worker()
        if not _workers:
            try:
                _workers.append(_WorkerProcess())
            except OSError as problem:
                raise OpscopeError(
                    f"The process that runs shaders cannot start: {problem.strerror}. Close some programs, and retry.",
                    field="route",
                ) from None
        worker, identity = _workers[0], (device.name, device.description)
        try:
            if device.name not in worker.opened:
                worker.ask(("start", identity), _START_SECONDS)
                worker.opened.add(device.name)
            reply = worker.ask((method, identity, plan, *arguments), plan.timeout)
        except TimeoutError:
            stop_worker()
            raise timeout_error(plan) from None
        except EOFError:
            if re.search(r"device is lost|device ?lost", log := stop_worker(), re.IGNORECASE):
                raise lost_error(device.name) from None
            last_words = f" Its last words: {' '.join(log.splitlines()[-4:])[-400:]}" if log else ""
            raise ShaderError(
                f"The process that ran the shader {plan.label!r} died (exit code {worker.process.returncode}): the "
                f"driver crashed, or it was killed. The next run starts a new one.{last_words}",
                field="route",
            ) from None
        except BaseException:
            stop_worker()  # An interrupt. The shader may still be running.
            raise
        if isinstance(reply, OpscopeError):
            if not isinstance(reply, ShaderError):
                stop_worker()  # The device may be lost.
            raise reply
        return reply


def execute_apart(device: Device, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """As `device.execute`."""
    for output, storage in zip(outputs, call(device, "execute", plan, inputs, outputs), strict=True):
        output.storage[...] = storage


class WorkerTimer(Timer):
    """A Timer whose plans all run in the worker, each run under its own time limit. Python functions run here."""

    def __init__(self, device: Device, jobs: Sequence[TimedJob], reloads: bool, recompiles: bool) -> None:
        super().__init__(device, jobs, reloads, recompiles)
        self._key = uuid.uuid4().hex
        # In one message, so that the jobs still share their arrays over there.
        plans = [job if isinstance(job.program, Plan) else None for job in jobs]
        call(device, "open_timer", Plan(()), self._key, plans, reloads, recompiles)

    def warm_up(self, index: int) -> Setup:
        return self._forward("warm_up", index)

    def time_run(self, index: int) -> RunTime:
        return self._forward("time_run", index)

    def _forward(self, method: str, index: int) -> Any:
        if isinstance(plan := self._jobs[index].program, Plan):
            return call(self._device, "use_timer", plan, self._key, method, index)
        return getattr(super(), method)(index)

    def __exit__(self, *_: Any) -> None:
        # A worker that was stopped took the buffers with it. One that lives frees them even after a Cancel.
        if _workers:
            with progress.watching(lambda *_: None):
                call(self._device, "close_timer", Plan(()), self._key)
