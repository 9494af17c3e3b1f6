"""A composite op: one definition in terms of other ops, from which the rest of its record follows."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

from ...devices import Device, HostProgram, Program
from ...errors import OpscopeError
from ...tensors import Array, Case, Format, widen
from ..attributes import REQUIRED, Attribute, attribute_error
from ..op import FLOATS, Call, Op, Route, Spec, Terms, as_tuple, random_sample
from ..operations import Watch
from ..registry import register
from ..route import SUM_GAPS
from .builder import Builder, Value
from .expression import relabelled
from .plans import joined_plan
from .reverse import gradient_of
from .steps import Step, evaluate_exactly, graph_format, needed_for, run_steps

# An input such as indices or packed weights, which `dtype=` passes by.
OwnDtype = Annotated[Value, "own dtype"]
Ints = tuple[int, ...]
Floats = tuple[float, ...]
UNFUSED = "unfused"

_KINDS = {bool: "flag", int: "int", float: "float", str: "text", Ints: "ints", Floats: "floats", Format: "dtype"}
Graph = tuple[list[Step], list[Step]]


def require(holds: object, message: str) -> None:
    """For a definition to refuse inputs that do not fit together."""
    if not holds:
        raise OpscopeError(message, field="shape")


def _annotation(parameter: inspect.Parameter) -> Any:
    """Without its `| None`."""
    annotation = parameter.annotation
    return get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation


def _attribute(parameter: inspect.Parameter) -> Attribute | None:
    annotation, is_keyword = _annotation(parameter), parameter.kind is parameter.KEYWORD_ONLY
    default = REQUIRED if parameter.default is parameter.empty else parameter.default
    if get_origin(annotation) is Literal:
        return Attribute(parameter.name, "text", default, get_args(annotation))
    kind = _KINDS.get(annotation) or (is_keyword and _KINDS.get(type(default), "number"))
    return Attribute(parameter.name, kind, default) if kind else None


class Composite:
    """In an `exact` one, each step rounds in the reference too, so that there is only one right answer."""

    def __init__(self, definition: Callable[..., Any], exact: bool) -> None:
        self.definition, self.exact = definition, exact
        self.parameters = list(inspect.signature(definition, eval_str=True).parameters.values())[1:]
        self.tensors = [one for one in self.parameters if not _attribute(one)]
        self._bound = lru_cache(maxsize=16)(self._bind)

    def graph(self, specs: Sequence[Spec], attrs: Mapping[str, Any], route: str = UNFUSED) -> Graph:
        """All the steps, and those that are the outputs."""
        return self._bound(tuple(Spec(spec.shape, spec.format) for spec in specs), tuple(attrs.items()), route)

    def steps_for(self, specs: Sequence[Spec], attrs: Mapping[str, Any]) -> list[Step]:
        """Those of the first output, which is the last of them."""
        steps, results = self.graph(specs, attrs)
        return needed_for(steps, results[0])

    def _outputs(self, builder: Builder, inputs: Sequence[Value], attrs: Mapping[str, Any]) -> tuple[Value, ...]:
        given = {
            p.name: x for p, x in zip(self.tensors, inputs, strict=False) if p.default is not None or x.shape != (0,)
        }
        named = {one.name: attrs[one.name] for one in self.parameters if one.name in attrs}
        try:
            outputs = as_tuple(self.definition(builder, **given, **named))
        except (OpscopeError, ValueError, IndexError, ZeroDivisionError) as problem:
            shapes = ", ".join(f"{name} {list(x.shape)}" for name, x in given.items())
            kind, field = (
                (type(problem), problem.field) if isinstance(problem, OpscopeError) else (OpscopeError, "shape")
            )
            raise kind(f"{self.definition.__name__} cannot take {shapes}: {problem}", field=field) from None
        if not 0 < (count := attrs.get("num_outputs", len(outputs))) <= len(outputs):
            raise attribute_error("num_outputs", f"num_outputs must be from 1 to {len(outputs)}; got {count}.")
        return outputs[:count]

    def _bind(self, specs: tuple[Spec, ...], attrs: tuple[tuple[str, Any], ...], route: str) -> Graph:
        """Steps compute in 32 bits or more, and a float output is rounded once, to the dtype of the first data."""
        pairs = list(zip(self.tensors, specs, strict=False))
        data = [spec.format for one, spec in pairs if spec.format.is_float and _annotation(one) is not OwnDtype]
        builder = Builder(graph_format(data).working, {}, route)
        inputs = [builder.add_step(Step(one.name, spec, position=i)) for i, (one, spec) in enumerate(pairs)]
        results: list[Step] = []
        for y in self._outputs(builder, inputs, dict(attrs)):
            if data and y.format.is_float and not (y.keeps_dtype or y.step.quantises):
                y = y.astype(data[0])
            results.append(y.step if y.step.op and y.step not in results else builder.identity(y).step)
        copies = relabelled(needed_for(builder.steps, *results), self.exact)
        return list(copies.values()), [copies[step] for step in results]

    def infer(self, *specs: Spec, **attrs: Any) -> list[Spec]:
        steps, results = self.graph(specs, attrs)
        if all(spec.format.is_float or spec.values is not None for spec in specs):
            _check_indices(steps, specs)
        return [step.spec for step in results]

    def stepwise(self, watch: Watch | None, *inputs: Array, formats: Sequence[Format], to: Format, **attrs: Any) -> Any:
        steps, results = self.graph([Spec(x.shape, own) for x, own in zip(inputs, formats, strict=True)], attrs)
        values = evaluate_exactly(steps, inputs, watch)
        return tuple(np.array(values[step]) for step in results)

    def derivative(self, builder: Builder, g: Value, _: Value, *inputs: Value, **attrs: Any) -> list[Value | None]:
        # Through copies, since one input may have been computed from another.
        copies = [builder.identity(x) if x.format.is_float else x for x in inputs]
        y = self._outputs(builder, copies, attrs)[0]
        return [gradient_of(builder, y, x, g) if x.format.is_float else None for x in copies]

    def longest_sum(self, call: Call) -> int:
        return max(step.call_on().term_count for step in self.graph(call.specs, call.attrs)[0] if step.op)


def _check_indices(steps: Sequence[Step], specs: Sequence[Spec]) -> None:
    """A shader cannot refuse an index, so those that follow from the integer inputs are checked beforehand."""
    inputs = [np.empty(0) if spec.format.is_float else widen(np.asarray(spec.values)) for spec in specs]

    def with_values(operand: Step) -> Spec:
        sources = needed_for(steps, operand)
        if any(one.spec.format.is_float for one in sources):
            return operand.spec
        return replace(operand.spec, values=evaluate_exactly(sources, inputs)[operand])

    for step in steps:
        if step.op and (step.op.is_composite or "indices" in step.op.inputs):
            step.op.infer(*map(with_values, step.operands), **step.attrs)


def graph_routes(name: str, summary: str, backends: Sequence[str] = ("numpy", "wgpu"), **more: Any) -> Iterator[Route]:
    """Routes that run the definition, which sees their name as its builder's `route`."""

    def build(call: Call, device: Device) -> Program:
        steps, results = call.op.structure.graph(call.specs, call.attrs, name)
        if device.backend == "wgpu":
            return joined_plan(steps, results, call, device)
        return HostProgram(lambda *inputs: tuple(map(run_steps(steps, inputs, device)[0].get, results)))

    more.setdefault("gaps", () if "pitfall" in more else SUM_GAPS)
    for backend in backends:
        yield Route(name, backend, summary, build, **more)


