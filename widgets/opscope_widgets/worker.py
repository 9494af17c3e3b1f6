"""Runs the latest of a stream of jobs, on a thread or on the spot."""

import contextvars
import threading
from collections.abc import Callable

from opscope import views

_POLL_SECONDS = 0.02


class Stopped(BaseException):
    """Raised inside a job that is no longer wanted. No `except Exception` on the way may swallow it."""


class Worker:
    """A job that is still waiting when the next one arrives never runs."""

    def __init__(self, threaded: bool) -> None:
        self.is_threaded = threaded
        self._lock = threading.Lock()
        self._waiting: Callable[[], None] | None = None
        self._thread: threading.Thread | None = None
        self._stopping = False
        self._needs_page = False

    def submit(self, job: Callable[[], None], *, stop_current: bool) -> None:
        if not self.is_threaded:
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

    def wait(self) -> bool:
        """Whether the jobs have ended. A cell cannot wait for one that needs the page: it would never hear from it."""
        with self._lock:
            self._needs_page = False
        try:
            while (thread := self._thread) and thread is not threading.current_thread():
                thread.join(_POLL_SECONDS)
                if self._needs_page and not views.may_wait():
                    return False
        except KeyboardInterrupt:
            self.stop()
            raise
        return True

    def _waiting_for_page(self) -> None:
        with self._lock:
            self.checkpoint()
            self._needs_page = True

    def _drain(self) -> None:
        while True:
            with self._lock:
                job, self._waiting, self._stopping = self._waiting, None, False
                if job is None:
                    self._thread = None
                    return
            with views.allowing_waits(self._waiting_for_page):
                job()
