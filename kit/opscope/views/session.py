"""The Explorer without its page: controls in, plain data out, and nothing computed twice."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from ..devices import Device, find_device
from ..errors import OpscopeError, UnsupportedError, unknown_name
from ..ops import Call, Op, Route, find_op
from ..ops.calls import make_call
from ..ops.choice import choose_route, device_for
from ..ops.graph.expression import Expression
from ..ops.registry import is_call_spec
from ..ops.run import Run, run_route
from ..readers import read_call
from ..runner.catalogue import route_rows
from ..runner.request import make_case
from ..runner.result import Result
from ..tensors import Case, ToleranceSpec
from ..tools.profiling import Profile, Sweep
from . import panels
from .browser import is_browser
from .choices import carried_over, control_options
from .code import as_python, expression_source
from .controls import Controls
from .examples import PITFALLS, Example, cases_of, example_menu
from .heatmap import Canvas, Display, picture
from .own_routes import OwnRoutes
from .speed import speed_view

_MAP_SECONDS = 0.05


@dataclass(frozen=True)
class _Outcome:
    """A result, with the controls and the case that it came from."""

    canvas: Canvas
    controls: Controls
    base: Case


class Session:
    """Runs what the controls say, and keeps the result on screen. `start` holds the controls for the source.

    The controls vary `base`, a case of `op`. Each `open_` method changes those two, and returns the controls that stand
    for them. A new result is on screen only once `screen` has drawn all of it.
    """

    op: Op
    base: Case
    example: str
    example_controls: Controls

    def __init__(self, source: Any = None) -> None:
        self.own = OwnRoutes()
        self._pinned: _Outcome | None = None
        self._shown: _Outcome | None = None
        self._latest: _Outcome | None = None
        self._rows: tuple[Call, dict[Device, list[dict[str, Any]]]] | None = None
        self._profile: Profile | None = None
        self._map: Sweep | None = None
        self._speed: dict[str, Any] = {}
        # The routes to time beside the sound ones, by op and name.
        self._also_timed: dict[tuple[Op, str], Any] = {}
        self.compares_arrays = isinstance(source, Result) and source.case is None
        if isinstance(source, Profile):
            self._profile, self.op = source, source.call.op
            self.also_time(source.routes)
            self.start = replace(self.open_result(source.result), device=source.device.name)
        elif isinstance(source, Result):
            self.start = self.open_result(source)
        else:
            cases = source.as_op.samples[:1] if isinstance(source, Expression) else cases_of(source)
            self.start = self._open_given([Example(case) for case in cases], find_device().name)
            with suppress(Exception):  # The run will say what is wrong with the case.
                if cases and any(x.dtype.itemsize == 8 for x in self.base.inputs):
                    self.start = replace(self.start, device=device_for(make_call(self.op, self.base), None).name)

    def open_case(self, case: Case, device: str, route: Any) -> Controls:
        return self._open_given([Example(case, device, self.route_name(route))], device)

    def open_example(self, name: str, device: str) -> Controls:
        if name not in (menu := example_menu(self._given, self.op)):
            raise OpscopeError(unknown_name("example", name, menu, see="the Example menu"), field="example")
        return self._open(menu[name][1], device)

    def open_sample(self, op: str, device: str) -> Controls:
        return self._open(Example(find_op(op).samples[0]), device)

    def open_op(self, controls: Controls) -> tuple[Controls, list[str]]:
        """Also lists the choices that do not apply to the new op. A reduction or a softmax keeps the inputs too."""
        if is_call_spec(controls.op):
            fresh = self._open_given([Example(read_call(controls.op))], controls.device)
            return replace(fresh, tolerance=controls.tolerance), []
        before, op = self.op, self.op if controls.op == self.op.name else find_op(controls.op)
        if op is before:
            return replace(controls, op=op.name), []
        is_kin = op.family == before.family and op.attributes == before.attributes
        if is_kin and (op.family == "reduce" or (op.family == "normalise" and len(op.inputs) == 1)):
            self.op, self.base, self.example = op, Case(op.name, self.base.inputs, attrs=self.base.attrs), ""
            kept, lost = replace(controls, op=op.name), list[str]()
        else:
            kept = replace(self.open_sample(op.name, controls.device), tolerance=controls.tolerance)
            kept, lost = carried_over(controls if is_kin else replace(controls, attrs={}), kept, op, self.base)
            self.example = self.example_of(kept)
        if controls.route.partition(":")[0] in ["auto", *(route.name for route in op.routes)]:
            return replace(kept, route=controls.route), lost
        return replace(kept, route="auto"), [*lost, f"route {controls.route}"]

    def open_result(self, result: Result) -> Controls:
        given = []
        if run := result.run:
            is_python = run.route.backend == "python"
            name = self.own.name_for(run.route if run.route.own or is_python else run.route.name, run.call.op)
            given = [Example(run.call.case, "numpy" if is_python else run.device.name, name)]
        self.example_controls = start = replace(self._open_given(given, "numpy"), tolerance=result.tolerance)
        self._latest = self._shown = _Outcome(Canvas(result), start, self.base)
        return start

    def _open_given(self, examples: list[Example], device: str) -> Controls:
        """With no case of the user's, the first pitfall opens."""
        self._given = examples
        return self._open((examples or PITFALLS)[0], device)

    def _open(self, example: Example, device: str) -> Controls:
        self.op, self.base = make_case(example.case)
        menu = example_menu(self._given, self.op)
        self.example = next((name for name, (_, one) in menu.items() if one.case is example.case), "")
        self.example_controls = Controls.of(self.op, self.base, example.device or device, example.route)
        return self.example_controls

    def example_of(self, controls: Controls) -> str:
        """The open example's name, unless the controls have changed it. Then it can be chosen again."""
        return self.example if controls == self.example_controls else ""

    def route_name(self, route: Any) -> str:
        return self.own.name_for(route, self.op)

    def device_for(self, controls: Controls) -> str:
        """The device to keep after a change of route."""
        own = self.own.get(controls.route)
        return "wgpu" if own and own.backend == "wgpu" and _backend(controls) != "wgpu" else controls.device

    def route_on(self, controls: Controls) -> str:
        """The route to keep after a change of device."""
        backend = _backend(controls)
        names = [route.name for route in self.op.routes if route.backend == backend]
        if own := self.own.get(controls.route):
            return controls.route if own.backend in (backend, "python") else "auto"
        return controls.route if controls.route.partition(":")[0] in names else "auto"

    def run(self, controls: Controls, op: Op, base: Case, view: str = "ratio") -> None:
        """Redoes only what the controls change. If it fails, the last result stays."""
        latest, own = self._latest, self.own.get(controls.route)
        last = latest.canvas.result if latest else None
        ran = latest.controls if latest and latest.base is base else None
        # An edit keeps its name when its text changes.
        same_kernel = own is None or bool(last is not None and last.run and last.run.route is own)
        if last is not None and (self.compares_arrays or (ran and ran.same_run(controls) and same_kernel)):
            result = last if last.tolerance == controls.tolerance else last.under(controls.tolerance)
        else:
            if controls.op != op.name:
                (read_call if is_call_spec(controls.op) else find_op)(controls.op)  # It says why this did not open.
                raise OpscopeError(f"The case on screen is not one of {controls.op}.", field="op")
            if not self.own.serves(controls.route, op):
                raise OpscopeError(f"{controls.route!r} is a copy of another op's route.", field="route")
            reusable = last.run if last is not None and ran and ran.same_case(controls) else None
            call = reusable.call if reusable else make_call(*controls.case(op, base))
            wanted = attrgetter("ulps" if view == "ulp" else "ratios")
            result = Result.of_run(run_route(call, controls.device, own or controls.route), controls.tolerance, wanted)
        self._latest = _Outcome(latest.canvas if latest and result is last else Canvas(result), controls, base)

    def screen(self, display: Display) -> dict[str, Any]:
        """Every part of the page that follows a result, all from the latest one."""
        if not (latest := self._latest):
            return {}
        canvas, shown = latest.canvas, [one for one in (self._pinned, latest) if one]
        settings = [one.controls for one in shown]
        captions = [panels.caption(one.canvas, display, one.controls, settings) for one in shown]
        is_pinned = bool(self._pinned and display.in_pinned and display.tab == "cell")
        parts = {
            "picture": picture([one.canvas.at(display) for one in shown], captions, display),
            "verdict": panels.verdict(canvas.result),
            "panel": panels.panel(shown[0].canvas if is_pinned else canvas, display) | {"isPinned": is_pinned},
            "graph": panels.graph(canvas, display),
            "code": as_python(
                canvas.result,
                latest.controls.device.replace("wgpu:#0", "wgpu"),
                is_edit=latest.controls.route in self.own.edits,
                expression=expression_source(latest.base, latest.controls.node_dtypes),
            ),
        }
        self._shown = latest
        if run := canvas.result.run:
            self._also_timed[run.call.op, self.own.name_of(run.route)] = run.route
        return parts

    def discard_unshown(self) -> None:
        self._latest = self._shown

    @property
    def canvas(self) -> Canvas | None:
        return self._shown.canvas if self._shown else None

    def canvas_of_cell(self, display: Display) -> Canvas | None:
        return self._pinned.canvas if self._pinned and display.in_pinned else self.canvas

    @property
    def _run(self) -> Run | None:
        return self.canvas.result.run if self.canvas else None

    @property
    def result(self) -> Result | None:
        return self.canvas.result if self.canvas else None

    def pin(self, pinned: bool) -> None:
        self._pinned = (self._pinned or self._shown) if pinned else None

    def source(self, controls: Controls, problem: str) -> dict[str, Any]:
        return self.own.source(controls.route, self._run, problem)

    def options(self) -> dict[str, Any]:
        groups: dict[str, list[str]] = {}
        for name, (title, _) in example_menu(self._given, self.op).items():
            groups.setdefault(title, []).append(name)
        examples = {"examples": list(groups.items()), "opened": self.example}
        return control_options(self.op) | examples | {"comparesArrays": self.compares_arrays}

    def routes(self, controls: Controls) -> list[dict[str, Any]]:
        """The routes for the case on screen, on the selected device. Listing them builds each plan, so it is kept."""
        own = self.own.rows(self.op)
        if not (run := self._run):
            return own
        if not self._rows or self._rows[0] is not run.call:
            self._rows = run.call, {}
        try:
            by_device, device = self._rows[1], find_device(controls.device)
            if device not in by_device:
                by_device[device] = route_rows(run.call, device)
        except OpscopeError:
            return own
        return own + by_device[device]

    def also_time(self, routes: Iterable[Any]) -> None:
        for route in routes:
            name = self.route_name(route.name if isinstance(route, Route) and not route.own else route)
            self._also_timed[self.op, name] = self.own.get(name) or name

    @property
    def profile(self) -> Profile | None:
        """The profile of the case, the device and the tolerance on screen, once there is one."""
        last = self._profile
        return last if last and self._to_profile() == (last.call, last.device, last.tolerance) else None

    def _to_profile(self) -> tuple[Call, Device, ToleranceSpec] | None:
        if not (self._shown and (run := self._run)):
            return None
        return run.call, find_device(self._shown.controls.device), self._shown.canvas.result.tolerance

    def measure(self, with_map: bool) -> None:
        """With `with_map` it sweeps around the case, and keeps a profile that is current."""
        if not (setting := self._to_profile()):
            return
        (call, device, tolerance), added = setting, []
        for route in [route for (op, _), route in list(self._also_timed.items()) if op is call.op]:
            with suppress(UnsupportedError):
                added.append(choose_route(call, device, route)[1])
        self._speed, current = {}, self.profile
        if not current or not with_map:
            self._profile, self._map = Profile(call, device, added, tolerance), self._map if current else None
        if with_map:
            # A user's kernel may be meant for one shape only.
            self._map = Sweep(call.op, call.case, device, None, [], _MAP_SECONDS)

    def speed(self) -> dict[str, Any]:
        """Its figures are drawn once for each measurement."""
        if not self._profile:
            return {}
        self._speed = self._speed or speed_view(self._profile, self._map, self.own.name_of)
        return self._speed | {"stale": not self.profile}


def _backend(controls: Controls) -> str:
    return "wgpu" if is_browser(controls.device) else controls.device.partition(":")[0]
