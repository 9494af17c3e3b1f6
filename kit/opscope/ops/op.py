"""The records that refer to each other: an Op with its Terms, Routes and samples, and a Call of it."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from ..devices import Buffer, Device, Plan, Program, Tensor
from ..devices.watchdog import in_short_dispatches
from ..errors import OpscopeError, UnsupportedError, unknown_name
from ..tensors import FLOAT32, FLOAT64, Array, Case, Format, Input, Shape, View, convert, fixture, widen
from .attributes import Attribute, attribute_error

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
# Stands for an optional input of a composite op that is left out while a later one is given.
LEFT_OUT = np.zeros(0, bool)

Named = list[tuple[str, Any]]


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
    """A case made concrete: its op, its expanded inputs, its attributes in their normal form, and their outputs."""

    op: "Op"
    case: Case
    inputs: tuple[Tensor, ...]
    attrs: Mapping[str, Any]
    outputs: tuple[Spec, ...]
    # The outputs' formats before a kernel's own were adopted. A module's weights have them.
    first_formats: tuple[Format, ...] = ()
    # Whether a Python kernel's `out` starts as zeros, in the place of poison.
    starts_zeroed: bool = False
    # What the layers above compute once for a call, such as its reference.
    derived: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def inplace(self) -> bool:
        return self.case.inplace

    @property
    def names(self) -> list[str]:
        """Of the inputs."""
        return self.op.tensor_names(len(self.inputs))

    @property
    def specs(self) -> list[Spec]:
        return [Spec(tensor.view.shape, tensor.format) for tensor in self.inputs]

    @property
    def term_count(self) -> int:
        """How many terms make one element of the first output."""
        return self.op.terms.count(self)

    def widened(self) -> list[Array]:
        """The inputs as a reference takes them: float64, or 64-bit integers."""
        return [widen(tensor.array) for tensor in self.inputs]

    def apply(
        self, function: Callable[..., Any], /, *arguments: Any, op: "Op | None" = None, **changes: Any
    ) -> tuple[Any, ...]:
        """One of an op's functions, with the call's attributes: those of them that another `op` shares."""
        attrs = dict(self.attrs) | changes
        if op:
            shared = {name: value for name, value in attrs.items() if op.attribute(name)}
            attrs = op.all_attrs(shared, self.inputs[0].format)
        if (op or self.op).wants_formats:
            attrs |= {"formats": [x.format for x in self.inputs], "to": self.outputs[0].format}
        with np.errstate(all="ignore"):
            return as_tuple(function(*arguments, **attrs))

    def positions(self, index: int) -> Array:
        """An input's shape, filled with each element's flat position."""
        view = self.inputs[index].view
        return np.arange(view.size, dtype=np.int32 if view.size < 2**31 else np.int64).reshape(view.shape)


@dataclass(frozen=True)
class Operand:
    """A tensor as a shader sees it."""

    buffer: Buffer
    format: Format
    view: View
    vector: bool = False
    # The neighbours that a thread moves at once, and how many of them share a word that no other run has a part of.
    run: int = 0
    per_word: int = 0

    def seen_as(self, view: View) -> "Operand":
        return replace(self, view=view)

    def in_runs(self, run: int, device: Device, *steps: int) -> "Operand":
        """For runs that start at an element of the view, plus any multiples of `run` and of the `steps`.

        A software driver pays for each word that it moves, whatever its size, so the widest that fits is taken.
        """
        strides = (stride for size, stride in zip(self.view.shape, self.view.strides, strict=True) if size > 1)
        widest = 8 if "shader-int64" in device.features else 4
        word = math.gcd(widest, self.format.size * math.gcd(run, self.view.offset, *strides, *steps))
        return replace(self, run=run, per_word=word // self.format.size if word >= 4 else 0)

    def narrowed(self, limit: int) -> "Operand":
        """The same elements. A buffer of more than `limit` bytes is cut down to their span."""
        if self.buffer.size <= limit:
            return self
        span, size = self.view.span, self.format.size
        buffer = replace(self.buffer, start=self.buffer.start + span.start * size, size=len(span) * size)
        return replace(self, buffer=buffer, view=self.view.rebased())


def operands(call: Call) -> tuple[list[Operand], list[Operand]]:
    """A call's inputs and outputs. In place, the first of each are one buffer."""
    inputs = [Operand(Buffer("input", i, x.storage.nbytes), x.format, x.view) for i, x in enumerate(call.inputs)]
    outputs = [
        Operand(Buffer("output", i, y.size * y.format.size), y.format, View.contiguous(y.shape))
        for i, y in enumerate(call.outputs)
    ]
    if call.inplace:
        inputs[0] = outputs[0] = replace(inputs[0], buffer=replace(inputs[0].buffer, role="output"))
    return inputs, outputs


