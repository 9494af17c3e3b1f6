"""Routes timed over a range of shapes, dtypes or workgroup sizes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

from ...devices import MAX_WORKGROUPS, Device
from ...errors import OpscopeError, UnsupportedError
from ...limits import check_size
from ...ops import Call, Op, Route
from ...ops.calls import make_call
from ...ops.choice import auto_route, choose_route, device_for, eligible_routes, named_route
from ...ops.run import run_route
from ...ops.user_shaders.kernel import varied
from ...progress import as_stage, stage_bar
from ...runner.dimensions import dimensions_of, fits
from ...runner.frames import DataFrame, Figure, data_frame
from ...runner.request import make_case
from ...runner.result import Result
from ...runner.wording import amount, summary_bundle
from ...tensors import Case
from .axes import DEFINES, DTYPE, WORKGROUP, SweepAxis, axes_of, case_at, is_modest, shapes_at
from .profiles import SOFTWARE_NOTE
from .ranking import chosen_route, dispatches, distinct, listed, relative_times
from .timing import check_seconds, time_routes

Fields = dict[str, Any]

# Where many kernels change from one workgroup to several.
_SMALL = 8192
_COLUMNS = (
    *("route", "seconds", "chosen", "fastest", "tie", "slowdown", "low", "high", "runs", "clock"),
    *("elements", "workgroups", "verdict", "cliff"),
)


class Sweep:
    """Routes measured at each point of one or two axes. It shows itself in a notebook."""

    def __init__(self, op: Op, case: Case, device: Device, over: Any, added: Sequence[Any], seconds: float) -> None:
        check_seconds(seconds)
        self.axes = axes = axes_of(op, case, over)
        self._device, self._title = device, f"{op.name} on {device.name}"
        self._skipped: list[str] = []
        sizes = next((axis.values for axis in axes if axis.label == WORKGROUP), ())
        points = _points([axis for axis in axes if axis.label != WORKGROUP])
        if over is None:
            dimensions, shapes = dimensions_of(op, case), [shapes_at(case, axes, point) for point in points]
            kept = [is_modest(case, one, dimensions) and fits(op, case, one) for one in shapes]
            points = [point for point, keep in zip(points, kept, strict=True) if keep]
        # A size past the limits is refused before any time is spent.
        cases = [(point, shapes_at(case, axes, point)) for point in points]
        for shape in (shape for _, shapes_there in cases for shape in shapes_there):
            check_size(shape)
        rows: list[Fields] = []
        for number, (point, there) in enumerate(cases):
            with as_stage(f"Sweeping, {number + 1} of {len(points)}", number / len(points)):
                try:
                    call = make_call(*case_at(op, case, there, point.get(DTYPE)))
                    rows += [point | row for row in self._measure(call, added, sizes, seconds, point)]
                except UnsupportedError as refusal:
                    self._skip(point, refusal)
        if not rows:
            raise UnsupportedError(f"Nothing in this sweep can run. {' '.join(self._skipped[:1])}", field="over")
        self._rows = rows
        self.cells = cells_of(axes, rows)

    def _skip(self, point: Fields, refusal: Exception) -> None:
        where = ", ".join(f"{label}={value}" for label, value in point.items())
        self._skipped.append(f"Left out{f' at {where}' if where else ''}: {refusal}")

    def _measure(
        self, call: Call, added: Sequence[Any], sizes: Sequence[int], seconds: float, at: Fields
    ) -> list[Fields]:
        """All workgroup sizes of one case are timed together, so that they too are interleaved."""
        device, chosen = self._device, chosen_route(call, self._device)
        entries: list[tuple[Route, Fields]] = []
        if defines := {key.removeprefix(DEFINES): value for key, value in at.items() if key.startswith(DEFINES)}:
            added = varied(added, defines, call)
        for name, base, size, wanted in _entries(call, device, added, sizes):
            try:
                _, route, program = choose_route(call, device, wanted)
            except UnsupportedError as refusal:
                self._skip(at, refusal)
                continue
            # Sound routes are right, or declare how they are not. A fast wrong one must not win the map.
            is_doubtful = route.own or route.pitfall
            row = {
                "route": name,
                "chosen": base is chosen,
                "elements": max(x.view.size for x in call.inputs),
                "width": next(reversed(call.inputs[0].view.shape), 0),
                "workgroups": max(dispatches(program), default=None),
                "verdict": _verdict(call, device, route) if is_doubtful else None,
            }
            entries.append((route, row | ({WORKGROUP: size} if sizes else {})))
        budget = seconds * max(1, len(sizes))
        timings = time_routes(call, device, [route for route, _ in entries], seconds=budget)
        rows = [row for _, row in entries]
        for group in {row.get(WORKGROUP) for row in rows}:
            places = [i for i, row in enumerate(rows) if row.get(WORKGROUP) == group]
            ranked = relative_times([timings[i] for i in places], [rows[i]["verdict"] for i in places])
            for i, relative in zip(places, ranked, strict=True):
                rows[i] |= relative
        return rows

    @cached_property
    def table(self) -> DataFrame:
        """A row for each point and route."""

        labels = [axis.label for axis in self.axes]
        cliffs = {cell["point"]: "; ".join(dict.fromkeys(text for *_, text in cell["cliffs"])) for cell in self.cells}
        rows = [row | {"cliff": cliffs[tuple(row[label] for label in labels)]} for row in self._rows]
        return data_frame(rows, columns=[*labels, *_COLUMNS])

    @property
    def notes(self) -> list[str]:
        """What was left out and why, and what to know before trusting the figures."""
        wrong = ", ".join(dict.fromkeys(row["route"] for row in self._rows if row["verdict"] == "wrong"))
        notes = [SOFTWARE_NOTE] if self._device.backend == "wgpu" and self._device.is_cpu else []
        if wrong:
            notes.append(f"Wrong at some points, where it cannot count as the fastest: {wrong}.")
        return [*notes, *dict.fromkeys(self._skipped)]

    def plot(self) -> Figure:
        """For one axis, a line for each route. For two, maps of the chosen and the fastest route."""
        from .sweep_figure import lines_figure, map_figure

        if len(self.axes) == 1:
            return lines_figure(self.axes[0], self._rows, self.cells, self._title)
        return map_figure(self.axes, self.cells, self._title)

    @property
    def summary(self) -> str:
        cells = [cell for cell in self.cells if cell["chosen"]]
        if self.axes[-1].label == self.axes[0].label == WORKGROUP:
            best = min(self._rows, key=lambda row: (row["verdict"] == "wrong", row["seconds"]))
            return f"The lowest median is that of {best['route']} with {best[WORKGROUP]} threads."
        if len(self.axes) == 1 and (label := self.axes[0].label).startswith(DEFINES):
            own = [row for row in self._rows if row["verdict"]]
            best = min(own or self._rows, key=lambda row: (row["verdict"] == "wrong", row["seconds"]))
            return f"Of your own, the lowest median is that of {best['route']} with {label} = {best[label]}."
        if not cells:
            return f"Timed at {len(self.cells)} points."
        losses = [cell["loss"] for cell in cells if cell["loss"]]
        wins = len(cells) - len(losses)
        worst = f" At worst it takes {amount(max(losses))}× as long." if losses else ""
        return f"auto's route is the fastest, or ties with it, at {wins} of {len(cells)} points.{worst}"

    def __repr__(self) -> str:
        return "\n".join([f"{self._title}: {self.summary}", *(f"note: {note}" for note in self.notes)])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return summary_bundle(self, [self.summary], notes=self.notes)


def _points(axes: Sequence[SweepAxis]) -> list[Fields]:
    labels = [axis.label for axis in axes]
    return [dict(zip(labels, values, strict=True)) for values in product(*(axis.values for axis in axes))]


def _verdict(call: Call, device: Device, route: Route) -> str:
    return Result.of_run(run_route(call, device, route), call.case.tolerance).verdict


def _entries(
    call: Call, device: Device, added: Sequence[Any], sizes: Sequence[int]
) -> Iterator[tuple[str, Any, int, Any]]:
    """(name, the route as given, workgroup size, what to run) for everything to time at one point."""
    bases: list[Any] = [route for route in eligible_routes(call, device) if route.variant or not sizes]
    if sizes and device.backend != "wgpu":
        raise OpscopeError(f"{device.name} has no workgroups. Use device='wgpu'.", field="device")
    for one in added:
        with suppress(UnsupportedError):  # It is refused again, and noted, when it is prepared.
            one = named_route(call.op, one, device) if isinstance(one, str) else one
        if one not in bases:
            bases.append(one)
    if not bases:
        auto_route(call, device)
        raise UnsupportedError(f"No route of {call.op.name} for this case has a workgroup size to set.")
    made = [{size: _sized(base, size) for size in sizes} or {0: base} for base in bases]
    for name, base, by_size in zip(distinct(map(_name, bases, made)), bases, made, strict=True):
        yield from ((name, base, size, route) for size, route in by_size.items())


def _name(base: Any, by_size: Mapping[int, Any]) -> str:
    own = next(iter(by_size.values())) if callable(base) else base
    return str(getattr(own, "name", None) or getattr(own, "__name__", own))


def _sized(base: Any, size: int) -> Any:
    if isinstance(base, Route) and base.variant:
        return f"{base.name}:{size}"
    if callable(base) and isinstance(route := base(size), Route):
        return route
    raise OpscopeError(
        f"{_name(base, {size: base})!r} has no workgroup size to set. Pass a function from the size to a route, as in "
        "route=lambda size: opscope.wgsl(source, defines={'SIZE': size}).",
        field="route",
    )


def cells_of(axes: Sequence[SweepAxis], rows: Sequence[Fields]) -> list[Fields]:
    """For each point: the chosen route, the fastest, and the chosen one's `loss`, which is None where they tie.

    Each of its `cliffs` is (axis, kind, text), and lies between it and the point before it on that axis.
    """
    by_point: dict[tuple[Any, ...], list[Fields]] = {}
    for row in rows:
        by_point.setdefault(tuple(row[axis.label] for axis in axes), []).append(row)
    cells = []
    for point, own in by_point.items():
        best, chosen = next(row for row in own if row["fastest"]), _chosen(own)
        loses = chosen is not None and not chosen["tie"]
        cliffs = []
        for number, axis in enumerate(axes):
            place = axis.values.index(point[number])
            before = by_point.get((*point[:number], axis.values[place - 1], *point[number + 1 :])) if place else None
            cliffs += [(number, *cliff) for cliff in _cliffs(before, own)] if before else []
        if own[0]["width"] % 4 and len({row["width"] for row in rows}) > 1:
            cliffs.append((-1, "width", "width is no multiple of 4"))
        cells.append(
            {
                "point": point,
                "chosen": chosen and chosen["route"],
                "fastest": (best if loses or not chosen else chosen)["route"],
                "loss": chosen["slowdown"] if chosen and loses else None,
                "seconds": best["seconds"],
                "cliffs": cliffs,
            }
        )
    return cells


def _chosen(rows: Sequence[Fields]) -> Fields | None:
    return next((row for row in rows if row["chosen"]), None)


def _cliffs(before: Sequence[Fields], after: Sequence[Fields]) -> Iterator[tuple[str, str]]:
    if before[0]["elements"] < _SMALL <= after[0]["elements"]:
        yield "elements", f"{_SMALL:,} elements"
    folded = [{row["route"]: (row["workgroups"] or 0) > MAX_WORKGROUPS for row in rows} for rows in (before, after)]
    if any(folded[0].get(route, is_folded) != is_folded for route, is_folded in folded[1].items()):
        yield "workgroups", f"{MAX_WORKGROUPS:,} workgroups"
    if (old := _chosen(before)) and (new := _chosen(after)) and old["route"] != new["route"]:
        yield "route", f"auto changes to {new['route']}"


def sweep(
    op: Any,
    /,
    *inputs: Any,
    over: Mapping[Any, Any] | None = None,
    device: Any = None,
    route: Any = "auto",
    seconds: float = 0.1,
    **options: Any,
) -> Sweep:
    """Times every eligible sound route on what `run` would run, as one or two things change.

    `over` maps each to its values: an axis of the first input, any input's as in "b.shape[1]", "dtype", "workgroup", or
    a define of your shader as in "defines.TILE". Axes that must agree change together.
    By default it is two sizes, around the case's own.
    `route` adds routes as in `profile`; over "workgroup", yours is a function from the size to a route.
    The timed rounds take about `seconds` at each point.
    """
    record, case = make_case(op, inputs, **options)
    with stage_bar():
        return Sweep(record, case, device_for(make_call(record, case), device), over, listed(route), seconds)
