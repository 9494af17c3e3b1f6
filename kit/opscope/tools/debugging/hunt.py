"""`opscope.hunt`: looks for the shapes and values on which a kernel fails."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from inspect import Parameter
from itertools import product, takewhile
from typing import Any

from ...devices import Device, Plan, find_device
from ...devices.watchdog import check_is_short
from ...errors import OpscopeError, ShaderError, UnsupportedError
from ...ops import Op, Route, find_op
from ...ops.calls import make_call
from ...ops.choice import choose_route
from ...ops.op import OTHER_NAMES, Need
from ...ops.registry import is_call_spec
from ...ops.run import run_route
from ...ops.user_functions.kernel import Function, as_route, precondition, signature_of
from ...ops.user_shaders.kernel import Shader, varied
from ...progress import bar
from ...runner.executors import name_of, whose
from ...runner.frames import DataFrame, Figure, data_frame
from ...runner.request import attribute_pairs, make_case
from ...runner.result import Result, TrueIfPassed
from ...runner.wording import summary_bundle
from ...tensors import Case, Fixture, parse_shape, shape_text
from .hunt_cases import SIZES, SLOW_ROWS, Attempt, attempts
from .hunt_values import FROM_THE_END

# A shader that hangs costs its whole time limit, so a hunt gives up after this many.
_MOST_HANGS = 2
# Diagnosis takes most of the time. Once a row of sizes has this many causes, a gross error goes without one.
_DIAGNOSED = 4
_PLAINLY_WRONG = 1e4
_FAR_OUT = ("cancelling", "many binades", "subnormal", "near overflow", "masked", "special")


@dataclass(frozen=True)
class Outcome:
    attempt: Attempt
    status: str
    reason: str = ""
    cause: str = ""
    result: Result | None = None
    defines: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shapes(self) -> str:
        return "; ".join(shape_text(x.shape) for x in self.attempt.case.inputs)

    @property
    def setting(self) -> str:
        return "".join(f", {name}={value}" for name, value in self.defines.items())


class Hunt(TrueIfPassed):
    """What `hunt` tried. It shows itself as a map."""

    def __init__(self, title: str, outcomes: Sequence[Outcome], chased: Sequence[str]) -> None:
        self._title, self._outcomes = title, outcomes
        found = [outcome for outcome in outcomes if outcome.status in chased]
        causes = Counter(outcome.cause for outcome in found)

        def rank(outcome: Outcome) -> tuple[Any, ...]:
            sizes = [x.size for x in outcome.attempt.case.inputs]
            odd = outcome.attempt.values in _FAR_OUT
            # In a tiny case many bugs look alike, so the most telling one is small but not the smallest.
            return (
                odd,
                outcome.cause in ("", "unexplained"),
                not outcome.cause,
                -causes[outcome.cause],
                sizes[0] < 64,
                sum(sizes),
            )

        self._found = sorted(found, key=rank)
        self._errors = [outcome for outcome in outcomes if outcome.status == "error"]
        judged = (outcome.attempt.case for outcome in outcomes if outcome.status not in ("skipped", "error"))
        self._tested = any(all(x.size for x in case.inputs) for case in judged)

    @property
    def failures(self) -> list[Result]:
        """The failing Results, the most telling first: ordinary values, the commonest cause, a small shape."""
        return [outcome.result for outcome in self._found if outcome.result is not None]

    @property
    def passed(self) -> bool:
        """Whether some values were tested, no case failed and none raised an error."""
        return self._tested and not self._found and not self._errors

    @property
    def table(self) -> DataFrame:
        """A row for each case. `status` is a verdict, `error`, or `skipped` for one outside the preconditions.

        Where many sizes fail grossly, only the first have a `cause` here; each failure's `findings` has its own.
        """

        rows = [(o.shapes, o.attempt.values, o.status, o.cause, o.reason, *o.defines.values()) for o in self._outcomes]
        return data_frame(rows, columns=["shape", "values", "status", "cause", "reason", *self._outcomes[0].defines])

    def plot(self) -> Figure:
        """The map of passes and failures, by values and by each size."""
        from .hunt_figure import hunt_figure

        return hunt_figure([(o.attempt.row + o.setting, o.attempt.column, o.status, o.cause) for o in self._outcomes])

    def _lines(self) -> list[str]:
        counts = Counter(outcome.status for outcome in self._outcomes)
        order = ("wrong", "error", "permitted", "accurate", "skipped")
        lines = [f"{self._title}: {', '.join(f'{counts[s]} {s}' for s in order if counts[s])}."]
        if not self._tested:
            lines.append("Only empty inputs ran, so nothing was tested.")
        firsts = {outcome.cause: outcome for outcome in reversed(self._found) if outcome.cause}
        for outcome in [*sorted(firsts.values(), key=self._found.index)[:4], *self._errors[:1]]:
            where = f"{outcome.shapes} ({outcome.attempt.values}{outcome.setting})"
            lines.append(f"{outcome.cause or 'error'} at {where}: {outcome.reason}")
        return lines

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return summary_bundle(self, self._lines())


def chased_verdicts(chase: str) -> tuple[str, ...]:
    if chase not in ("wrong", "permitted"):
        raise OpscopeError(f"chase is 'wrong', or 'permitted' to count those misses too; got {chase!r}.")
    return "wrong", chase


def hunt(
    op: Any,
    /,
    *inputs: Any,
    route: Any = "auto",
    device: Any = None,
    requires: Callable[..., Any] | None = None,
    sizes: Sequence[int] | None = None,
    chase: str = "wrong",
    defines: Mapping[str, Sequence[Any]] | None = None,
    **options: Any,
) -> Hunt:
    """Runs a route on the shapes and values that break kernels.

    Any inputs are an example: the hunt keeps their ranks and dtypes. Without them it uses matrices where
    the op allows. Cases for which `requires(*inputs)`, or a shader's own `requires`, is false are skipped.
    `sizes` replaces the sizes that each axis takes. With `chase="permitted"`, those misses are failures too.
    `defines` has values to try for each of a shader's defines, in every combination. Other options are as in `run`.
    """
    chased, route = chased_verdicts(chase), as_route(route)
    record, base = (
        make_case(op, inputs, **options)
        if inputs or isinstance(op, Case) or is_call_spec(op)
        else _example(op, route, device, options)
    )
    if record.is_custom and (tensors := [name for name, value in base.attrs.items() if getattr(value, "ndim", 0)]):
        raise OpscopeError(
            f"The keyword {tensors[0]} is a tensor, which would keep sizes from varying. Pass it by position."
        )
    needs = precondition(requires)
    if device is None and not isinstance(route, Function):
        with suppress(OpscopeError):  # One device for all cases, so that what it cannot run is skipped.
            device = choose_route(make_call(record, base), None, route)[0]
    if isinstance(route, Route):
        route = replace(route, needs=(*route.needs, *needs))
    outcomes: list[Outcome] = []
    problems: list[Exception] = []
    for given in _combinations({} if defines is None else defines):
        (own,) = varied([route], given, make_call(record, base)) if given else (route,)
        found = _tried(record, *planned(record, base, own, device, needs, sizes), own, device, problems)
        outcomes += [replace(outcome, defines=given) for outcome in found]
    if not any(outcome.status not in ("skipped", "error") for outcome in outcomes):
        raise next(iter(problems), OpscopeError(f"No case could run. {outcomes[0].reason if outcomes else ''}"))
    return Hunt(f"{record.name} by {whose(route)} {name_of(route)}", outcomes, chased)


def _combinations(defines: Any) -> list[dict[str, Any]]:
    if not isinstance(defines, Mapping) or not all(isinstance(v, list | tuple | range) and v for v in defines.values()):
        raise OpscopeError(f"defines maps names to lists of values, as in {{'TILE': [8, 16]}}; got {defines!r:.60}.")
    return [dict(zip(defines, values, strict=True)) for values in product(*defines.values())]


def planned(
    record: Op,
    base: Case,
    route: Any,
    device: Any,
    needs: Sequence[Need] = (),
    sizes: Sequence[int] | None = None,
) -> tuple[list[Attempt], Callable[[Case], bool]]:
    """The cases of a hunt, and the test of whether one meets the kernel's preconditions."""
    needs = route.needs if getattr(route, "own", False) else needs

    def takes(case: Case) -> bool:
        if not needs:
            return True
        try:
            call = make_call(record, case)
            return all(need.holds(call, None) for need in needs)  # type: ignore[arg-type]
        except Exception:  # The run will say what is wrong with it.
            return True

    widths = []
    with suppress(UnsupportedError):  # An example outside the preconditions still gives the ranks.
        program = choose_route(make_call(record, base), device, route)[2]
        widths = [n for step in program.passes for n in step.threads or ()] if isinstance(program, Plan) else []
    around = {size for width in widths if width > 1 for size in (width - 1, width, width + 1)}
    chosen = sorted({*SIZES, *around}) if sizes is None else [parse_shape([size])[0] for size in sizes]
    return list(attempts(record, base, chosen, takes)), takes


