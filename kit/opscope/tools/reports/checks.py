"""The checks of one case on one device."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...devices import Device, pytorch
from ...errors import OpscopeError, UnsupportedError
from ...judging.reference import reference_of
from ...ops import Call, Op, Spec, find_op
from ...ops.calls import make_call
from ...ops.graph.expression import Expression, apply, input
from ...ops.graph.steps import graph_format
from ...ops.run import Run, run_route
from ...runner.request import make_case
from ...runner.result import Result
from ...tensors import Array, Case, format_of, same_value, shape_text, widen
from ..gradients.check import GradientCheck, gradcheck
from .cells import FAIL, GRADIENT_CHECKS, NOT_APPLICABLE, PASS, UNCLEAR, Cell

_LAYOUTS = ("transposed", "sliced", "reversed")
# PyTorch's own rounding in float64, as a share of the largest gradient. Its formulas cancel where an op saturates.
_TORCH_ERROR = 2.0**-44


class Checked(NamedTuple):
    status: str
    reason: str
    layout: str = ""
    wrt: str = ""


def measured(check: Callable[[], Checked]) -> Checked:
    try:
        return check()
    except UnsupportedError as refusal:
        return Checked(NOT_APPLICABLE if refusal.field == "inplace" else UNCLEAR, str(refusal))
    except Exception as problem:  # Whatever breaks is this cell's result, and stops no other.
        return Checked(FAIL, f"{type(problem).__name__}: {problem}".removeprefix("OpscopeError: "))


def documented(op: Op) -> Checked:
    parts = {"description": op.summary.strip(), "formula": op.formula.strip(), "sample": op.samples}
    if lacking := [name for name, part in parts.items() if not part]:
        return Checked(FAIL, f"{op.name} has no {' and no '.join(lacking)}.")
    run_route(make_call(*make_case(op.samples[0])), "numpy")
    return Checked(PASS, f"{op.name} is {op.formula}. {op.summary} Its sample {op.samples[0].name!r} runs.")


class Checks:
    """`by_name` has each check that depends on the device. `call` gives the case's, which devices share."""

    def __init__(self, case: Case, call: Callable[[], Call], device: Device) -> None:
        self.op, self.case, self.device, self._shared_call = make_case(case)[0], case, device, call
        self.by_name: dict[str, Callable[[], Checked]] = {
            "runs": lambda: Checked(PASS, f"{self.op.name} runs by the route {self._run.route.name!r}."),
            "forward": lambda: _judged(self._run),
            "strided": self._strided,
            "in_place": lambda: _judged(self._varied(inplace=True)),
            "rule": lambda: self._without_gradient() or _of_gradients(self._gradients),
            "reverse": lambda: self._without_gradient() or _of_gradients(_composed(self.case, device)),
            "torch": self._against_torch,
            "type": lambda: _as_declared(list(zip(self._run.outputs, self._call.outputs, strict=True))),
            "grad_type": lambda: self._without_gradient() or self._gradient_types(),
        }

    @property
    def _call(self) -> Call:
        return self._shared_call()

    @cached_property
    def _run(self) -> Run:
        return run_route(self._call, self.device)

    @cached_property
    def _gradients(self) -> GradientCheck:
        return gradcheck(self.case, device=self.device)

    def _varied(self, *, layout: str | None = None, inplace: bool = False) -> Run:
        call = make_call(self.op, replace(self.case, layout=layout or self.case.layout, inplace=inplace))
        if self.case.layout != "broadcast":  # Any other layout keeps the values, and a float64 reference is slow.
            call.derived["reference"] = reference_of(self._call)
        return run_route(call, self.device)

    def _strided(self) -> Checked:
        if all(spec.size < 2 for spec in self._call.specs):
            return Checked(NOT_APPLICABLE, "No input has two elements to lay apart.")
        for layout in _LAYOUTS:
            if (outcome := measured(partial(self._in_layout, layout))).status != PASS:
                prefix = f"With {layout} inputs: " if outcome.status == FAIL else ""
                return Checked(outcome.status, prefix + outcome.reason, layout)
        return Checked(PASS, f"It is within the tolerance with {', '.join(_LAYOUTS)} inputs.", "sliced")

    def _in_layout(self, layout: str) -> Checked:
        return _judged(self._varied(layout=layout))

    def _without_gradient(self) -> Checked | None:
        call = self._call
        if not any(spec.format.is_float for spec in call.specs):
            return Checked(UNCLEAR, "The inputs are integers or truth values, which have no gradient.")
        if not call.outputs[0].format.is_float:
            return Checked(NOT_APPLICABLE, f"The output is {call.outputs[0].format}, which has no gradient.")
        if self.op.family == "convert" and not self.op.derivative:
            return Checked(NOT_APPLICABLE, "The output is codes, which have no gradient apart from their scale.")
        has_rule = self.op.derivative or self.op.is_expression
        return None if has_rule else Checked(FAIL, f"{self.op.name} has no derivative rule.")

    def _results(self) -> dict[int, tuple[str, Result]]:
        """The backward runs, by their input's position."""
        if not (results := self._gradients.results):
            raise UnsupportedError(self._gradients.reason)
        names = self.op.tensor_names(len(self.case.inputs))
        return {i: (name, results[name]) for i, name in enumerate(names) if name in results}

    def _gradient_types(self) -> Checked:
        specs = self._call.specs
        # An input that only names a dtype, as cast_like's second does, has no gradient to declare.
        results = self._results().items()
        return _as_declared([(r.output, specs[i]) for i, (x, r) in results if x not in self.op.fixed or r.output.any()])

    def _against_torch(self) -> Checked:
        call = self._call
        if not pytorch.is_installed():
            return Checked(NOT_APPLICABLE, "PyTorch is not installed.")
        from .torch_gradients import torch_gradients

        if outcome := self._without_gradient():
            return outcome
        inputs = [x if x.dtype.kind == "f" else x.astype(np.int64) for x in call.widened()]
        for i, (name, result) in self._results().items():
            assert result.case
            theirs = torch_gradients(self.op, inputs, call.attrs, widen(np.asarray(result.case.inputs[-1])))
            if not theirs:
                return Checked(NOT_APPLICABLE, "PyTorch has no counterpart for this op with these attributes.")
            if miss := _disagreement(result, theirs[i]):
                # At a kink, each library may take another slope.
                at_kink = any(row.kinks for row in self._gradients._rows if row.input == name)
                reason = f"The gradient by {name!r} {miss}{', and the input is at a kink' if at_kink else ''}."
                return Checked(UNCLEAR if at_kink else FAIL, reason, wrt=name)
        names = ", ".join(self._gradients.results)
        return Checked(PASS, f"The gradient by {names} is within its tolerance of PyTorch's in float64.")


