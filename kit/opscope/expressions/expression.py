"""An expression: ops applied to named inputs, with no shapes until it runs."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from ..cases import Input, as_array
from ..errors import OpscopeError, unknown_name
from ..formats import FLOAT32, Array, format_of, widen
from ..ops import Op, Spec, find_op
from .graph import Builder, Step, Value, evaluate_exactly, graph_format, needed_for
from .operators import Operators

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
        labels = self._labels
        choices = [text for node, text in labels.items() if node.build]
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
    def inputs(self) -> list[str]:
        """Their names, in the order in which they were made, which is the order that `run` takes them in."""
        return [node.label for node in self._inputs]

    def __call__(self, *inputs: Any, **attrs: Any) -> Array:
        """The reference: every step in float64."""
        arrays = [as_array(x) for x in inputs]
        steps = self.steps(tuple(Spec(x.shape, format_of(x)) for x in arrays), attrs.get("step", 0))
        return evaluate_exactly(steps, [widen(x) for x in arrays])[steps[-1]]

    def __repr__(self) -> str:
        return f"<Expression {self.label}({', '.join(self.inputs)}): {len(self._nodes)} nodes>"

    @cached_property
    def as_op(self) -> Op:
        from .record import record_of

        return record_of(self)

    def as_data(self, specs: tuple[Spec, ...], counter: int, tensor: Callable[[Array], Any]) -> list[dict[str, Any]]:
        """For `opscope.save`, which spells each constant with `tensor`."""
        from .stored import data_of

        return data_of(self.steps(specs, counter), graph_format([spec.format for spec in specs]), tensor)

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
    def steps(self) -> Callable[[tuple[Spec, ...], int], list[Step]]:
        """From the inputs' specs and the step counter, to the steps. The last one is the result."""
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
        return _relabelled(needed_for(values[self].step, builder.steps))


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


def _relabelled(steps: list[Step]) -> list[Step]:
    copies: dict[Step, Step] = {}
    for step, label in zip(steps, _numbered([step.label for step in steps]), strict=True):
        copies[step] = replace(step, label=label, operands=tuple(copies[x] for x in step.operands))
    return list(copies.values())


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
    named = list(zip(record.input_names(len(operands)), operands, strict=True))
    output = attrs.pop("output", 0)
    given = record.given_attrs([*((key, x) for key, x in named if record.attribute(key)), *attrs.items()])
    tensors = [x for key, x in named if not record.attribute(key)]

    def build(builder: Builder, *values: Value, **options: Any) -> Value:
        return builder.apply(record.name, *values, output=output, **options, **given)

    return node(record.name, build, *tensors, label=label, dtype=dtype and format_of(dtype), route=route)
