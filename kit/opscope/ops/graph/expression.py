"""An expression: ops applied to named inputs, with no shapes until it runs."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from ...devices import Device, HostProgram
from ...errors import OpscopeError, unknown_name
from ...tensors import FLOAT32, Array, Case, Fixture, Format, Input, as_array, fixture, format_of, parse_shape, widen
from ..attributes import Attribute
from ..op import ANY, Call, Op, Route, Spec
from ..operations import Watch
from ..registry import find_op, op_named
from ..route import FLUSH, OVERFLOW
from .builder import Builder, Value
from .operators import Operators
from .steps import Step, evaluate_exactly, needed_for, run_steps

_FORMULA_NODES = 12
_serials = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class Expression(Operators):
    """A node. `build(builder, *operands, **options)` makes its steps; an input has none.

    `kind` is what it is called until it has a label. `options` are those of label, dtype and route that it has.
    """

    kind: str
    build: Callable[..., Value] | None = None
    operands: tuple["Expression", ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    example: Input | None = None
    serial: int = field(default_factory=lambda: next(_serials))

    def _apply(self, op: str, *operands: Any, **attrs: Any) -> "Expression":
        return apply(op, *operands, **attrs)

    @property
    def label(self) -> str:
        return str(self.options.get("label") or self.kind)

    def named(self, label: str) -> "Expression":
        """This node under a label, as for the result of an operator."""
        if self.build is None:
            raise OpscopeError(f"The input {self.label!r} keeps the name that it was made with.")
        return replace(self, options={**self.options, "label": str(label)})

    def override(self, label: str, *, dtype: Any = None, route: Any = None) -> "Expression":
        """The expression with one node computed in another dtype, or by another route. The others stay as they are."""
        labels, choices = self._labels, self.node_labels
        if label not in choices:
            raise OpscopeError(unknown_name("node", label, choices))
        changes = {"dtype": dtype and format_of(dtype), "route": route}
        copies: dict[Expression, Expression] = {}
        for node in self._nodes:
            options = {**node.options, **{k: v for k, v in changes.items() if v is not None and labels[node] == label}}
            copies[node] = (
                replace(node, operands=tuple(copies[x] for x in node.operands), options=options) if node.build else node
            )
        return copies[self]

    @property
    def node_labels(self) -> list[str]:
        """Those that `override` takes."""
        return [text for node, text in self._labels.items() if node.build]

    @property
    def inputs(self) -> list[str]:
        """Their names, in the order in which they were made, which is the order that `run` takes them in."""
        return [node.label for node in self._inputs]

    def __call__(self, *inputs: Any, **attrs: Any) -> Array:
        """The reference: every step in float64."""
        arrays = [as_array(x) for x in inputs]
        steps = self.steps_for([Spec(x.shape, format_of(x)) for x in arrays], attrs)
        return evaluate_exactly(steps, [widen(x) for x in arrays])[steps[-1]]

    def __repr__(self) -> str:
        return f"<Expression {self.label}({', '.join(self.inputs)}): {len(self._nodes)} nodes>"

    @cached_property
    def as_op(self) -> Op:
        return _as_op(self)

    def steps_for(self, specs: Sequence[Spec], attrs: Mapping[str, Any]) -> list[Step]:
        """The last one is the result."""
        return self._bound(tuple(Spec(spec.shape, spec.format) for spec in specs), attrs.get("step", 0))

    @cached_property
    def _nodes(self) -> list["Expression"]:
        """Each once, operands first. A loop, since a chain may be longer than Python's stack."""
        ordered: dict[Expression, None] = {}
        pending = [self]
        while pending:
            waiting = [operand for operand in pending[-1].operands if operand not in ordered]
            if waiting:
                pending += reversed(waiting)
            else:
                ordered[pending.pop()] = None
        return list(ordered)

    @cached_property
    def _inputs(self) -> list["Expression"]:
        """Two inputs of one name are one input."""
        found = sorted((node for node in self._nodes if node.build is None), key=lambda node: node.serial)
        return [node for i, node in enumerate(found) if node.label not in [other.label for other in found[:i]]]

    @cached_property
    def _labels(self) -> dict["Expression", str]:
        nodes = [node for node in self._nodes if node.build]
        return dict(zip(nodes, _numbered([node.label for node in nodes], self.inputs), strict=True)) | {
            node: node.label for node in self._nodes if node.build is None
        }

    @cached_property
    def _bound(self) -> Callable[[tuple[Spec, ...], int], list[Step]]:
        return lru_cache(maxsize=8)(self._bind)

    def _bind(self, specs: tuple[Spec, ...], counter: int) -> list[Step]:
        if len(specs) != max(len(self.inputs), 1):
            raise OpscopeError(
                f"{self.label} takes the inputs ({', '.join(self.inputs)}); got {len(specs)}.", field="shape"
            )
        floats = [spec.format for spec in specs if spec.format.is_float]
        builder = Builder(max(floats, key=lambda f: f.bits, default=FLOAT32), {"step": counter})
        given = {
            name: builder.add_step(Step(name, Spec(spec.shape, spec.format), position=i))
            for i, (name, spec) in enumerate(zip(self.inputs, specs, strict=False))
        }
        values: dict[Expression, Value] = {}
        for node in self._nodes:
            if node.build is None:
                values[node] = given[node.label]
                continue
            label = self._labels[node]
            try:
                values[node] = node.build(
                    builder, *(values[x] for x in node.operands), **{**node.options, "label": label}
                )
            except OpscopeError as problem:
                raise type(problem)(f"At the node {label!r}: {problem}", field=problem.field) from None
        return list(relabelled(needed_for(builder.steps, values[self].step)).values())