def composite(
    formula: str = "",
    *samples: Case | Sequence[Any],
    outputs: Sequence[str] = ("y",),
    routes: Sequence[Route] = (),
    family: str = "user",
    aliases: tuple[str, ...] = (),
    kinds: frozenset[str] = FLOATS,
    exact: bool = False,
    gaps: tuple[str, ...] = SUM_GAPS,
) -> Callable[[Callable[..., Any]], Op]:
    """Makes an op of a function `(ops, *inputs, **attributes)`, under its name, with its docstring as the summary.

    A sample is a shape or an array for each input. An output whose name ends in `?` is made only if the attribute
    `num_outputs` asks for it.
    """

    def define(definition: Callable[..., Any]) -> Op:
        structure, name = Composite(definition, exact), definition.__name__
        by_position = [one for one in structure.parameters if one.kind is not one.KEYWORD_ONLY]
        attributes = [attribute for one in structure.parameters if (attribute := _attribute(one))]
        if outputs[-1].endswith("?"):
            attributes.append(Attribute("num_outputs", "int", sum("?" not in one for one in outputs)))
        given = samples or [[(16, 16) for one in structure.tensors if one.default is one.empty]]
        unfused = graph_routes(
            UNFUSED, "runs the definition's ops one after the other, each by its own route", gaps=gaps, is_fallback=True
        )
        return register(
            Op(
                name,
                " ".join((definition.__doc__ or "Your own op.").split()),
                formula or f"{name}({', '.join(one.name for one in by_position)})",
                family=family,
                inputs=tuple(one.name if one.default is one.empty else f"{one.name}?" for one in by_position),
                outputs=tuple(one.rstrip("?") for one in outputs),
                attributes=tuple(attributes),
                aliases=aliases,
                kinds=kinds,
                fixed=tuple(one.name for one in structure.tensors if _annotation(one) is OwnDtype),
                infer=structure.infer,
                reference=partial(structure.stepwise, None),
                stepwise=None if exact else structure.stepwise,
                derivative=structure.derivative,
                terms=Terms(count=structure.longest_sum),
                structure=structure,
                routes=(*routes, *unfused),
                samples=tuple(one if isinstance(one, Case) else random_sample("random values", *one) for one in given),
                is_composite=True,
                inplace=True,
                wants_formats=True,
                widens=False,
            )
        )

    return define
