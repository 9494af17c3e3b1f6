"""The Explorer: its controls as traits, and how a change of one moves the others."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields, replace
from typing import Any

import traitlets as t

from opscope import Case, OpscopeError, Result, fixture, views
from opscope.views.controls import Controls, dtype_name, tolerance_to_json
from opscope.views.heatmap import Display
from opscope.views.session import Session

from .assets import script
from .ordered import OrderedWidget
from .updates import Updates

_RUN = [field.name for field in fields(Controls)]
_DISPLAY = [field.name for field in fields(Display) if field.name not in ("room", "in_pinned")]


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
        threaded = "google.colab" not in sys.modules if background is None else background
        self._updates = Updates(self, session, threaded=threaded)
        self._serving_page = False
        self._listening = False
        self._seen = session.example_controls = session.start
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
        if not self._updates.worker.wait():
            raise OpscopeError(
                "The Explorer is waiting for the browser, which the kernel cannot hear while this cell runs. "
                "Read it in a later cell, or with `await with_browser(lambda _: explorer.result)`."
            )

    def close(self) -> None:
        if hasattr(self, "_updates"):
            self._updates.worker.stop()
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
        # The answer is one message, unless the run itself happens here and must show its progress.
        with self._updates.lock, self.hold_sync() if self._updates.worker.is_threaded else nullcontext():
            self._serving_page = True
            try:
                super()._handle_msg(message)
            finally:
                self._serving_page = False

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
            with self._updates.lock, self.hold_sync():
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
            asked = self._updates.speed_asked.removeprefix("open")
            self._updates.speed_asked = asked or ("open" if self.tab == "speed" else "")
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
                self._updates.run_next_time()
                with self._quietly():
                    self.example = session.example_of(now)
                self._updates.publish(_problem={"field": problem.field, "message": str(problem)})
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
            self._updates.cancel()
        elif message["do"] == "run":
            self._updates.run_next_time()
            self._schedule()
        elif message["do"] in ("profile", "map"):
            self._updates.speed_asked = message["do"]
            self._schedule()
        elif message["do"] == "edit":
            self._run_edit(message["texts"])
        elif message["do"] == "locate":
            self._updates.locate_next_time()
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
            self._updates.publish(_problem={"field": "route", "message": str(problem)})
            return
        if name == self.route:
            self._schedule(stop_current=True)
        else:
            self.route = name

    def _schedule(self, stop_current: bool = False) -> None:
        self._session.pin(self.pinned)
        self._updates.submit(self._controls(), self._display(), stop_current=stop_current)
        # A change from code returns with its result; one from the page leaves the kernel free.
        if not self._serving_page:
            self._updates.worker.wait()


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
            self.tab, self._updates.speed_asked = "speed", "profile" if routes else "open"
        self._updates.always_shows_speed = True
        self._schedule()

    def _still(self) -> Any:
        return self.profile or self.result