def _judged(run: Run) -> Checked:
    result = Result.of_run(run, run.call.case.tolerance)
    if result.passed:
        return Checked(PASS, result.summary)
    return Checked(FAIL, f"{result.causes[0].cause}: {result.causes[0].message}")


def _composed(case: Case, device: Device | str) -> GradientCheck:
    """Here reverse mode has to chain the op's rule with others, and to add up three gradients of its output."""
    if not isinstance(y := case.op, Expression):
        y = apply(str(y), *map(input, find_op(y).tensor_names(len(case.inputs))), **case.attrs)
    call = make_call(*make_case(case))
    # The gradient of y × y holds y as it was rounded, and differences are taken of y unrounded.
    is_rounded = call.outputs[0].format.mantissa_bits < graph_format([x.format for x in call.specs]).mantissa_bits
    return gradcheck(Case((y * 3 + y / 2 if is_rounded else y * y) + y, case.inputs, layout=case.layout), device=device)


def _of_gradients(found: GradientCheck) -> Checked:
    """A miss of the tolerance fails, as it does going forward, even where the device is permitted to make it."""
    rows = [row for row in found._rows if row.input in found.results]
    for row in rows:
        if row.status == FAIL or found.results[row.input].verdict == "permitted":
            return Checked(FAIL, row.reason, wrt=row.input)
    return Checked(found.status, found.reason, wrt=next((row.input for row in rows if row.status != PASS), ""))


def _as_declared(pairs: list[tuple[Array, Spec]]) -> Checked:
    found = ", ".join(f"{format_of(array)}[{shape_text(array.shape)}]" for array, _ in pairs)
    declared = ", ".join(f"{spec.format}[{shape_text(spec.shape)}]" for _, spec in pairs)
    return Checked(PASS, f"{found}, as declared.") if found == declared else Checked(FAIL, f"{found}, not {declared}.")


def _disagreement(result: Result, expected: Array) -> str:
    ours, theirs = widen(result.output).reshape(-1), expected.reshape(-1)
    allowed = result.comparisons[0].cells(np.arange(ours.size)).allowed
    slack = _TORCH_ERROR * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        apart = np.flatnonzero(~(same_value(ours, theirs) | (np.abs(ours - theirs) <= allowed + slack)))
    if not apart.size:
        return ""
    first = f"{ours[apart[0]]} against {theirs[apart[0]]}"
    return f"differs from PyTorch's in {apart.size:,} of {ours.size:,} elements, first {first}"


def case_behind(cell: Cell, case: Case) -> Case:
    """What ran for a cell: for a gradient's, the backward op, where there is one."""
    case = make_case(case, dtype=cell.dtype, layout=cell.layout or None)[1]
    if cell.check == "in_place" and cell.status != NOT_APPLICABLE:
        return replace(case, inplace=True)
    if cell.check not in GRADIENT_CHECKS:
        return case
    found = _composed(case, "numpy") if cell.check == "reverse" else gradcheck(case, device="numpy")
    if not found.results:
        raise OpscopeError(f"There is no backward op to open. {found.reason}")
    name = cell.wrt if cell.wrt in found.results else next(iter(found.results))
    backward = found.results[name].case
    assert backward
    return replace(backward, name=f"∂{name} of {case.name}")
