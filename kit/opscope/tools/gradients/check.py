"""Whether a gradient is right: the rule against numeric differences, and the device against the rule."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...devices.pytorch import require_torch
from ...errors import OpscopeError, UnsupportedError
from ...expr.gradients import grad
from ...judging.reference import reference_of
from ...ops import Call, Op, find_op
from ...ops.calls import make_call
from ...ops.choice import choose_route
from ...ops.graph.expression import Expression, apply, input
from ...ops.graph.steps import Step, evaluate_exactly, graph_format
from ...ops.registry import is_call_spec
from ...runner.request import make_case
from ...runner.result import Result
from ...runner.run import run
from ...tensors import Array, Case, Fixture, Input, convert, fixture, widen
from .differences import Differences, element_name
from .outcome import UPSTREAM_SEED, GradientCheck, InputCheck, worst_of


def gradcheck(
    op: Any,
    /,
    *inputs: Any,
    dtype: Any = None,
    device: Any = None,
    route: Any = None,
    attrs: Mapping[str, Any] | None = None,
    **attributes: Any,
) -> GradientCheck:
    """Checks the gradient of the first output by each float input, for a seeded upstream gradient.

    `op` is a name, a Case or an expression; with no inputs it takes a sample. In any dtype, the rule is held to
    central differences of the reference in float64, and the device's gradient to the rule's exact value.

    With `route`, your own PyTorch backward is checked against that of `op`, which is then a module or a function.
    """
    if route is not None:
        require_torch("Checking your own backward")
        from .own_backward import check_backward

        if device is not None:
            raise OpscopeError("Your own backward runs where its tensors are. Leave device= out.", field="device")
        return check_backward(op, inputs, route, dtype, {**(attrs or {}), **attributes})
    if isinstance(op, str) and not inputs and not is_call_spec(op):
        op = ordinary_sample(find_op(op))
    record, case = make_case(op, inputs, dtype=dtype, attrs=attrs, **attributes)
    names = record.tensor_names(len(case.inputs))
    try:
        call = make_call(record, replace(case, inplace=False))
        forward, sources = _forward(call, names)
        choose_route(call, device)
    except UnsupportedError as refusal:
        return GradientCheck(
            record.name, "unclear", str(refusal), {}, tuple(InputCheck(x, "unclear", str(refusal)) for x in names)
        )

    rows, results = [], {}
    for i, (name, spec) in enumerate(zip(names, call.specs, strict=True)):
        try:
            if not spec.format.is_float:
                raise UnsupportedError(f"{name!r} is {spec.format}, so it has no gradient.")
            row, results[name] = _check_input(call, forward, sources[i], i, device)
        except UnsupportedError as refusal:
            row = InputCheck(name, "unclear", str(refusal))
        rows.append(row)
    floats = [row for row, spec in zip(rows, call.specs, strict=True) if spec.format.is_float]
    worst = worst_of(floats)
    points = sum(row.points for row in rows)
    if worst.status == "pass" and not (points and call.outputs[0].size):
        worst = InputCheck("", "unclear", "The inputs or the output are empty, so there is no gradient to check.")
    agreed = f"opscope's gradient by {', '.join(results)} agrees with central differences at {points:,} points."
    return GradientCheck(
        record.name, worst.status, agreed if worst.status == "pass" else worst.reason, results, tuple(rows)
    )


def ordinary(case: Case) -> Case:
    """With random values for special ones and for sweeps, which land on kinks and poles."""

    def plain(seed: int, x: Input) -> Input:
        if not isinstance(x, Fixture) or not x.format.is_float or x.kind not in ("special", "linspace"):
            return x
        ends = np.asarray(x) if x.kind == "linspace" else np.array([-2, 2])
        return fixture("uniform", x.shape, dtype=x.format, low=float(ends.min()), high=float(ends.max()), seed=seed)

    return replace(case, inputs=tuple(plain(seed, x) for seed, x in enumerate(case.inputs)))


def ordinary_sample(op: Op) -> Case:
    """The first whose output is finite. An elementwise op's own samples are its hard cases, so they come last."""
    cases = [ordinary(case) for case in sorted(op.samples, key=lambda c: c.name not in ("a sweep", "random values"))]
    finite = (case for case in cases if np.isfinite(reference_of(make_call(*make_case(case))).values[0]).all())
    return next(finite, cases[0])


def _forward(call: Call, names: list[str]) -> tuple[Expression, list[Expression]]:
    """The case as an expression, and that one's inputs."""
    op = call.op
    if not any(spec.format.is_float for spec in call.specs):
        kinds = " and ".join(dict.fromkeys(spec.format.name for spec in call.specs))
        raise UnsupportedError(f"The inputs are {kinds}, and integers and truth values have no gradient.")
    if not call.outputs[0].format.is_float:
        raise UnsupportedError(f"{op.name} gives {call.outputs[0].format}, which has no gradient.")
    if isinstance(call.case.op, Expression):
        if not call.case.op.inputs:
            raise UnsupportedError(f"{op.name} has no input to differentiate by.")
        return call.case.op, call.case.op._inputs
    if op.derivative is None:
        raise UnsupportedError(f"{op.name} has no derivative rule.")
    sources = [input(name) for name in names]
    return apply(op.name, *sources, **call.case.attrs), sources