def _tried(
    record: Op, cases: list[Attempt], takes: Any, route: Any, device: Any, problems: list[Exception]
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for attempt in bar(iterable=cases, unit="case", desc="Hunting"):
        causes = [one.cause for one in outcomes if one.attempt.row == attempt.row and one.status == "wrong"]
        named = sum(cause not in ("", "unexplained") for cause in causes)
        is_news = attempt.column == attempt.values or (named < _DIAGNOSED and len(causes) < 2 * _DIAGNOSED)
        if attempt.row in SLOW_ROWS:
            is_news = not any(one.cause for one in outcomes if one.status == "wrong")
        outcomes.append(outcome_of(record, attempt, device, route, takes, problems, is_news))
        if sum(isinstance(problem, ShaderError) for problem in problems) >= _MOST_HANGS:
            break
    return outcomes


def outcome_of(
    op: Op,
    attempt: Attempt,
    device: Device | str | None,
    route: Any,
    takes: Any,
    problems: list[Exception],
    is_news: bool,
) -> Outcome:
    if not takes(attempt.case):
        return Outcome(attempt, "skipped", "It is outside the kernel's preconditions.")
    try:
        call = make_call(op, attempt.case)
    except Exception as problem:  # A user's reference may refuse these inputs by raising anything.
        return Outcome(attempt, "skipped", str(problem))
    if op.family == "convert" and attempt.values == "special" and not call.outputs[0].format.is_float:
        return Outcome(attempt, "skipped", "No standard says which integer a NaN becomes.")
    try:
        if isinstance(route, Shader) and not (on := find_device(device)).is_cpu:
            check_is_short(route.program(call, on), on)
        result = Result.of_run(run_route(call, device, route), attempt.case.tolerance)
    except UnsupportedError as problem:
        return Outcome(attempt, "skipped", str(problem))
    except Exception as problem:  # A user's kernel may raise anything.
        if attempt.values == FROM_THE_END:  # PyTorch refuses them, which is no wrong answer.
            return Outcome(attempt, "skipped", str(problem))
        problems.append(problem)
        named = "" if isinstance(problem, OpscopeError) else f"{type(problem).__name__}: "
        return Outcome(attempt, "error", f"{named}{problem}")
    if result.passed:
        return Outcome(attempt, "accurate")
    if not is_news and max(c.summary.max_ratio for c in result.comparisons.values()) > _PLAINLY_WRONG:
        return Outcome(attempt, "wrong", result.summary, "", result)
    first = next((finding for finding in result.causes if not finding.permitted), result.causes[0])
    return Outcome(attempt, result.verdict, first.summary, first.cause, result)


def _inputs_taken(op: Op, kernel: Callable[..., Any]) -> int:
    """An optional parameter stands for an optional input only if it defaults to None, and has no other meaning."""

    def is_input(p: Parameter) -> bool:
        is_option = op.attribute(p.name) or p.name in (*OTHER_NAMES, "out")
        return p.kind <= p.POSITIONAL_OR_KEYWORD and (p.default is p.empty or p.default is None) and not is_option

    return max(op.required_tensors, len(list(takewhile(is_input, signature_of(kernel).parameters.values()))))


def _example(op: Any, route: Any, device: Any, options: dict[str, Any]) -> tuple[Op, Case]:
    """The op's first sample with the lowest rank that fits, and with as many inputs as the kernel takes."""
    if callable(op):
        raise OpscopeError("With your own reference, pass example inputs too: they give the ranks and dtypes.")
    record = find_op(op)
    sample = record.samples[0]
    given = record.given_attrs(attribute_pairs(options))
    required = {a.name: sample.attrs[a.name] for a in record.attributes if a.required and a.name not in given}
    found, problems = [], []
    counts: Sequence[int] = range(len(sample.inputs), record.required_tensors - 1, -1)
    if isinstance(route, Function) and not record.inputs[-1].endswith("*"):
        counts = sorted(counts, key=lambda count: count > _inputs_taken(record, route.kernel))
    for rank in (8,) if record.is_composite else (2, 3, 1, 8):
        for count in counts:
            lowered = [
                replace(x, shape=x.shape[-rank:]) if isinstance(x, Fixture) else x for x in sample.inputs[:count]
            ]
            try:
                made = make_case(Case(record.name, tuple(lowered), attrs=required), **options)
                call = make_call(*made)
                found.append(made)
                run_route(call, device, route)
                return made
            except Exception as problem:  # The kernel may want other inputs, or have a bug at this very shape.
                problems.append(problem)
                if isinstance(problem, ShaderError | UnsupportedError) and found:
                    return found[-1]
    if not found:
        raise problems[0]
    return found[0]
