"""Many cases, on many devices and routes, as one table."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..devices import PYTHON, find_device
from ..errors import OpscopeError, UnsupportedError, unknown_name
from ..ops import OPS, Call, Route, find_op, op_named
from ..ops.calls import make_call
from ..ops.choice import eligible_routes
from ..ops.registry import absent_op
from ..ops.route import FLUSH, WRAP
from ..ops.run import run_route
from ..progress import bar
from ..readers import Unreadable, names_a_call, read_call, scan
from ..tensors import Case, format_of
from . import untested
from .exchange import StoredOutputs
from .executors import devices_for, each, name_of
from .frames import DataFrame, data_frame
from .request import make_case
from .result import Result

COLUMNS = (
    "file",
    "case",
    "op",
    "dtype",
    "device",
    "route",
    "status",
    "verdict",
    "max_ulp",
    "cause",
    "reason",
    "adapter",
    "kernel",
)
_GAP_CAUSES = {FLUSH, WRAP, "summation_order"}
_AUTHORS = {"python": "runner", "torch": "pytorch"}

Row = dict[str, Any]


def check(
    cases: Any,
    *,
    device: Any = "wgpu",
    routes: Any = "auto",
    outputs: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
) -> DataFrame:
    """One row for each case, device and route. Nothing that goes wrong in one case stops the rest.

    `cases` is a Case, a call spec, a path, or a list of these. `device` may be a list. `routes` is "auto", "all"
    (every eligible sound route), a route, or a mapping from op to route. A row's status is `pass`,
    `fail`, `unsupported`, `error`, or `gap` for a `skipGpu` case that misses by flushing, order or wrap.
    `kernel` says whose ran: "opscope", "pytorch", "user", or with `outputs`, "runner".
    `outputs` is a folder that a runner filled after `opscope export`: its files are judged, and nothing runs.
    With an `executor`, each worker expands its own inputs and opens its own device, which `adapter` names.
    """

    if outputs is not None:
        if device != "wgpu" or routes != "auto":
            raise OpscopeError(
                "outputs= judges files and runs nothing. Leave out device= and routes=.", field="outputs"
            )
        routes = StoredOutputs(Path(outputs))
    rows = [row for _, found in check_each(gather(cases), device, routes, executor) for row in found]
    return data_frame(rows, columns=list(COLUMNS)).astype({"max_ulp": float})


def gather(sources: Any, op: str | None = None) -> list[Case | Unreadable]:
    entries: list[Case | Unreadable] = []
    single = isinstance(sources, str | os.PathLike) or not isinstance(sources, Iterable)
    for source in [sources] if single else sources:
        if names_a_call(source):
            try:
                entries.append(read_call(source))
            except OpscopeError as problem:
                entries.append(Unreadable("", problem, source))
        elif isinstance(source, str | os.PathLike):
            entries += scan(source, op)
        elif isinstance(source, Case | Unreadable):
            entries.append(source)
        else:
            raise OpscopeError(f"Expected a Case or a path; got {type(source).__name__}.")
    return entries


def check_each(
    entries: list[Case | Unreadable], device: Any, routes: Any, executor: Executor | None = None
) -> Iterator[tuple[Case | Unreadable, list[Row]]]:
    if isinstance(routes, StoredOutputs):
        device = PYTHON
    devices = devices_for(device, executor)
    if isinstance(routes, Mapping):
        routes = {find_op(op).name: route for op, route in routes.items()}
        tested = {op.name for entry in entries if isinstance(entry, Case) and (op := op_named(name_of(entry.op)))}
        # One case at a time is how a test suite calls this, with one mapping for all.
        if routes and len(entries) > 1 and not tested & routes.keys():
            raise OpscopeError(
                f"No case tests {' or '.join(routes)}, so nothing in routes= would run. Check the ops' names.",
                field="route",
            )
    known = ["auto", "all", *(route.name for op in OPS.values() for route in op.routes)]
    for route in routes.values() if isinstance(routes, Mapping) else [routes]:
        if not (callable(route) or isinstance(route, Route | StoredOutputs) or str(route).partition(":")[0] in known):
            raise OpscopeError(unknown_name("route", route, known, see="opscope.list_routes"), field="route")
    if not entries:
        raise OpscopeError("There are no cases to check.")
    with closing(each(partial(_rows, devices=devices, routes=routes), entries, executor)) as outcomes:
        shown = bar(iterable=outcomes, total=len(entries), unit="case", desc="Checking")
        for entry, found in zip(entries, shown, strict=True):
            yield entry, [_Rows.of(entry).of_problem(found)] if isinstance(found, Exception) else found


@dataclass(frozen=True)
class _Rows:
    """Makes the rows of one case."""

    base: Row

    @classmethod
    def of(cls, entry: Case | Unreadable) -> "_Rows":
        op = "" if isinstance(entry, Unreadable) else name_of(entry.op)
        return cls(dict.fromkeys(COLUMNS, "") | {"file": entry.file, "case": entry.name, "op": op, "max_ulp": None})

    def of_problem(self, problem: Exception, **more: Any) -> Row:
        status = "unsupported" if isinstance(problem, UnsupportedError) else "error"
        reason = str(problem) if isinstance(problem, OpscopeError) else f"{type(problem).__name__}: {problem}"
        return self.base | more | {"status": status, "reason": reason}

    def of_run(self, call: Call, device: Any, route: Any) -> Row:
        try:
            run = run_route(call, device, route)
            result = Result.of_run(run, call.case.tolerance)
            row = self.base | {"device": run.device.name, "route": run.route.name, "adapter": run.device.description}
            row["kernel"] = "user" if run.route.own else _AUTHORS.get(run.route.backend, "opscope")
            row |= {"status": "pass", "verdict": result.verdict, "max_ulp": result.max_ulp}
            if result.passed:
                if run.route.own:
                    untested.check_run(run)
                news = (note for note in result.notes if note not in call.case.notes)
                return row | {"reason": " ".join(news)}
            gap = "skipGpu" in call.case.extras and {finding.cause for finding in result.causes} <= _GAP_CAUSES
            first = result.causes[0]
            return row | {"status": "gap" if gap else "fail", "cause": first.cause, "reason": first.message}
        except Exception as problem:  # A user's kernel may raise anything.
            return self.of_problem(problem, device=name_of(device), route=name_of(route))


def prepare(entry: Case | Unreadable) -> Call:
    if isinstance(entry, Unreadable):
        raise entry.problem
    if isinstance(entry.op, str) and not op_named(entry.op):
        raise absent_op(entry.op)
    return make_call(*make_case(entry))


def _rows(entry: Case | Unreadable, devices: list[Any], routes: Any) -> list[Row]:
    rows = _Rows.of(entry)
    if isinstance(entry, Unreadable):
        return [rows.of_problem(entry.problem)]
    try:
        call = prepare(entry)
    except Exception as problem:
        return [rows.of_problem(problem, device=name_of(device)) for device in devices]
    rows = _Rows(rows.base | {"op": call.op.name, "dtype": format_of(call.case.inputs[0].dtype).name})
    route = routes.get(call.op.name, "auto") if isinstance(routes, Mapping) else routes
    if isinstance(route, StoredOutputs):
        route = route.route(call)
    found = []
    for device in devices:
        try:
            chosen: list[Any] = (eligible_routes(call, find_device(device)) or ["auto"]) if route == "all" else [route]
        except UnsupportedError:
            chosen = ["auto"]
        found += [rows.of_run(call, device, one) for one in chosen]
    return found