def _check_input(
    call: Call, forward: Expression, source: Expression, index: int, device: Any
) -> tuple[InputCheck, Result]:
    name = source.label
    counter = dict(call.attrs) if isinstance(call.case.op, Expression) else {}
    widened = call.widened()
    steps = forward.steps_for(call.specs, counter)
    function = partial(_with_input, steps, evaluate_exactly(steps, widened), widened, index)

    # Away from 0, so that every output counts.
    drawn = np.random.default_rng(UPSTREAM_SEED).uniform(-1, 1, call.outputs[0].shape)
    drawn += np.copysign(0.5, drawn)
    upstream = convert(
        np.where(np.isfinite(function(widened[index])), drawn, 0), graph_format([x.format for x in call.specs])
    )
    label = "gradient"
    while label in forward.inputs:
        label += "_"
    backward = grad(forward, source, input(label), label=f"∂{forward.label}/∂{name}")
    result = run(backward, *(tensor.array for tensor in call.inputs), upstream, device=device, attrs=counter)
    if not widened[index].size:
        return InputCheck(name, "pass", f"{name!r} is empty."), result

    with np.errstate(all="ignore"):
        differences = Differences(function, widened[index], widen(upstream))
        everywhere = bool(differences.counted.all()) and all(np.isfinite(x).all() for x in widened)
        row = _judged(name, differences, result.reference, call.op.elementwise, everywhere)
    row = replace(row, max_ulp=result.max_ulp)
    if row.status != "fail" and not result.passed:
        if (np.abs(differences.y[differences.counted]) > call.outputs[0].format.max).any():
            overflow = f"The output itself overflows {call.outputs[0].format}, so only the rule could be checked."
            return replace(row, status="unclear", reason=overflow), result
        status = "fail" if result.verdict == "wrong" else "unclear"
        miss = f"On {result.device}, the gradient by {name!r} misses its tolerance. {result.findings[0].message}"
        row = replace(row, status=status, reason=miss)
    return row, result


def _with_input(steps: list[Step], near: dict[Step, Array], inputs: list[Array], index: int, x: Array) -> Array:
    return evaluate_exactly(steps, [*inputs[:index], x, *inputs[index + 1 :]], near=near)[steps[-1]]


def _judged(name: str, differences: Differences, gradient: Array, elementwise: bool, finite: bool) -> InputCheck:
    """The rule's exact value against the differences. Unless all values are `finite`, a NaN is not the rule's fault."""
    names, claimed, slopes = (differences.of_elementwise if elementwise else differences.of_any)(gradient)
    error = np.abs(claimed - slopes.value)
    judged = slopes.smooth & (finite | np.isfinite(claimed))
    wrong, kinks = judged & ~(error <= slopes.allowed), ~slopes.smooth & np.isfinite(slopes.value)
    shares = (error / np.abs(slopes.value))[judged & slopes.sharp]
    counts = len(claimed), int(kinks.sum()), int(wrong.sum()), float(shares.max(initial=0))

    def place(at: int) -> str:
        return names[at] if names else element_name(at, gradient.shape)

    if wrong.any():
        at = int(np.where(wrong, np.nan_to_num(error / slopes.allowed, nan=np.inf), 0).argmax())
        reason = (
            f"The gradient by {name!r} is wrong at {wrong.sum():,} of {len(claimed):,} points: for {place(at)}, the "
            f"rule gives {claimed[at]:.7g} and central differences give {slopes.value[at]:.7g}."
        )
        return InputCheck(name, "fail", reason, *counts)
    if kinks.any():
        doubt = (
            f"{name!r} is at a kink at {kinks.sum():,} of {len(claimed):,} points, such as "
            f"{place(int(kinks.argmax()))}: the one-sided differences disagree"
        )
    elif not (judged.all() and differences.counted.all()):
        doubt = f"Differences by {name!r} cannot be taken where an input, an output or a neighbour of it is not finite"
    elif claimed.any() and not (slopes.allowed < np.abs(claimed) / 2000).any():
        return InputCheck(
            name,
            "unclear",
            f"The gradient by {name!r} is too small beside the output for differences to measure.",
            *counts,
        )
    else:
        return InputCheck(name, "pass", f"The gradient by {name!r} agrees with central differences.", *counts)
    return InputCheck(
        name, "unclear", f"{doubt}{'; the gradient agrees at the other points' if judged.any() else ''}.", *counts
    )
