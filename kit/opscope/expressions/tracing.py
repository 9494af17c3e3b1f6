"""An expression run step by step on a device, with the error that each step adds and the error that it inherits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import progress
from ..cases import Case, Tolerance, shape_text
from ..devices import Device, Tensor
from ..devices.unlocked import cached_property
from ..errors import OpscopeError
from ..formats import Array, Format, convert, format_of, widen
from ..judging import Cells, Comparison, Noise, Reference, same_value
from ..judging.finding import clause
from ..ops import OPS, Call, Op, Spec
from ..plots.graph_layout import Box
from ..runner.execution import Execution
from ..runner.judgement import Judgement
from ..runner.trial import Trial
from .graph import Step, approximation, evaluate_exactly, graph_format

# Operands this many times larger than their sum have cancelled.
_CANCELS = 16
_EXPRESSION = Op(
    name="steps",
    family="expression",
    summary="",
    formula="",
    inputs=("x*",),
    infer=tuple,
    reference=tuple,
    routes=(),
    samples=(),
    widens=False,
)


def _converted(values: Array, target: Format, device: Device) -> Array:
    if format_of(values) is target:
        return values
    return Trial(OPS["cast"], Case("cast", (values,), attrs={"to": target})).run(device).outputs[0]


def run_steps(
    steps: Sequence[Step], inputs: Sequence[Array], device: Device
) -> tuple[dict[Step, Array], dict[Step, Execution]]:
    """Each step's value as the device makes it, and for an op its run."""
    values: dict[Step, Array] = {}
    runs: dict[Step, Execution] = {}
    for number, step in enumerate(steps):
        progress.report("Running", number / len(steps))
        if not step.op:
            values[step] = convert(step.constant, step.spec.format) if step.position is None else inputs[step.position]
            continue
        try:
            operands = tuple(
                _converted(values[x], f, device) if x.constant is None else convert(x.constant, f)
                for x, f in zip(step.operands, step.formats, strict=True)
            )
            case = Case(step.op.name, operands, attrs={name: v for name, v in step.attrs.items() if v is not None})
            runs[step] = Trial(step.op, case).run(device, step.route)
        except OpscopeError as problem:
            raise type(problem)(f"At the node {step.label!r}: {problem}", field=problem.field) from None
        values[step] = runs[step].outputs[step.output]
    return values, runs


def _derived_limits(steps: Sequence[Step], inputs: Sequence[Array], dtype: Format) -> dict[Step, Array]:
    """Each step's tolerance, as if it were the expression's result."""
    specs = tuple(Spec(step.spec.shape, dtype if step.spec.format.is_float else step.spec.format) for step in steps)
    every_step = replace(
        _EXPRESSION,
        reference=lambda *widened: tuple(evaluate_exactly(steps, widened).values()),
        stepwise=lambda watch, *widened: tuple(evaluate_exactly(steps, widened, watch).values()),
        approximates_to=approximation(steps),
    )
    truth = Reference(every_step, Call(tuple(map(Tensor.of, inputs)), {}, specs))
    noises = (Noise(truth, index) for index in range(len(steps)))
    return {
        step: noise.refined_limit if noise.spread else noise.limit for step, noise in zip(steps, noises, strict=True)
    }


class _NodeCells(Cells):
    def difference(self, target: Array, residual: Array | None = None) -> Array:
        """Infinity may be the correctly rounded value, but it spoils every later node, so it is a miss."""
        return np.where(np.isfinite(target) & ~np.isfinite(self.output), np.inf, super().difference(target, residual))


class _NodeComparison(Comparison):
    def cells(self, selection: slice | Array) -> Cells:
        return _NodeCells(self, selection)


@dataclass(frozen=True, eq=False)
class Node:
    """One step of a run. `local` is its exact value for the operands that it really got."""

    step: Step
    actual: Array
    exact: Array
    local: Array
    allowed: Array
    run: Execution | None

    def _share(self, a: Array, b: Array) -> Array:
        """A distance as a share of the tolerance. Unlike in a plain result, overflowing the dtype is a miss."""
        with np.errstate(all="ignore"):
            distance = np.where(same_value(a, b), 0, np.abs(np.subtract(a, b, dtype=float)))
            return np.where(distance == 0, 0, np.nan_to_num(distance / self.allowed, nan=np.inf, posinf=np.inf))

    @cached_property
    def total(self) -> float:
        """The worst error ÷ tolerance: over 1, the node breaks it."""
        return float(self._share(widen(self.actual), self.exact).max(initial=0))

    @cached_property
    def added(self) -> float:
        return float(self._share(widen(self.actual), self.local).max(initial=0))

    @cached_property
    def inherited(self) -> float:
        return float(self._share(self.local, self.exact).max(initial=0))

    @cached_property
    def judgement(self) -> Judgement:
        """Its value against the exact one, for a heatmap."""
        return Judgement({0: _NodeComparison(self.actual, self.exact, lambda: self.allowed, self.exact)}, None)


@dataclass(frozen=True)
class Blame:
    node: Node
    cause: str
    story: str
    remedy: str
    permitted: bool = False

    @property
    def sentence(self) -> str:
        return f"{self.story[0].upper()}{self.story[1:]}."


