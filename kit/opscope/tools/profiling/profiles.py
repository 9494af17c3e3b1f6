"""One case by every route: how fast, how accurate, and how near the device's ceiling."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from ...devices import Device, Plan
from ...devices.watchdog import RESETS
from ...ops import Call, Route
from ...ops.calls import make_call
from ...ops.choice import device_for, predicted_seconds
from ...ops.run import run_route
from ...progress import as_stage, stage_bar
from ...runner.frames import DataFrame, Figure, data_frame
from ...runner.request import make_case
from ...runner.result import Result
from ...runner.wording import call_text, summary_bundle
from ...tensors import ToleranceSpec
from .ceiling import Work, ceiling_of
from .ranking import (
    chosen_route,
    dispatches,
    distinct,
    headline,
    in_words,
    listed,
    pareto_front,
    relative_times,
    routes_to_time,
)
from .timing import time_routes

_COLUMNS = (
    *("route", "seconds", "max_ulp", "chosen", "verdict", "fastest", "tie", "slowdown", "pareto"),
    *("predicted", "low", "high", "runs", "clock", "gb_per_s", "gflop_per_s", "share", "limit"),
    *("compile", "upload", "first_run", "read_back", "passes", "workgroups", "scratch_bytes", "pitfall", "reason"),
)
SOFTWARE_NOTE = "This is a software driver: its ranking of routes does not carry over to a GPU."


class Profile:
    """Routes measured on one case. It shows itself in a notebook."""

    def __init__(
        self, call: Call, device: Device, added: Sequence[Any], tolerance: ToleranceSpec, seconds: float = 1.0
    ) -> None:
        self.call, self.device, self.tolerance = call, device, tolerance
        self.routes = routes = routes_to_time(call, device, added)
        timings = time_routes(call, device, routes, seconds=seconds, recompile=True)
        self.work = Work.of(call)
        # Nothing says where a Python kernel runs, so it is held to no ceiling.
        self.ceiling = ceiling_of(device) if any(route.backend != "python" for route in routes) else None
        judged, chosen = [], chosen_route(call, device)
        for number, route in enumerate(routes):
            with as_stage(f"Judging {route.name}", number / len(routes)):
                judged.append(self._judged(route))
        errors, verdicts = ([row[key] for row in judged] for key in ("max_ulp", "verdict"))
        names, front = distinct(route.name for route in routes), pareto_front(timings, errors, verdicts)
        rows: list[dict[str, Any]] = [
            {"route": names[i], "chosen": routes[i] is chosen, "pareto": front[i]}
            | {"ran_by": routes[i], "spans": timings[i].passes}
            | relative
            | judged[i]
            | self._rates(routes[i], timings[i].seconds)
            | asdict(timings[i].setup)  # type: ignore[arg-type]
            for i, relative in enumerate(relative_times(timings, verdicts))
        ]
        rows.sort(key=lambda row: row["seconds"])
        self.rows: list[dict[str, Any]] = [row | {"rank": rank} for rank, row in enumerate(rows)]

    @cached_property
    def result(self) -> Result:
        """Of the route that `auto` takes. It is kept, because a later cell could not run it on the browser."""
        route = next((row["ran_by"] for row in self.rows if row["chosen"]), self.routes[0])
        return Result.of_run(run_route(self.call, self.device, route), self.tolerance)

    def _judged(self, route: Route) -> dict[str, Any]:
        run = run_route(self.call, self.device, route)
        result = Result.of_run(run, self.tolerance)
        row = {
            "max_ulp": result.max_ulp,
            "verdict": result.verdict,
            "pitfall": bool(route.pitfall),
            "reason": route.reason(self.call),
        }
        if not isinstance(plan := run.program, Plan):
            return row
        # A user's scratch buffers are those it writes and that hold no tensor.
        own = [one.size for one in plan.written_stagings if one.input is one.output is None]
        return row | {
            "predicted": predicted_seconds(plan, self.device),
            "passes": len(plan.passes),
            "workgroups": sum(dispatches(plan)),
            "scratch_bytes": plan.size("scratch") + sum(own),
            "dispatches": list(zip([step.label for step in plan.passes], dispatches(plan), strict=True)),
        }

    def _rates(self, route: Route, seconds: float) -> dict[str, Any]:
        work = self.work
        rates = {"gb_per_s": work.bytes / seconds / 1e9, "gflop_per_s": work.operations / seconds / 1e9}
        if not self.ceiling or route.backend == "python":
            return rates
        limit, least = max(work.least_seconds(self.ceiling).items(), key=lambda pair: pair[1])
        return rates | {"share": least / seconds, "limit": limit}

    @cached_property
    def table(self) -> DataFrame:
        """A row for each route, fastest first."""

        return data_frame(self.rows, columns=list(_COLUMNS))

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the figures."""
        rows, device = self.rows, self.device
        on_the_wall = [row["route"] for row in rows if row["clock"] == "wall"]
        notes = {
            SOFTWARE_NOTE: device.backend == "wgpu" and device.is_cpu,
            f"By the wall clock, unlike the rest: {', '.join(on_the_wall)}.": 0 < len(on_the_wall) < len(rows),
            "The ceiling is only the best of two plain kernels. Data that stays in a cache, or a route that reads "
            "more than it writes, can pass it.": any(row.get("share", 0) > 1 for row in rows),
        }
        return [note for note, applies in notes.items() if applies] + self._skipped

    @cached_property
    def _skipped(self) -> list[str]:
        others = (one for one in self.call.op.routes_on(self.device) if one.backend == "wgpu" and not one.pitfall)
        refusals = ((one.name, one.refusal(self.call, self.device)) for one in others if one not in self.routes)
        return [f"{name} was not timed: it {why}." for name, why in refusals if why and why.endswith(RESETS)]

    def plot(self) -> Figure:
        """Each route's time, and time against error."""
        from .profile_figure import profile_figure

        return profile_figure(self.rows, self.title)

    @property
    def title(self) -> str:
        return f"{call_text(self.call)} on {self.device.name}"

    def _shown(self) -> DataFrame:

        return data_frame([in_words(row) for row in self.rows])

    def __repr__(self) -> str:
        lines = [f"{self.title}: {headline(self.rows)}", self._shown().to_string(index=False)]
        return "\n".join(lines + [f"note: {note}" for note in self.notes])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        table = self._shown().to_html(index=False, border=0)
        return summary_bundle(self, [headline(self.rows)], table, self.notes)


def profile(
    op: Any,
    /,
    *inputs: Any,
    device: Any = None,
    route: Any = "auto",
    seconds: float = 1.0,
    **options: Any,
) -> Profile:
    """Times and judges every eligible sound route on what `run` would run.

    `route` adds a name, your shader or function, or a list of those. The timed rounds take about `seconds`.
    """
    record, case = make_case(op, inputs, **options)
    with stage_bar():
        call = make_call(record, case)
        return Profile(call, device_for(call, device), listed(route), case.tolerance, seconds)
