"""The Explorer's controls: their values to and from a Case."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import limits
from ..errors import OpscopeError
from ..ops import Op
from ..ops.graph.expression import Expression
from ..runner.request import make_case
from ..tensors import (
    Case,
    Fixture,
    Format,
    Input,
    Shape,
    Tolerance,
    ToleranceSpec,
    fixture,
    format_of,
    parse_shape,
    shape_text,
    widen,
)
from ..tensors.fixtures import parameters_of

# The `kind` that stands for the inputs that the case came with.
OWN = "case"


@dataclass(frozen=True, kw_only=True)
class Controls:
    op: str
    shape: Any
    dtype: Any
    kind: str = OWN
    seed: int = 0
    layout: str | None = None
    inplace: bool = False
    attrs: Mapping[str, Any] = field(default_factory=dict)
    node_dtypes: Mapping[str, str] = field(default_factory=dict)
    device: str = "numpy"
    route: str = "auto"
    tolerance: ToleranceSpec = None

    @classmethod
    def of(cls, op: Op, case: Case, device: str, route: str = "auto") -> "Controls":
        data = [case.inputs[i] for i in _data_positions(op, case)]
        return cls(
            op=op.name,
            shape="; ".join(shape_text(x.shape) for x in case.inputs),
            dtype=format_of(data[0].dtype).name,
            seed=next((x.params["seed"] for x in data[:1] if isinstance(x, Fixture) and "seed" in x.params), 0),
            layout=case.layout,
            inplace=case.inplace,
            attrs={name: plain(value) for name, value in case.attrs.items()},
            device=device,
            route=route,
            tolerance=case.tolerance,
        )

    def same_case(self, other: "Controls") -> bool:
        return replace(self, device=other.device, route=other.route).same_run(other)

    def same_run(self, other: "Controls") -> bool:
        return replace(self, tolerance=other.tolerance) == other

    def case(self, op: Op, base: Case) -> tuple[Op, Case]:
        """`base` with whatever the controls change. What a file expects holds only while nothing does."""
        start = Controls.of(op, base, self.device)
        shapes, data = _shapes(self.shape), _data_positions(op, base)
        shapes = shapes * len(base.inputs) if len(shapes) == 1 and op.elementwise else shapes
        names = op.tensor_names(len(shapes))
        if len(names) < len(shapes) or len(shapes) < op.required_tensors:
            wanted = "; ".join(op.tensor_names(max(op.required_tensors, len(base.inputs))))
            raise OpscopeError(
                f"{op.name} takes one shape for each input ({wanted}); got {len(shapes)}.", field="shape"
            )
        inputs = []
        for i, shape in enumerate(shapes):
            if i >= len(base.inputs) or shape != base.inputs[i].shape:
                limits.TYPED_ELEMENTS.check(math.prod(shape), f"Shape {shape_text(shape)}", "shape")
            own = base.inputs[i] if i < len(base.inputs) else fixture("normal", shape, dtype=start.dtype, seed=i)
            if i in data and not format_of(self.dtype).is_float and isinstance(own, Fixture) and _has_floats_only(own):
                own = fixture("special", own.shape, dtype=own.dtype, seed=i)
            generated = self.kind != OWN and (i in data or i >= len(base.inputs))
            recipe = fixture(self.kind, shape, dtype=own.dtype, seed=self.seed + i) if generated else own
            inputs.append(recipe if generated else _refitted(own, shape, self.seed - start.seed))
        attrs = op.given_attrs(self.attrs.items())
        untouched = [id(x) for x in inputs] == [id(x) for x in base.inputs] and attrs == op.given_attrs(
            base.attrs.items()
        )
        edited = base if untouched else Case(base.op, tuple(inputs), attrs=attrs)
        for label, own_dtype in self.node_dtypes.items():
            if not isinstance(edited.op, Expression):
                raise OpscopeError(f"{op.name} is no expression, so it has no nodes. Set node_dtypes to {{}}.")
            edited = replace(edited, op=edited.op.override(label, dtype=own_dtype))
        dtype = None if format_of(self.dtype).name == start.dtype else self.dtype
        return make_case(replace(edited, tolerance=None), dtype=dtype, layout=self.layout, inplace=self.inplace)


def _has_floats_only(own: Fixture) -> bool:
    """Whether it spells out a NaN or an infinity, for which an integer's own special values must stand in."""
    return own.kind in ("values", "cycle") and own.format.is_float and not np.isfinite(widen(np.asarray(own))).all()


def _data_positions(op: Op, case: Case) -> list[int]:
    return [i for i, name in enumerate(op.tensor_names(len(case.inputs))) if name not in op.fixed] or [0]


def _shapes(spec: Any) -> list[Shape]:
    if isinstance(spec, str):
        if not spec.strip():
            raise OpscopeError("Type a shape, such as 64x256, or 'scalar'.", field="shape")
        return [parse_shape(part) for part in spec.strip().rstrip(";").split(";")]
    nested = isinstance(spec, list | tuple) and any(isinstance(item, list | tuple) for item in spec)
    return [parse_shape(item) for item in spec] if nested else [parse_shape(spec)]


def _refitted(own: Input, shape: Shape, reseed: int) -> Input:
    if isinstance(own, Fixture) and own.kind not in ("values", "bits"):
        seeded = reseed and "seed" in parameters_of(own.kind)
        params = {**own.params, "seed": abs(own.params.get("seed", 0) + reseed)} if seeded else own.params
        return own if shape == own.shape and not seeded else replace(own, shape=shape, params=params)
    if shape != own.shape:
        raise OpscopeError(
            f"The case's own values have the shape {shape_text(own.shape)}. Choose another kind of input to change it.",
            field="shape",
        )
    return own


def plain(value: Any) -> Any:
    """An attribute's value as JSON and Python source can hold it."""
    if isinstance(value, Format):
        return value.name
    return list(value) if isinstance(value, tuple) else value


def dtype_name(spec: Any) -> str:
    return spec if isinstance(spec, str) else format_of(spec).name


def tolerance_to_json(value: Any) -> Any:
    return vars(value) if isinstance(value, Tolerance) else {"abs": value} if isinstance(value, int | float) else value


def tolerance_from_json(value: Any) -> ToleranceSpec:
    """The page sends a custom tolerance as the text of its three boxes."""
    if not isinstance(value, dict):
        return value
    try:
        return Tolerance(**{part: float(value.get(part) or 0) for part in ("abs", "rel", "ulp")})
    except (TypeError, ValueError):
        raise OpscopeError("Each part of a tolerance is a number, such as 1e-5.", field="tolerance") from None
