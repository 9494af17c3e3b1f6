"""The Explorer: its controls as traits, and the loop that turns each change into a picture."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

import traitlets as t

from opscope import Case, OpscopeError, Result, fixture, views
from opscope.views.browser import device_options, is_browser, with_findings
from opscope.views.controls import Controls, dtype_name, tolerance_from_json, tolerance_to_json
from opscope.views.heatmap import Display
from opscope.views.inspector import follows
from opscope.views.session import Session

from .assets import joined, script
from .browser import connect
from .line_search import LineSearch
from .ordered import OrderedWidget
from .worker import Stopped, Worker

_RUN = [field.name for field in fields(Controls)]
_DISPLAY = [field.name for field in fields(Display) if field.name not in ("room", "in_pinned")]
_PROGRESS_SECONDS = 0.15
# A picture's head start for each cell. Python's I/O thread, the server and the page all need the processor.
_HEAD_START_SECONDS = 3e-7


def _synced(trait: Any, **more: Any) -> Any:
    return trait.tag(sync=True, **more)


class Explorer(OrderedWidget):
    """Pick an op, a shape, a dtype and a device; see where the result is wrong, and why.

    `source` is a Case, a list of cases, a fixture file, an expression, a Result or a Profile. Every control is a
    trait, and may be given as a keyword. With `background=False` no thread is used; that is the default on Colab.
    """

    _esm = script(
        *("controls.js", "legend.js", "heatmap.js", "stage.js", "charts.js"),
        *("wgsl.js", "editor.js", "source.js", "speed.js", "graph.js", "panels.js", "explorer.js"),
    )

    example = _synced(t.Unicode())
    op = _synced(t.Unicode())
    shape = _synced(t.Union([t.Unicode(), t.List(), t.Int()]))
    dtype = _synced(t.Any(""))
    kind = _synced(t.Unicode("case"))
    seed = _synced(t.Int())
    input_layout = _synced(t.Unicode(None, allow_none=True))
    inplace = _synced(t.Bool())
    attrs = _synced(t.Dict())
    node_dtypes = _synced(t.Dict(key_trait=t.Unicode()))
    device = _synced(t.Unicode())
    route = _synced(t.Any("auto"))
    tolerance = _synced(t.Any(), to_json=lambda value, _: tolerance_to_json(value))

    view = _synced(t.Enum(list(views.VIEWS), "ratio"))
    output = _synced(t.Int(None, allow_none=True))
    axes = _synced(t.List(t.Int()))
    slices = _synced(t.Dict(), to_json=lambda value, _: {str(axis): at for axis, at in value.items()})
    window = _synced(t.List(t.Int(), None, minlen=4, maxlen=4, allow_none=True))
    cell = _synced(t.Int(None, allow_none=True))
    finding = _synced(t.Int(None, allow_none=True))
    workgroups = _synced(t.Bool())
    pinned = _synced(t.Bool())
    node = _synced(t.Unicode(None, allow_none=True))
    tab = _synced(t.Enum(["graph", "why", "cell", "errors", "tolerance", "routes", "speed", "source", "code"], "why"))

    _room = _synced(t.List(t.Int(), [300, 520]))
    _in_pinned = _synced(t.Bool())
    _style = _synced(t.Dict({"palette": views.PALETTE, "marks": views.MARKS, "views": views.VIEWS}))
    _options = _synced(t.Dict())
    _routes = _synced(t.List())
    _verdict = _synced(t.Dict())
    _picture = _synced(t.Dict())
    _readouts = _synced(t.Dict())
    _panel = _synced(t.Dict())
    _follows = _synced(t.Dict())
    _graph = _synced(t.Dict())
    _code = _synced(t.Unicode())
    _source = _synced(t.Dict())
    _speed = _synced(t.Dict())
    _drafts = _synced(t.Dict({"revision": 0, "texts": {}}))
    _codemirror = _synced(t.Unicode())
    _problem = _synced(t.Dict())
    _notice = _synced(t.Unicode())
    _progress = _synced(t.Dict())

    def __init__(self, source: Any = None, *, background: bool | None = None, **controls: Any) -> None:
        for name in controls.keys() - set(self.class_trait_names()):
            raise OpscopeError(
                f"The Explorer has no control {name!r}. It has: {', '.join(map(_trait, _RUN + _DISPLAY))}."
            )
        if isinstance(controls.get("layout"), str):
            controls["input_layout"] = controls.pop("layout")
        self._session = session = Session(source)
        if source is None and "op" in controls and "example" not in controls:
            with suppress(OpscopeError):  # A call, or a misspelt name, is met when the keywords are set.
                session.start = session.open_sample(controls["op"], session.start.device)
        self._worker = Worker("google.colab" not in sys.modules if background is None else background)
        self._settled: tuple[Controls, Case, Any] | None = None
        # ipywidgets loses updates when two threads set traits at once.
        self._traits_lock = threading.RLock()
        self._serving_page = False
        self._listening = False
        self._is_cancelled = False
        self._seen = session.example_controls = session.start
        self._shown_at = 0.0
        self._pictures = 0
        # "open", "profile" or "map": what has been asked of the Speed tab, and not yet begun.
        self._speed_asked = ""
        self._speed_problem = ""
        self._search = LineSearch()
        start = {_trait(name): value for name, value in vars(session.start).items()}
        super().__init__(**start, example=session.example, window=None, _options=session.options())
        self._choose_tab()
        self._listening = True
        self.observe(self._changed, [*map(_trait, _RUN), *_DISPLAY, "example", "pinned", "_room", "_in_pinned"])
        self._set_together(controls)
        if source is not None and not controls.keys() & set(_RUN) - {"device", "route", "tolerance"}:
            with self._quietly():  # The user's own case is unchanged by where it runs.
                session.example_controls, self.example = self._controls(), session.example
        # Opening an example resets these two.
        for name in controls.keys() & {"node", "tab"}:
            setattr(self, name, controls[name])
        self._schedule()

    @t.validate("dtype", "route")
    def _by_name(self, proposal: Any) -> str:
        name_of = dtype_name if proposal["trait"].name == "dtype" else self._session.route_name
        return name_of(proposal["value"])

    @t.validate("node_dtypes")
    def _by_names(self, proposal: Any) -> dict[str, str]:
        return {label: dtype_name(dtype) for label, dtype in proposal["value"].items()}

    @property
    def result(self) -> Result | None:
        """The Result on screen, once any run in progress has ended."""
        self._finish()
        return self._session.result

    @property
    def profile(self) -> Any:
        """The Profile of the case on screen, or None until it has been measured."""
        self._finish()
        return self._session.profile

    @property
    def error(self) -> str | None:
        """Why the controls as they stand gave no new result."""
        self._finish()
        return self._problem.get("message") or self._speed.get("problem") or self._graph.get("problem") or None

    @property
    def edits(self) -> dict[str, Any]:
        """The edited shaders that the Source tab has run, by name, as routes for `run` and `check`."""
        return self._session.own.edits

    def to_python(self) -> str:
        """The call that reproduces what is on screen."""
        self._finish()
        return self._code

    def _finish(self) -> None:
        if not self._worker.wait():
            raise OpscopeError(
                "The Explorer is waiting for the browser, which the kernel cannot hear while this cell runs. "
                "Read it in a later cell, or with `await with_browser(lambda _: explorer.result)`."
            )

    def close(self) -> None:
        if hasattr(self, "_worker"):
            self._worker.stop()
        super().close()

    def __repr__(self) -> str:
        controls = ", ".join(f"{name}={getattr(self, name)!r}" for name in ("op", "shape", "dtype", "device"))
        return f"{type(self).__name__}({controls})"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Carries the static picture too, for viewers that have no widgets."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        still: dict[str, Any] = {}
        with suppress(OpscopeError):  # The browser's result comes only after this cell.
            still = shown._repr_mimebundle_() if (shown := self._still()) is not None else {}
        return {**data, **{kind: still[kind] for kind in ("text/plain", "image/png") if kind in still}}, metadata

    def _still(self) -> Any:
        return (self.tab == "speed" and self.profile) or self.result

    def _handle_msg(self, message: Any) -> None:
        with self._traits_lock:
            self._serving_page = True
            try:
                super()._handle_msg(message)
            finally:
                self._serving_page = False

    def _publish(self, **traits: Any) -> None:
        with self._traits_lock, self.hold_sync():
            for name, value in traits.items():
                setattr(self, name, value)

    def open_case(self, case: Case, device: str, route: Any = "auto") -> None:
        """Shows another case in place of this one."""
        self._load(self._session.open_case(case, device, route))
        self._schedule()

    def open_result(self, result: Result) -> None:
        """Shows another result in place of this one."""
        self._load(self._session.open_result(result))
        self._schedule()

    def _controls(self) -> Controls:
        return Controls(**{name: getattr(self, _trait(name)) for name in _RUN})

    def _display(self) -> Display:
        return Display(
            room=self._room,
            in_pinned=self._in_pinned and self.pinned,
            **{name: getattr(self, name) for name in _DISPLAY},
        )

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        self._listening = False
        try:
            with self._traits_lock, self.hold_sync():
                yield
        finally:
            self._listening = True

    def _load(self, controls: Controls, keep: Iterable[str] = ()) -> None:
        with self._quietly():
            for name in set(_RUN).difference(keep):
                setattr(self, _trait(name), getattr(controls, name))
            self.example, self._options = self._session.example_of(self._controls()), self._session.options()
            self.output, self.axes, self.slices, self.window, self.cell, self.finding = None, [], {}, None, None, None
            self.node, self._notice = None, ""
            self._choose_tab()
        self._seen = self._controls()

    def _choose_tab(self) -> None:
        """An expression opens on its graph, and nothing else has one."""
        if self._options["isExpression"]:
            self.tab = "graph"
        elif self.tab == "graph":
            self.tab = "why"

    def _changed(self, change: Any) -> None:
        if not self._listening:
            return
        if change["name"] == "tab":
            self._speed_asked = self._speed_asked.removeprefix("open") or ("open" if self.tab == "speed" else "")
        if change["name"] == "node" or (change["name"] == "finding" and self.node is not None):
            with self._quietly():  # Another tensor is on the stage now. A finding's cells are the result's.
                self.output, self.axes, self.slices, self.window, self.cell = None, [], {}, None, None
                setattr(self, "finding" if change["name"] == "node" else "node", None)
        session, before, now, base = self._session, self._seen, self._controls(), self._session.base
        # Controls that change together with the op or the example keep their new values.
        touched = {name for name in _RUN if getattr(now, name) != getattr(before, name)}
        lost: list[str] = []
        if self.example not in ("", session.example_of(before)):
            try:
                self._load(session.open_example(self.example, self.device), touched)
            except OpscopeError as problem:
                self._settled = None
                with self._quietly():
                    self.example = session.example_of(now)
                self._publish(_problem={"field": problem.field, "message": str(problem)})
                return
        elif "op" in touched:
            with suppress(OpscopeError):  # The run will say what is wrong with it.
                opened, lost = session.open_op(now)
                self._load(opened, touched - {"op"})  # A call gives way to its op's name.
        if touched:
            with self._quietly():
                if "device" in touched and "route" not in touched:
                    self.route = session.route_on(self._controls())
                elif "route" in touched and "device" not in touched:
                    self.device = session.device_for(self._controls())
                if touched & {"shape", "attrs"}:
                    self.slices, self.window, self.cell = {}, None, None
                self.example, self.finding = session.example_of(self._controls()), None
                self._notice = f"Not kept for {self.op}: {', '.join(lost)}." if lost and len(touched) == 1 else ""
        self._seen = self._controls()
        self._schedule(stop_current=self._seen != before or session.base is not base)

    def _act(self, message: Mapping[str, Any]) -> None:
        if message["do"] == "cancel":
            self._is_cancelled = True
            self._worker.stop()
        elif message["do"] == "run":
            self._settled = None
            self._schedule()
        elif message["do"] in ("profile", "map"):
            self._speed_asked = message["do"]
            self._schedule()
        elif message["do"] == "edit":
            self._run_edit(message["texts"])
        elif message["do"] == "locate":
            self._search = LineSearch(self._session.result)
            self._schedule()
        elif message["do"] == "worst" and self._session.canvas:
            view = "ratio" if self.view == "input" else self.view
            display = replace(self._display(), view=view)
            changes = self._session.canvas.at(display).around_worst(display)
            self._set_together({**changes, "view": view, "tab": "cell", "_in_pinned": False})
            self._schedule()  # The page waits for a picture, even if nothing has changed.

    def _run_edit(self, texts: dict[str, str]) -> None:
        try:
            name = self._session.own.edit(texts, self._session.op)
        except OpscopeError as problem:
            self._publish(_problem={"field": "route", "message": str(problem)})
            return
        if name == self.route:
            self._schedule(stop_current=True)
        else:
            self.route = name

    def _schedule(self, stop_current: bool = False) -> None:
        request = self._controls(), self._session.op, self._session.base, self._display()
        self._session.pin(self.pinned)
        self._worker.submit(lambda: self._update(*request), stop_current=stop_current)
        # A change from code returns with its result; one from the page leaves the kernel free.
        if not self._serving_page:
            self._worker.wait()

    def _watch(self, stage: str, fraction: float) -> None:
        self._worker.checkpoint()
        if time.monotonic() - self._shown_at > _PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            self._publish(_progress={"stage": stage, "fraction": fraction})

    def _update(self, controls: Controls, op: Any, base: Case, display: Display) -> None:
        """A result comes on screen whole, in one message, or not at all."""
        self._shown_at, self._is_cancelled = time.monotonic(), False
        session, request = self._session, (controls, base, self._session.own.get(controls.route))

        def keep_last_result(field: str, message: str) -> None:
            session.discard_unshown()
            self._publish(_problem={"field": field, "message": message})
            self._settled = request

        try:
            with views.watching(self._watch):
                if request != self._settled:
                    self._settled = None
                    try:
                        self._run(controls, op, base, display.view)
                    except OpscopeError as problem:
                        keep_last_result(problem.field or "run", str(problem))
                if not self._worker.has_waiting:
                    self._publish_screen(session.screen(display), self._problem if self._settled else {})
                    self._settled = request
                if not self._worker.has_waiting:
                    self._publish_routes(controls, display)
                    self._publish_search(controls, display)
                    self._publish_speed(display)
                    with_findings(session.result)
                    self._publish_follows(display)
        except Stopped:
            if self._settled is None and (self._is_cancelled or not self._worker.has_waiting):
                keep_last_result("run", "Cancelled. The last result stays.")
                if self._is_cancelled and not self._worker.has_waiting:  # Its tab may not have been drawn yet.
                    self._worker.submit(lambda: self._update(controls, op, base, display), stop_current=False)
        except Exception as problem:  # On a thread, nobody else would ever see it.
            keep_last_result("run", f"{type(problem).__name__}: {problem}")
            with suppress(Exception):  # It may be what has just failed.
                self._publish_routes(controls, display)
        finally:
            self._publish(_progress={})

    def _publish_routes(self, controls: Controls, display: Display) -> None:
        """These do not wait for a result: a kernel that fails is still on offer, and has a source to mend."""
        self._publish(_routes=self._session.routes(controls))
        self._publish_source(controls, display)

    def _publish_source(self, controls: Controls, display: Display) -> None:
        if display.tab == "source":
            problem = self._problem["message"] if self._problem.get("field") == "route" else ""
            source = self._search.added_to(self._session.source(controls, problem), self._session.result)
            # The editor is several times the size of the other scripts, so it waits until it is needed.
            self._publish(_source=source, _codemirror=self._codemirror or joined("codemirror.min.js"))

    def _publish_search(self, controls: Controls, display: Display) -> None:
        if self._search.is_due(self._session.result):
            self._search.run()
            self._publish_source(controls, display)

    def _publish_follows(self, display: Display) -> None:
        """This reruns the kernel many times, so it comes last, a row at a time, and gives way to the next request."""

        def watch(_: str, __: float) -> None:
            if self._worker.has_waiting:
                raise Stopped
            self._watch("Finding what the cell follows", 0)

        canvas = self._session.canvas_of_cell(display)
        try:
            with views.watching(watch):
                for rows in follows(canvas, display) if canvas and display.tab == "cell" else ():
                    self._publish(_follows={"rows": rows})
        except Stopped:
            return
        self._publish(_follows=self._follows | {"done": True})

    def _shows_speed(self, display: Display) -> bool:
        return display.tab == "speed"

    def _publish_speed(self, display: Display) -> None:
        """Measures only what was asked for. After any other change, the last profile stays and is marked as stale."""
        if not self._shows_speed(display):
            return
        session, asked, self._speed_asked = self._session, self._speed_asked, ""
        if asked and not (asked == "open" and session.profile):
            self._publish(_speed=session.speed() | {"busy": True})
            self._speed_problem = ""
            try:
                session.measure(with_map=asked == "map")
            except Stopped:
                self._speed_problem = "Cancelled."
            except Exception as problem:  # A user's kernel may raise anything.
                self._speed_problem = f"{type(problem).__name__}: {problem}".removeprefix("OpscopeError: ")
        self._publish(_speed=session.speed() | {"problem": self._speed_problem})

    def _publish_screen(self, parts: dict[str, Any], problem: dict[str, Any]) -> None:
        """What hovering needs is four times the size of the colours, so it follows them."""
        if not parts:
            return
        maps = parts["picture"]["maps"]
        readouts = [{key: drawn.pop(key, b"") for key in ("values", "cells")} for drawn in maps]
        parts["picture"]["number"] = self._pictures = self._pictures + 1
        self._publish(**{f"_{name}": part for name, part in parts.items()}, _problem=problem, _follows={})
        time.sleep(_HEAD_START_SECONDS * sum(len(drawn.get("levels", b"")) for drawn in maps))
        self._publish(_readouts={"maps": readouts, "number": self._pictures})

    def _run(self, controls: Controls, op: Any, base: Case, view: str) -> None:
        if is_browser(controls.device):
            connect()
            with self._traits_lock:
                self._options = self._options | {"devices": device_options()}
        self._session.run(replace(controls, tolerance=tolerance_from_json(controls.tolerance)), op, base, view)


def _trait(control: str) -> str:
    """Every widget already has a `layout`, which is its CSS."""
    return "input_layout" if control == "layout" else control


class RouteProfiler(Explorer):
    """Times every route on a case. A click on one shows its heatmap and its source below.

    It opens what the Explorer opens, and has its controls. `routes` are your own kernels or pitfalls, to time too.
    """

    _speed_leads = t.Bool(True).tag(sync=True)

    def __init__(self, source: Any = None, *, routes: Sequence[Any] = (), **controls: Any) -> None:
        if source is None:
            source = Case("reduce_mean", (fixture("normal", (512, 1024)),), attrs={"axes": [1]})
        super().__init__(source, **controls)
        if self._session.compares_arrays:
            raise OpscopeError("Two arrays have no routes to time. Pass a Case, or the Result of opscope.run.")
        routes = routes if isinstance(routes, list | tuple) else [routes]
        self._session.also_time(routes)
        with self._quietly():
            self.tab, self._speed_asked = "speed", "profile" if routes else "open"
        self._schedule()

    def _shows_speed(self, display: Display) -> bool:
        return True

    def _still(self) -> Any:
        return self.profile or self.result