class Trace:
    """A `stated` tolerance holds at every node, in the place of the derived one."""

    def __init__(self, steps: Sequence[Step], inputs: Sequence[Array], device: Device, stated: object = None) -> None:
        widened, self.dtype = [widen(x) for x in inputs], graph_format([format_of(x) for x in inputs])
        actual, runs = run_steps(steps, inputs, device)
        exact = evaluate_exactly(steps, widened)
        if isinstance(stated, Tolerance):
            sizes = {step: np.nan_to_num(np.abs(exact[step].astype(float)), posinf=0) for step in steps}
            # It counts from the rounded reference, and these errors from the exact one.
            allowed = {
                s: stated.abs + stated.rel * x + (stated.ulp + 0.5) * self.dtype.spacing(x) for s, x in sizes.items()
            }
        else:
            allowed = _derived_limits(steps, inputs, self.dtype)
        self.nodes = [
            Node(
                step,
                actual[step],
                exact[step],
                step.exact(*(widen(actual[x]) for x in step.operands)) if step.op else exact[step],
                allowed[step],
                runs.get(step),
            )
            for step in steps
        ]

    @cached_property
    def blame(self) -> Blame | None:
        """The first node that breaks its tolerance. If the result does, the first on a chain of such nodes to it."""
        broken = {node.step for node in self.nodes if node.total > 1}
        chain = {self.nodes[-1].step} & broken
        for node in reversed(self.nodes):
            chain |= broken.intersection(node.step.operands) if node.step in chain else set()
        first = next((node for node in self.nodes if node.step in (chain or broken)), None)
        return self._explained(first) if first else None

    @cached_property
    def boxes(self) -> list[Box]:
        """The nodes as plain data, for a picture."""
        places = {node.step: i for i, node in enumerate(self.nodes)}
        return [
            Box(
                step.label,
                step.op.name if step.op else "constant" if step.position is None else "input",
                step.spec.format.name,
                shape_text(step.spec.shape),
                tuple(places[operand] for operand in step.operands),
                node.inherited,
                node.added,
                node.total,
                step.backward,
                self.blame.sentence if self.blame and self.blame.node is node else "",
            )
            for step, node in zip(places, self.nodes, strict=True)
        ]

    def _explained(self, node: Node) -> Blame:
        step, own = node.step, node.step.spec.format
        name = f"the node {step.label!r}"
        if own.is_float and (np.isfinite(node.local) & (np.abs(node.local) > own.max)).any():
            peak = np.abs(node.local[np.isfinite(node.local)]).max()
            story = f"{name} reaches {peak:.3g}, and {own} ends at {own.max:.5g}"
            return Blame(node, "overflow", story, "Scale its operands first, or give it a wider dtype.")
        values = {other.step: other.actual for other in self.nodes}
        for operand, taken_as in zip(step.operands, step.formats, strict=True):
            sizes = np.abs(widen(values[operand]).astype(float))
            if taken_as.is_float and (peak := sizes[np.isfinite(sizes)].max(initial=0)) > taken_as.max:
                story = f"{name} is given values up to {peak:.3g}, and its {taken_as} ends at {taken_as.max:.5g}"
                return Blame(node, "overflow", story, "Give it a wider dtype too.")
        if node.run and not (local := Judgement.of_run(node.run, None)).passed:
            first = local.causes[0]
            story = f"at {name}, {clause(first)}"
            return Blame(node, first.cause, story, first.remedy, local.verdict == "permitted")
        if node.added > node.inherited:
            narrow = min((f for f in (own, *step.formats) if f.is_float), key=lambda f: f.mantissa_bits, default=own)
            if narrow.mantissa_bits < self.dtype.mantissa_bits:
                story = f"{name} is computed in {narrow}, which has fewer digits than the expression's {self.dtype}"
                return Blame(node, "low_precision", story, "Give it a wider dtype, or allow for that one's error.")
        if (growth := self._cancellation(node)) > _CANCELS:
            story = f"{name} subtracts values up to {growth:.2g} times its result, so their errors swamp it"
            return Blame(
                node, "cancellation", story, "Rearrange the formula so that it subtracts early, or not at all."
            )
        story = f"{name} magnifies the errors of its operands, which are within their tolerance"
        return Blame(node, "amplified_error", story, "Rearrange the formula, or widen the nodes before it.")

    def _cancellation(self, node: Node) -> float:
        """The size of a sum's terms over that of the sum, where the node misses most."""
        op, by_step = node.step.op, {other.step: other for other in self.nodes}
        if not op or not (op.magnitude or op.name in ("add", "sub", "sum", "mean")):
            return 0.0
        sizes = [np.abs(by_step[x].exact) for x in node.step.operands]
        with np.errstate(all="ignore"):
            terms = np.broadcast_to(node.step.exact(*sizes) if op.magnitude else sum(sizes), node.exact.shape)
            worst = node.judgement.comparisons[0].summary.worst or 0
            return float(terms.flat[worst] / max(abs(node.exact.flat[worst]), np.finfo(float).tiny ** 0.5))
