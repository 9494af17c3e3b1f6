"""Which routes are timed, and what their timings allow one to say."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...devices import Device, Plan, Program
from ...errors import UnsupportedError
from ...ops import Call, Route
from ...ops.choice import auto_route, choose_route, eligible_routes
from ...runner.wording import amount
from .timing import Timing, duration, is_tie


def listed(route: Any) -> list[Any]:
    """What `route=` adds."""
    routes = route if isinstance(route, list | tuple) else [route]
    return [one for one in routes if one is not None and not (isinstance(one, str) and one in ("auto", "all"))]


def routes_to_time(call: Call, device: Device, added: Sequence[Any]) -> list[Route]:
    """Every eligible sound route, and then those added."""
    if not added:
        auto_route(call, device)  # Says why, where nothing applies.
    routes = eligible_routes(call, device)
    for route in (choose_route(call, device, one)[1] for one in added):
        if not any(other is route or (other.name == route.name and not route.own) for other in routes):
            routes.append(route)
    return routes


def chosen_route(call: Call, device: Device) -> Route | None:
    try:
        return auto_route(call, device)[0] if call.op.routes else None
    except UnsupportedError:
        return None


def distinct(names: Iterable[str]) -> list[str]:
    """Two lambdas, or a shader named like a built-in route, get a number."""
    found: list[str] = []
    for name in names:
        numbered = (f"{name} ({number})" if number > 1 else name for number in range(1, len(found) + 2))
        found.append(next(one for one in numbered if one not in found))
    return found


def relative_times(timings: Sequence[Timing], verdicts: Sequence[str | None]) -> list[dict[str, Any]]:
    """Each route against the fastest. A wrong route cannot be that, unless all are wrong."""
    right = [timing for timing, verdict in zip(timings, verdicts, strict=True) if verdict != "wrong"]
    best = min(right or timings, key=lambda timing: timing.seconds)
    return [
        {
            "seconds": timing.seconds,
            "low": timing.interval[0],
            "high": timing.interval[1],
            "runs": len(timing.samples),
            "clock": timing.clock,
            "fastest": timing is best,
            "tie": is_tie(timing, best),
            "slowdown": timing.seconds / best.seconds,
        }
        for timing in timings
    ]


def pareto_front(timings: Sequence[Timing], errors: Sequence[float], verdicts: Sequence[str]) -> list[bool]:
    """Whether each is right, and no other is as fast and more accurate, or as accurate and surely faster."""
    right = [i for i, verdict in enumerate(verdicts) if verdict != "wrong"]

    def beats(a: int, b: int) -> bool:
        if is_tie(timings[a], timings[b]):
            return errors[a] < errors[b]
        return timings[a].seconds < timings[b].seconds and errors[a] <= errors[b]

    return [i in right and not any(beats(other, i) for other in right) for i in range(len(timings))]


def dispatches(program: Program) -> list[int]:
    """The workgroups of each pass."""
    return [math.prod(step.workgroups) for step in program.passes] if isinstance(program, Plan) else []


def relative_text(row: Mapping[str, Any]) -> str:
    """Of a row that has one of the `relative_times`."""
    digits = 2 if row["slowdown"] < 1.1 else 1
    return "fastest" if row["fastest"] else "tie" if row["tie"] else f"{row['slowdown']:,.{digits}f}×"


def headline(rows: Sequence[Mapping[str, Any]]) -> str:
    best, chosen = (next((row for row in rows if row[key]), None) for key in ("fastest", "chosen"))
    assert best
    fastest = f"{best['route']} is the fastest, at {duration(best['seconds'])}"
    if chosen is None:
        return f"{fastest}."
    start = f"auto chooses {chosen['route']}"
    if chosen is best:
        ties = ", ".join(row["route"] for row in rows if row["tie"] and row is not best)
        return f"{start}, the fastest at {duration(best['seconds'])}{f', tied with {ties}' if ties else ''}."
    if chosen["verdict"] == "wrong" != best["verdict"]:
        return f"{start}, which is wrong here. Of the others, {fastest}."
    if chosen["tie"]:
        return f"{start}, at {duration(chosen['seconds'])}. Noise cannot separate it from the fastest, {best['route']}."
    return f"{start}, which takes {amount(chosen['slowdown'])}× as long as {best['route']}."


def in_words(row: Mapping[str, Any]) -> dict[str, str]:
    """The figures that are read first."""
    tags = {"auto": row["chosen"], "fastest": row["fastest"], "tie": row["tie"] and not row["fastest"]}
    is_arithmetic = row.get("limit") == "arithmetic"
    return {
        "route": row["route"],
        "": ", ".join(tag for tag, applies in (tags | {"pitfall": row["pitfall"]}).items() if applies),
        "time": duration(row["seconds"]),
        "predicted": duration(row["predicted"]) if row.get("predicted") else "",
        "spread": f"{duration(row['low'])} to {duration(row['high'])}",
        "clock": row["clock"],
        "rate": f"{amount(row['gflop_per_s'])} GFLOP/s" if is_arithmetic else f"{amount(row['gb_per_s'])} GB/s",
        "of ceiling": f"{row['share']:.{int(row['share'] < 0.1)}%}" if "share" in row else "",
        "max ULP": amount(row["max_ulp"]),
        "verdict": row["verdict"],
    }