def _numbered(labels: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The labels, with a number after each that has come before."""
    seen, used, found = Counter(taken), set(taken), []
    for label in labels:
        text = label
        while text in used:
            seen[label] = max(seen[label], 1) + 1
            text = f"{label} {seen[label]}"
        used.add(text)
        found.append(text)
    return found


def relabelled(steps: list[Step], quantise: bool = False) -> dict[Step, Step]:
    """A copy of each, so that no two have one label. With `quantise`, each rounds in the reference too."""
    copies: dict[Step, Step] = {}
    for step, label in zip(steps, _numbered([step.label for step in steps]), strict=True):
        operands = tuple(copies[x] for x in step.operands)
        copies[step] = replace(step, label=label, operands=operands, quantises=step.quantises or quantise)
    return copies


def node(kind: str, build: Callable[..., Value], *operands: Any, **options: Any) -> Expression:
    """A node whose operands may be numbers or arrays too. Options that are None are left out."""
    nodes = tuple(x if isinstance(x, Expression) else constant(x) for x in operands)
    return Expression(kind, build, nodes, {name: value for name, value in options.items() if value is not None})


def constant(value: Any, *, label: str | None = None, dtype: Any = None) -> Expression:
    """A number or an array. A float has the expression's dtype, unless `dtype` gives another."""
    values = as_array(value, "A constant").copy()
    held = values if hasattr(value, "dtype") else values.tolist()
    kind = f"{values.item():.6g}" if values.size == 1 else "constant"
    return node(
        kind, lambda b, label, dtype=None, **_: b.constant(held, label=label, dtype=dtype), label=label, dtype=dtype
    )


def apply(
    op: str, /, *operands: Any, label: str | None = None, dtype: Any = None, route: Any = None, **attrs: Any
) -> Expression:
    """Any op of the library as a node. `dtype` and `route` are for it alone, and `output=1` picks a later output."""
    record = find_op(op)
    output = attrs.pop("output", 0)
    named, constants = record.sort_inputs(operands, attrs)
    given, tensors = record.given_attrs([*constants, *attrs.items()]), [x for _, x in named]

    def build(builder: Builder, *values: Value, **options: Any) -> Value:
        return builder.apply(record.name, *values, output=output, **options, **given)

    return node(record.name, build, *tensors, label=label, dtype=dtype and format_of(dtype), route=route)


def input(name: str, example: Any = None) -> Expression:
    """A named input. `example` is a shape, a fixture or an array, for when `run` or the Explorer is given none."""
    if not isinstance(name, str) or not name.strip():
        raise OpscopeError(f"An input's name is text, as in input('x'); got {name!r:.40}.")
    if isinstance(example, tuple | int | str):
        example = fixture("normal", parse_shape(example), seed=sum(name.encode()))
    return Expression(name, example=example if isinstance(example, Fixture | None) else as_array(example).copy())


def _formula(expression: Expression) -> str:
    def spelt(node: Expression) -> str:
        return f"{node.kind}({', '.join(map(spelt, node.operands))})" if node.operands else node.label

    count = len(expression._nodes)
    return spelt(expression) if count <= _FORMULA_NODES else f"{count} nodes"


def _indices(expression: Expression) -> Iterator[str]:
    """The inputs that an op takes as indices or conditions, whose dtype is their own."""
    for node in expression._nodes:
        if node.operands and (op := op_named(node.kind)):
            named = zip(op.tensor_names(len(node.operands)), node.operands, strict=False)
            yield from (x.label for name, x in named if name in op.fixed and x.build is None)


def _as_op(expression: Expression) -> Op:
    """So that everything that takes an op takes an expression."""

    def stepwise(watch: Watch | None, *inputs: Array, formats: Sequence[Format], **attrs: Any) -> Array:
        steps = expression.steps_for([Spec(x.shape, f) for x, f in zip(inputs, formats, strict=True)], attrs)
        return evaluate_exactly(steps, inputs, watch)[steps[-1]]

    def build(call: Call, device: Device) -> HostProgram:
        steps = expression.steps_for(call.specs, call.attrs)
        return HostProgram(lambda *inputs: run_steps(steps, inputs, device)[0][steps[-1]])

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
        infer=lambda *specs, **attrs: expression.steps_for(specs, attrs)[-1].spec,
        reference=partial(stepwise, None),
        stepwise=stepwise,
        approximates_to=max((op.approximates_to for op in ops if op), default=0.0),
        inplace=True,
        wants_formats=True,
        widens=False,
        structure=expression,
        routes=tuple(
            Route("nodes", backend, summary, build, gaps=(FLUSH, OVERFLOW)) for backend in ("numpy", "wgpu", "torch")
        ),
        samples=(Case(expression, tuple(examples) or (np.ones((), np.float32),), name=expression.label),),
    )
