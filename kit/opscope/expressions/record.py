"""An expression as an Op, so that everything that takes an op takes it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cases import Case, fixture
from ..devices import Device
from ..formats import Array, Format
from ..judging.finding import clause
from ..ops import Attribute, Call, Op, Route, Spec, op_named
from ..ops.op import ANY
from ..ops.operations import Watch
from ..ops.route import FLUSH, OVERFLOW
from ..ops.traps import Trap
from ..plans import HostProgram
from ..runner.judgement import Judgement
from .graph import Step, evaluate_exactly
from .tracing import Trace, run_steps

if TYPE_CHECKING:
    from .expression import Expression

_FORMULA_NODES = 12


def _steps(expression: "Expression", specs: Sequence[Spec], attrs: Mapping[str, Any]) -> list[Step]:
    return expression.steps(tuple(Spec(spec.shape, spec.format) for spec in specs), attrs.get("step", 0))


def trace_of(expression: "Expression", call: Call, device: Device, tolerance: object = None) -> Trace:
    return Trace(
        _steps(expression, call.specs, call.attrs), [tensor.array for tensor in call.inputs], device, tolerance
    )


def _formula(expression: "Expression") -> str:
    def spelt(node: "Expression") -> str:
        return f"{node.kind}({', '.join(map(spelt, node.operands))})" if node.operands else node.label

    count = len(expression._nodes)
    return spelt(expression) if count <= _FORMULA_NODES else f"{count} nodes"


def _indices(expression: "Expression") -> Iterator[str]:
    """The inputs that an op takes as indices or conditions, whose dtype is their own."""
    for node in expression._nodes:
        if node.operands and (op := op_named(node.kind)):
            named = zip(op.tensor_names(len(node.operands)), node.operands, strict=False)
            yield from (x.label for name, x in named if name in op.fixed and x.build is None)


def record_of(expression: "Expression") -> Op:
    def bound_to(inputs: Sequence[Array], formats: Sequence[Format], attrs: Mapping[str, Any]) -> list[Step]:
        return _steps(expression, [Spec(x.shape, f) for x, f in zip(inputs, formats, strict=True)], attrs)

    def stepwise(watch: Watch | None, *inputs: Array, formats: Sequence[Format], **attrs: Any) -> Array:
        steps = bound_to(inputs, formats, attrs)
        return evaluate_exactly(steps, inputs, watch)[steps[-1]]

    def build(call: Call, device: Device) -> HostProgram:
        steps = _steps(expression, call.specs, call.attrs)
        return HostProgram(lambda *inputs: run_steps(steps, inputs, device)[0][steps[-1]])

    def node_faults(call: Call, device: Device) -> Iterator[Trap]:
        """Later nodes may hide a kernel's fault, so each is judged on its own operands too."""
        steps = _steps(expression, call.specs, call.attrs)
        if all(isinstance(step.route, str) for step in steps):
            return
        for step, run in run_steps(steps, [tensor.array for tensor in call.inputs], device)[1].items():
            if run.route.own and (local := Judgement.of_run(run, None)).verdict == "wrong":
                first = local.causes[0]
                yield Trap(first.cause, f"at the node {step.label!r}, {clause(first)}", first.remedy)

    # With no input, a scalar stands in, whose dtype is the expression's.
    examples = [
        fixture("normal", (16, 16), seed=i) if x.example is None else x.example
        for i, x in enumerate(expression._inputs)
    ]
    summary, counts = (
        "runs the nodes one after the other, each by its own route",
        any(n.kind == "step" for n in expression._nodes),
    )
    ops = [op_named(node.kind) for node in expression._nodes if node.operands]
    return Op(
        name=expression.label,
        family="expression",
        summary="An expression, judged by what its inputs' last digits can account for.",
        formula=_formula(expression),
        inputs=tuple(name.rstrip("?*") for name in expression.inputs) or ("unit",),
        attributes=(Attribute("step", "int", 0),) * counts,
        kinds=ANY,
        fixed=tuple(_indices(expression)),
        infer=lambda *specs, **attrs: _steps(expression, specs, attrs)[-1].spec,
        reference=partial(stepwise, None),
        stepwise=stepwise,
        approximates_to=max((op.approximates_to for op in ops if op), default=0.0),
        wants_formats=True,
        widens=False,
        graph=lambda *arguments: trace_of(expression, *arguments).boxes,
        node_faults=node_faults,
        structure=partial(trace_of, expression),
        routes=tuple(Route("nodes", backend, summary, build, gaps=(FLUSH, OVERFLOW)) for backend in ("numpy", "wgpu")),
        samples=(Case(expression, tuple(examples) or (np.ones((), np.float32),), name=expression.label),),
    )