Test = Callable[[Call, Device], bool]


@dataclass(frozen=True)
class Need:
    """A condition, worded to follow both "needs" and "has"."""

    text: str
    holds: Test


@dataclass(frozen=True, eq=False)
class Route:
    """`auto` picks among the sound routes that apply, and takes one that `is_fallback` only where no other does.

    A pitfall route is wrong on purpose, and `pitfall` is the cause that it shows. `gaps` are the
    causes by which a sound route may miss its bound. `variant` makes the route `name:argument`.
    """

    name: str
    backend: str
    summary: str
    build: Callable[[Call, Device], Program]
    needs: tuple[Need, ...] = ()
    gaps: tuple[str, ...] = ()
    pitfall: str = ""
    is_fallback: bool = False
    variant: Callable[[str], "Route"] | None = None
    detail: Callable[[Call], str] | None = None
    # Whether a user wrote it. Such a route runs under traps.
    own: bool = False
    # Whether it is so slow to set up that it runs only when named.
    is_on_request: bool = False

    def program(self, call: Call, device: Device) -> Program:
        """What to execute. Raises UnsupportedError, with the reason, where the route does not apply."""
        for need in self.needs:
            if not need.holds(call, device):
                raise UnsupportedError(f"needs {need.text}")
        return self.built(call, device)

    def built(self, call: Call, device: Device) -> Program:
        """The program, for a call that is known to meet the needs."""
        program = self.build(call, device)
        if isinstance(program, Plan):
            device.check_fits(program)
            return program if program.is_short_anywhere else in_short_dispatches(program, device)
        return program

    def refusal(self, call: Call, device: Device) -> str | None:
        """Why the route does not apply, or None where it does."""
        try:
            self.program(call, device)
        except UnsupportedError as refusal:
            return str(refusal)
        return None

    def reason(self, call: Call) -> str:
        """Why the route applies."""
        met = f"; the case has {' and '.join(need.text for need in self.needs)}" if self.needs else ""
        return f"{self.summary}{met}{f'; {self.detail(call)}' if self.detail else ''}"


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How an element of an op's first output is made from the inputs. An `int` is that element's flat position."""

    count: Callable[[Call], int] = lambda _: 1
    # For each input, the flat positions that the element depends on.
    feeds: Callable[[Call, int], Mapping[int, Array]] | None = None
    # For a sum, its terms in order.
    summands: Callable[[Call, int], Array] | None = None
    # For a sum, from the reference's arguments: `sum(|terms|)`, and what float64 gives from left to right.
    magnitude: Callable[..., Array] | None = None
    left_to_right: Callable[..., Array] | None = None
    # "maximum" or "minimum", where an output is that of its terms.
    selects: str = ""
    # Whether an output is just the sum of its terms, with no division or root after it.
    plain_sum: bool = False
    # Whether a row's outputs share their sums, so that the work grows only with the size.
    shares_sums: bool = False


@dataclass(frozen=True, eq=False)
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
    - `derivative(b, g, y, *inputs)`: from the gradient `g` of the first output `y`, that of each input, or None for
      one that has none. These are nodes with a `shape`, which Python's operators and `b.exp(x)`, `b.constant(array)`
      and so on turn into more nodes. Broadcasting is undone afterwards.
    """

    name: str
    summary: str
    formula: str
    _: KW_ONLY
    family: str
    # ONNX's order. "b?" is optional and "x*" repeats. Names that are also attributes are constants.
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
    # Where the bound on a float32 output is just so many ULP. The tolerance is then far quicker to make.
    float32_ulp: float = 0
    spread: Callable[..., Any] | None = None
    stepwise: Callable[..., Any] | None = None
    derivative: Callable[..., Any] | None = None
    terms: Terms = Terms()
    # The family's own record of the op, such as a Reduction, or a function that gives it for a call.
    structure: Any = None
    routes: tuple[Route, ...]
    samples: tuple[Case, ...]
    # Whether it is defined by other ops. Its `structure` is then a Composite.
    is_composite: bool = False
    inplace: bool = False
    elementwise: bool = False
    # Whether such an op gives the same values for any part of its inputs as for the whole. A random one does not.
    ignores_position: bool = False
    # Whether the reference and the bound get the keywords `formats` (of the inputs) and `to` (of the output).
    wants_formats: bool = False
    # Whether the reference also runs on scalars wider than float64.
    widens: bool = True
    # For an approximation, the relative error that it may have however wide the dtype is.
    approximates_to: float = 0.0
    # Where respected implementations disagree: who does what otherwise, and the reference for that, which gets the
    # output's format before the inputs.
    other_reading: tuple[str, Callable[..., Any]] | None = None

    @property
    def is_exact(self) -> bool:
        return not (self.bound or self.spread or self.stepwise)

    @property
    def is_custom(self) -> bool:
        """Whether the reference is a user's. Its attributes are then just the keywords that the user gave."""
        return self.family == "custom"

    @property
    def is_expression(self) -> bool:
        return self.family == "expression"

    def routes_on(self, device: Device) -> list[Route]:
        return [route for route in self.routes if route.backend == device.backend]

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

    def sort_inputs(self, inputs: Sequence[Any], given: Container[str] = ()) -> tuple[Named, Named]:
        """Inputs by position, as tensors and as constants. A constant that is `given` by name leaves no gap."""
        names = self.input_names(len(inputs) if self.inputs[-1].endswith("*") else max(len(inputs), len(self.inputs)))
        last = max(i for i, name in enumerate(names or ["x"]) if not self.attribute(name))
        names = [name for i, name in enumerate(names) if i > last or name not in given or len(inputs) > last]
        named = list(zip(names, inputs, strict=False))
        tensors = [(name, x) for name, x in named if not self.attribute(name)]
        while tensors and tensors[-1][1] is None:
            tensors.pop()
        for name in (
            name for name, x in tensors if x is None and not (self.is_composite and f"{name}?" in self.inputs)
        ):
            way_out = "Give both: a neutral array is ones for a scale, or zeros for a bias."
            raise OpscopeError(f"The input {name!r} is left out, and a later one is given. {way_out}", field="shape")
        constants = [(name, x) for name, x in named if self.attribute(name) and x is not None]
        return [(name, LEFT_OUT if x is None else x) for name, x in tensors], constants

    @property
    def required_tensors(self) -> int:
        return sum(not name.endswith("?") and not self.attribute(name) for name in self.inputs)

    def lacks(self, name: str, shape: Shape) -> bool:
        """Whether an input of that shape is one that was left out."""
        return self.is_composite and shape == LEFT_OUT.shape and f"{name}?" in self.inputs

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
        rounded = [a.name for a in self.attributes if a.kind == "float" and attrs[a.name] and data is not FLOAT64]
        return attrs | {name: float(convert(attrs[name], FLOAT32)) for name in rounded}


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def sample(name: str, *inputs: Any, **attrs: Any) -> Case:
    """A sample case. The registry fills in the op's name."""
    return Case("", inputs, attrs=attrs, name=name)


def random_sample(name: str, *inputs: Shape | Input, kind: str = "normal", **attrs: Any) -> Case:
    """A sample in which each shape stands for a fixture of that kind, with a seed of its own."""
    made = (fixture(kind, x, seed=seed) if isinstance(x, tuple) else x for seed, x in enumerate(inputs))
    return sample(name, *made, **attrs)
