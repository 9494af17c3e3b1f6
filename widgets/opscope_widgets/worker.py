"""Runs the latest of a stream of jobs, on a thread or on the spot."""

import contextvars
import threading
from collections.abc import Callable


class Stopped(BaseException):
    """Raised inside a job that is no longer wanted. No `except Exception` on the way may swallow it."""


class Worker:
    """A job that is still waiting when the next one arrives never runs."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded
        self._lock = threading.Lock()
        self._waiting: Callable[[], None] | None = None
        self._thread: threading.Thread | None = None
        self._stopping = False

    def submit(self, job: Callable[[], None], *, stop_current: bool) -> None:
        if not self._threaded:
            self._stopping = False
            job()
            return
        with self._lock:
            self._waiting = job
            self._stopping |= stop_current
            if self._thread is None:
                self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._drain,), daemon=True)
                self._thread.start()

    def stop(self) -> None:
        self._stopping = True

    def checkpoint(self) -> None:
        if self._stopping:
            raise Stopped

    @property
    def has_waiting(self) -> bool:
        return self._waiting is not None

    def wait(self) -> None:
        try:
            while (thread := self._thread) and thread is not threading.current_thread():
                thread.join()
        except KeyboardInterrupt:
            self.stop()
            raise

    def _drain(self) -> None:
        while True:
            with self._lock:
                job, self._waiting, self._stopping = self._waiting, None, False
                if job is None:
                    self._thread = None
                    return
            job()
