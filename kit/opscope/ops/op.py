"""The record that describes an op, and one checked call of it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cases import Case, Input, Shape, fixture
from ..devices import Tensor
from ..errors import OpscopeError, unknown_name
from ..formats import FLOAT32, FLOAT64, Array, Format, convert, widen
from .attributes import Attribute, attribute_error

if TYPE_CHECKING:
    from .route import Route

FLOATS = frozenset({"float"})
INTEGERS = frozenset({"int", "uint"})
NUMBERS = FLOATS | INTEGERS
ANY = NUMBERS | {"bool"}
# What a keyword stands for, in an op that has no attribute of its name.
OTHER_NAMES = {
    "axis": ["axes"],
    "axes": ["axis"],
    "dim": ["axis", "axes"],
    "keepdim": ["keepdims"],
    "eps": ["epsilon"],
}


@dataclass(frozen=True)
class Spec:
    """A tensor's shape and format. It has its `values` where they are known, for checks such as on indices."""

    shape: Shape
    format: Format
    values: Array | None = field(default=None, compare=False, repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, eq=False)
class Call:
    """Expanded inputs, attributes in their normal form, and the outputs that they make."""

    inputs: tuple[Tensor, ...]
    attrs: Mapping[str, Any]
    outputs: tuple[Spec, ...]
    inplace: bool = False
    library: str = ""
    # Then the attributes are just the keywords that the user gave.
    has_own_reference: bool = False
    # The outputs' formats before a kernel's own were adopted. A module's weights have them.
    first_formats: tuple[Format, ...] = ()
    # Whether a Python kernel's `out` starts as zeros, in the place of poison.
    starts_zeroed: bool = False

    @property
    def specs(self) -> list[Spec]:
        return [Spec(tensor.view.shape, tensor.format) for tensor in self.inputs]

    def widened(self) -> list[Array]:
        """The inputs as a reference takes them: float64, or 64-bit integers."""
        return [widen(tensor.array) for tensor in self.inputs]

    def positions(self, index: int) -> Array:
        """An input's shape, filled with each element's flat position."""
        view = self.inputs[index].view
        return np.arange(view.size, dtype=np.int32 if view.size < 2**31 else np.int64).reshape(view.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """Everything that opscope knows about one op.

    The functions take the inputs by position and the attributes by keyword:

    - `infer(*specs)`: the outputs' specs, or an error for inputs that do not fit together.
    - `reference(*inputs)`: the right answer, from widened inputs.
    - `bound(model, reference, *inputs)`: a fixed limit on the arithmetic's error, such as a few ULP.
    - `spread(reference, *inputs)`: for an op that sums, a `Spread` for each output.
    - `stepwise(watch, *inputs)`: the reference of an op whose noise has to be measured. It shows `watch` each
      `Operation`.
      An op with none of these three is exact.
    - `wgsl_bound(model, reference, *inputs)`: what WGSL allows the op's builtin.
    - `left_to_right(*inputs)`: for a sum or mean, what float64 gives in that order.
    - `magnitude(*inputs)`: `sum(|terms|)` for each output, where the op sums.
    - `derivative(b, g, y, *inputs)`: from the gradient `g` of the first output `y`, that of each input, or None for
      one that has none. These are nodes with a `shape`, which Python's operators and `b.exp(x)`, `b.constant(array)`
      and so on turn into more nodes. Broadcasting is undone afterwards.
    """

    name: str
    family: str
    summary: str
    formula: str
    # ONNX's order. "b?" is optional and "x*" repeats. Names that are also attributes are constants,
    # and come last.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ("y",)
    attributes: tuple[Attribute, ...] = ()
    aliases: tuple[str, ...] = ()
    kinds: frozenset[str] = FLOATS
    # Inputs such as indices, whose dtype is their own: `kinds` and `dtype=` pass them by.
    fixed: tuple[str, ...] = ()
    infer: Callable[..., Spec | Sequence[Spec]]
    reference: Callable[..., Any]
    bound: Callable[..., Any] | None = None
    spread: Callable[..., Any] | None = None
    stepwise: Callable[..., Any] | None = None
    wgsl_bound: Callable[..., Any] | None = None
    left_to_right: Callable[..., Array] | None = None
    magnitude: Callable[..., Array] | None = None
    derivative: Callable[..., Any] | None = None
    # How many terms make one element of the first output, and which input elements feed it.
    terms: Callable[[Call], int] = lambda _: 1
    feeds: Callable[[Call, int], Mapping[int, Array]] | None = None
    # For a sum, the terms of one element, in order.
    summands: Callable[[Call, int], Array] | None = None
    # "maximum" or "minimum", where an output is that of its terms.
    selects: str = ""
    # Whether an output is just the sum of its terms, with no division or root after it.
    plain_sum: bool = False
    # The family's own record of the op, such as a reduction's Recipe.
    structure: Any = None
    # Whether a row's outputs share their sums, so that the work grows only with the size.
    shares_sums: bool = False
    # For an expression: from a call, a device and a stated tolerance, to the boxes that draw its graph.
    graph: Callable[..., Sequence[Any]] | None = None
    # For an expression with a user's kernels at its nodes: from a call and a device, to what those do wrong.
    node_faults: Callable[..., Iterable[Any]] | None = None
    routes: tuple["Route", ...]
    samples: tuple[Case, ...]
    inplace: bool = False
    elementwise: bool = False
    # Whether the reference and the bound get the keywords `formats` (of the inputs) and `to` (of the output).
    wants_formats: bool = False
    # Whether the reference also runs on scalars wider than float64.
    widens: bool = True
    # For an approximation, the relative error that it may have however wide the dtype is.
    approximates_to: float = 0.0
    # Where respected implementations disagree: who does what otherwise, and the reference for that, which gets the
    # output's format before the inputs.
    other_reading: tuple[str, Callable[..., Any]] | None = None
    # The op that someone who passes this one a single input probably means.
    mistaken_for: str = ""

    @property
    def is_exact(self) -> bool:
        return not (self.bound or self.spread or self.stepwise)

    def input_names(self, count: int) -> list[str]:
        """The names of `count` inputs by position, constants included."""
        names = [name.rstrip("?*") for name in self.inputs]
        if self.inputs[-1].endswith("*"):
            return [*names[:-1], *(f"{names[-1]}{i}" for i in range(count - len(names) + 1))]
        if count > len(names):
            raise OpscopeError(f"{self.name} takes the inputs ({', '.join(names)}); got {count}.", field="shape")
        return names[:count]

    def tensor_names(self, count: int) -> list[str]:
        """The names of `count` inputs, once the constants have become attributes."""
        if self.inputs[-1].endswith("*"):
            return self.input_names(count)
        return [name for name in self.input_names(len(self.inputs)) if not self.attribute(name)][:count]

    @property
    def required_tensors(self) -> int:
        return sum(not name.endswith("?") and not self.attribute(name) for name in self.inputs)

    def output_name(self, index: int) -> str:
        return f"{self.outputs[0][:-1]}{index}" if self.outputs[0].endswith("*") else self.outputs[index]

    def attribute(self, name: str) -> Attribute | None:
        return next((attribute for attribute in self.attributes if attribute.name == name), None)

    def given_attrs(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """The attributes that were given, each under its own name and in its normal form."""
        attrs: dict[str, Any] = {}
        for name, value in pairs:
            attribute = self.attribute(name) or next(filter(None, map(self.attribute, OTHER_NAMES.get(name, ()))), None)
            if attribute is None:
                known = [attribute.name for attribute in self.attributes]
                raise attribute_error(name, unknown_name(f"{self.name} attribute", name, known))
            if attribute.name in attrs:
                raise attribute_error(attribute.name, f"{attribute.name} is given twice; give it once.")
            if value is not None:
                attrs[attribute.name] = attribute.read(value)
        return attrs

    def all_attrs(self, given: Mapping[str, Any], data: Format) -> dict[str, Any]:
        """With the defaults. Floats are rounded as routes see them: to float32, unless the data is float64."""
        attrs = {a.name: given[a.name] if a.name in given else a.read(None) for a in self.attributes}
        rounded = [a.name for a in self.attributes if a.kind == "float" and data is not FLOAT64]
        return attrs | {name: float(convert(attrs[name], FLOAT32)) for name in rounded}


def sample(name: str, *inputs: Any, **attrs: Any) -> Case:
    """A sample case. The registry fills in the op's name."""
    return Case("", inputs, attrs=attrs, name=name)


def random_sample(name: str, *inputs: Shape | Input, kind: str = "normal", **attrs: Any) -> Case:
    """A sample in which each shape stands for a fixture of that kind, with a seed of its own."""
    made = (fixture(kind, x, seed=seed) if isinstance(x, tuple) else x for seed, x in enumerate(inputs))
    return sample(name, *made, **attrs)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def shape_error(message: str) -> OpscopeError:
    return OpscopeError(message, field="shape")


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise shape_error(f"The shapes {listed} do not broadcast: from the right, sizes must be equal or 1.") from None


def check_broadcasts_to(name: str, shape: Shape, target: Shape) -> None:
    if broadcast_shape(shape, target) != target:
        raise shape_error(f"{name} has the shape {list(shape)}, which does not broadcast to {list(target)}.")


def shared_format(*specs: Spec) -> Format:
    """The one dtype of inputs that must agree."""
    names = list(dict.fromkeys(spec.format.name for spec in specs))
    if len(names) > 1:
        raise OpscopeError(
            f"The inputs must share one dtype, but are {' and '.join(names)}. Convert them, or pass dtype=.",
            field="dtype",
        )
    return specs[0].format
