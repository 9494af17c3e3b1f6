"""The Explorer's loop, which turns each change of its controls into a picture."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opscope import Case, OpscopeError, views
from opscope.views.browser import device_options, is_browser, with_findings
from opscope.views.controls import Controls, tolerance_from_json
from opscope.views.heatmap import Display
from opscope.views.inspector import follows
from opscope.views.session import Session

from .assets import joined
from .browser import connect
from .line_search import LineSearch
from .worker import Stopped, Worker

_PROGRESS_SECONDS = 0.15
# A picture's head start for each cell. Python's I/O thread, the server and the page all need the processor.
_HEAD_START_SECONDS = 3e-7


class Updates:
    """Sets those traits of `widget` that follow from its controls. Their names start with an underscore."""

    def __init__(self, widget: Any, session: Session, *, threaded: bool) -> None:
        self._widget, self._session, self.worker = widget, session, Worker(threaded)
        # ipywidgets loses updates when two threads set traits at once.
        self.lock = threading.RLock()
        # "open", "profile" or "map": what has been asked of the Speed tab, and not yet begun.
        self.speed_asked = ""
        self.always_shows_speed = False
        self._speed_problem = ""
        self._settled: tuple[Controls, Case, Any] | None = None
        self._is_cancelled = False
        self._shown_at = 0.0
        self._pictures = 0
        self._search = LineSearch()

    def publish(self, **traits: Any) -> None:
        with self.lock, self._widget.hold_sync():
            for name, value in traits.items():
                setattr(self._widget, name, value)

    def submit(self, controls: Controls, display: Display, *, stop_current: bool) -> None:
        op, base = self._session.op, self._session.base
        self.worker.submit(lambda: self._update(controls, op, base, display), stop_current=stop_current)

    def cancel(self) -> None:
        self._is_cancelled = True
        self.worker.stop()

    def run_next_time(self) -> None:
        """Even if the controls are then as they were."""
        self._settled = None

    def locate_next_time(self) -> None:
        self._search = LineSearch(self._session.result)

    def _watch(self, stage: str, fraction: float) -> None:
        self.worker.checkpoint()
        if time.monotonic() - self._shown_at > _PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            self.publish(_progress={"stage": stage, "fraction": fraction})

    def _update(self, controls: Controls, op: Any, base: Case, display: Display) -> None:
        """A result comes on screen whole, in one message, or not at all."""
        self._shown_at, self._is_cancelled = time.monotonic(), False
        session, request = self._session, (controls, base, self._session.own.get(controls.route))

        def keep_last_result(field: str, message: str) -> None:
            session.discard_unshown()
            self.publish(_problem={"field": field, "message": message})
            self._settled = request

        try:
            with views.watching(self._watch):
                if request != self._settled:
                    self._settled = None
                    try:
                        self._run(controls, op, base, display.view)
                    except OpscopeError as problem:
                        keep_last_result(problem.field or "run", str(problem))
                if not self.worker.has_waiting:
                    self._publish_screen(session.screen(display), self._widget._problem if self._settled else {})
                    self._settled = request
                if not self.worker.has_waiting:
                    self._publish_routes(controls, display)
                    self._publish_search(controls, display)
                    self._publish_speed(display)
                    with_findings(session.result)
                    self._publish_follows(display)
        except Stopped:
            if self._settled is None and (self._is_cancelled or not self.worker.has_waiting):
                keep_last_result("run", "Cancelled. The last result stays.")
                if self._is_cancelled and not self.worker.has_waiting:  # Its tab may not have been drawn yet.
                    self.worker.submit(lambda: self._update(controls, op, base, display), stop_current=False)
        except Exception as problem:  # On a thread, nobody else would ever see it.
            keep_last_result("run", f"{type(problem).__name__}: {problem}")
            with suppress(Exception):  # It may be what has just failed.
                self._publish_routes(controls, display)
        finally:
            self.publish(_progress={})

    def _publish_routes(self, controls: Controls, display: Display) -> None:
        """These do not wait for a result: a kernel that fails is still on offer, and has a source to mend."""
        self.publish(_routes=self._session.routes(controls))
        self._publish_source(controls, display)

    def _publish_source(self, controls: Controls, display: Display) -> None:
        if display.tab == "source":
            problem = self._widget._problem["message"] if self._widget._problem.get("field") == "route" else ""
            source = self._search.added_to(self._session.source(controls, problem), self._session.result)
            # The editor is several times the size of the other scripts, so it waits until it is needed.
            self.publish(_source=source, _codemirror=self._widget._codemirror or joined("codemirror.min.js"))

    def _publish_search(self, controls: Controls, display: Display) -> None:
        if self._search.is_due(self._session.result):
            self._search.run()
            self._publish_source(controls, display)

    def _publish_follows(self, display: Display) -> None:
        """This reruns the kernel many times, so it comes last, a row at a time, and gives way to the next request."""

        def watch(_: str, __: float) -> None:
            if self.worker.has_waiting:
                raise Stopped
            self._watch("Finding what the cell follows", 0)

        canvas = self._session.canvas_of_cell(display)
        try:
            with views.watching(watch):
                for rows in follows(canvas, display) if canvas and display.tab == "cell" else ():
                    self.publish(_follows={"rows": rows})
        except Stopped:
            return
        self.publish(_follows=self._widget._follows | {"done": True})

    def _publish_speed(self, display: Display) -> None:
        """Measures only what was asked for. After any other change, the last profile stays and is marked as stale."""
        if not (self.always_shows_speed or display.tab == "speed"):
            return
        session, asked, self.speed_asked = self._session, self.speed_asked, ""
        if asked and not (asked == "open" and session.profile):
            self.publish(_speed=session.speed() | {"busy": True})
            self._speed_problem = ""
            try:
                session.measure(with_map=asked == "map")
            except Stopped:
                self._speed_problem = "Cancelled."
            except Exception as problem:  # A user's kernel may raise anything.
                self._speed_problem = f"{type(problem).__name__}: {problem}".removeprefix("OpscopeError: ")
        self.publish(_speed=session.speed() | {"problem": self._speed_problem})

    def _publish_screen(self, parts: dict[str, Any], problem: dict[str, Any]) -> None:
        """What hovering needs is four times the size of the colours, so it follows them."""
        if not parts:
            return
        maps = parts["picture"]["maps"]
        readouts = [{key: drawn.pop(key, b"") for key in ("values", "cells")} for drawn in maps]
        parts["picture"]["number"] = self._pictures = self._pictures + 1
        self.publish(**{f"_{name}": part for name, part in parts.items()}, _problem=problem, _follows={})
        time.sleep(_HEAD_START_SECONDS * sum(len(drawn.get("levels", b"")) for drawn in maps))
        self.publish(_readouts={"maps": readouts, "number": self._pictures})

    def _run(self, controls: Controls, op: Any, base: Case, view: str) -> None:
        if is_browser(controls.device):
            connect()
            with self.lock:
                self.publish(_options=self._widget._options | {"devices": device_options()})
        self._session.run(replace(controls, tolerance=tolerance_from_json(controls.tolerance)), op, base, view)
