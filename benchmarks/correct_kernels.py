"""Correct kernels and their inputs, drawn at random for null_test.py.

Correct means what a careful library ships: any order of summation in float32, and in a narrow dtype either one final
rounding or one after each step.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from formulas import (
    attention,
    cross_entropy,
    layer_norm,
    linear,
    log_softmax,
    log_sum_exp,
    mlp,
    numpy_gated_sum,
    numpy_rms_norm,
    numpy_softmax,
    numpy_variance,
    rms_norm,
    softmax,
    torch_attention,
    torch_layer_norm,
    torch_rms_norm,
    variance,
)
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Random = np.random.Generator
Function = Callable[..., Any]

DTYPES = {torch.float32: 0.35, torch.float16: 0.3, torch.bfloat16: 0.3, torch.float64: 0.05}
ORDERS = ("left to right", "in strided lanes", "in blocks")
VALUES: dict[str, Callable[[Random, int], np.ndarray]] = {
    "normal": lambda r, n: r.standard_normal(n),
    "uniform": lambda r, n: r.uniform(-1, 1, n),
    "positive": lambda r, n: r.uniform(0.01, 2, n),
    "offset mean": lambda r, n: r.normal(r.choice([-5, 3, 30]), 1, n),
    "constant": lambda r, n: np.full(n, r.choice([0.1, 1 / 3, 1, -2.7])),
    "sorted": lambda r, n: np.sort(r.standard_normal(n)),
    "alternating": lambda r, n: r.normal(1, 0.01, n) * (1 - np.arange(n) % 2 * 2),
    "sparse": lambda r, n: np.where(r.random(n) < 0.1, r.standard_normal(n), 0),
    "whole numbers": lambda r, n: r.integers(-4, 5, n).astype(float),
    "heavy-tailed": lambda r, n: r.standard_t(2, n),
    "small": lambda r, n: r.normal(0, 10 ** -r.uniform(2, 8), n),
    "large": lambda r, n: r.normal(0, 10 ** r.uniform(1, 6), n),
}


@dataclass
class Draw:
    """Each public method gives an op's inputs, of which none has more than `size` elements."""

    random: Random
    size: int
    kind: str
    dtype: torch.dtype

    def _shape(self, *limits: float) -> list[int]:
        """Log-uniform lengths for the last axes, and a first axis that takes the rest of the size."""
        shape = [self.size]
        for limit in reversed(limits):
            length = self._length(min(limit, shape[0]))
            shape[:1] = shape[0] // length, length
        return shape

    def _length(self, limit: float) -> int:
        return int((limit + 1) ** self.random.random())

    def _values(self, *shape: int) -> Tensor:
        return torch.from_numpy(VALUES[self.kind](self.random, math.prod(shape)).reshape(shape)).to(self.dtype)

    def _weights(self, *shape: int, mean: float = 0, std: float = 1) -> Tensor:
        return torch.from_numpy(self.random.normal(mean, std, shape)).to(self.dtype)

    def rows(self) -> list[Tensor]:
        # One long row is the hardest case for a sum, and would otherwise be rare.
        return [self._values(*([1, self.size] if self.random.random() < 0.25 else self._shape(math.inf)))]

    def exponents(self) -> list[Tensor]:
        # Past 88, the exp inside PyTorch's own kernels overflows, where `Ranges` cannot see it.
        return [self.rows()[0].clamp(-80, 80)]

    def pair(self) -> list[Tensor]:
        (x,) = self.exponents()
        return [x, self._weights(*x.shape)]

    def scaled(self) -> list[Tensor]:
        (x,) = self.rows()
        return [x, self._weights(x.shape[1], mean=1, std=0.1)]

    def affine(self) -> list[Tensor]:
        x, w = self.scaled()
        return [x, w, self._weights(len(w), std=0.1)]

    def labelled(self) -> list[Tensor]:
        (x,) = self.rows()
        return [x, torch.from_numpy(self.random.integers(0, x.shape[1], (len(x), 1)))]

    def matrices(self) -> list[Tensor]:
        (a,) = self.rows()
        shape = a.shape[1], self._length(min(len(a), 16))
        return [a, self._values(*shape) if self.random.random() < 0.5 else self._weights(*shape)]

    def images(self) -> list[Tensor]:
        return [self._values(*self._shape(16, 256, 256))]

    def filtered(self) -> list[Tensor]:
        (x,) = self.images()
        room = x[:, 0].numel()
        side = 3 if room >= 9 else 1
        w = self._weights(self._length(min(room // side**2, 8)), x.shape[1], side, side, std=0.3)
        return [x, w, self._weights(len(w))]

    def features(self) -> list[Tensor]:
        return [self._values(*self._shape(256))]

    def layers(self) -> list[Tensor]:
        (x,) = self.features()
        width, hidden = x.shape[1], self._length(min(len(x), 128))
        return [
            x,
            *(self._weights(*shape, std=shape[0] ** -0.5) for shape in [(width, hidden)] * 2 + [(hidden, width)]),
        ]

    def heads(self) -> list[Tensor]:
        depth = self._length(min(self.size, 64))
        length = self._length(min(self.size // depth, 4 * depth, 96))  # keeps the scores near the inputs' size
        shape = self.size // (length * depth), length, depth
        return [self._values(*shape), self._weights(*shape), self._values(*shape)]


class Ordered(TorchFunctionMode):
    """Does each sum, mean, scan and product of matrices in one fixed order, in its operands' dtype."""

    def __init__(self, order: str, width: int) -> None:
        super().__init__()
        self.order, self.width = order, width

    def _blocks(self, x: Tensor) -> np.ndarray:
        width = x.shape[-1] if self.order == "left to right" else min(self.width, x.shape[-1])
        return F.pad(x, (0, -x.shape[-1] % width)).unflatten(-1, (-1, width)).numpy()

    def sum(self, x: Tensor) -> Tensor:
        # NumPy's cumsum adds in order and in the dtype. Its sum is pairwise, and PyTorch's cumsum widens.
        partials = self._blocks(x).cumsum(-2 if self.order == "in strided lanes" else -1)
        partials = partials[..., -1, :] if self.order == "in strided lanes" else partials[..., -1]
        return torch.from_numpy(partials.cumsum(-1)[..., -1:].copy())

    def scan(self, x: Tensor) -> Tensor:
        blocks = self._blocks(x).cumsum(-1)
        blocks[..., 1:, :] += blocks[..., :-1, -1:].cumsum(-2)
        return torch.from_numpy(blocks).flatten(-2)[..., : x.shape[-1]]

    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        match func.__name__:
            case "sum":
                return self.sum(args[0])
            case "mean":
                return self.sum(args[0]) / args[0].shape[-1]
            case "cumsum":
                return self.scan(args[0])
            case "matmul":
                return torch.cat([self.sum(args[0] * column[..., None, :]) for column in args[1].unbind(-1)], -1)
        return func(*args, **kwargs or {})


class Ranges(TorchFunctionMode):
    """Notes, for each step of a formula, its largest magnitude and that of its faintest row that is not all zero."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[float, float]] = []

    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **kwargs or {})
        if isinstance(y, Tensor) and y.is_floating_point():
            rows = y.nan_to_num(neginf=0).abs().amax(-1)  # minus infinity is a mask
            self.steps.append((float(rows.max()), float(rows.where(rows > 0, math.inf).min())))
        return y


@dataclass
class Entry:
    op: str | Function
    inputs: Callable[[Draw], list[Tensor]]
    formula: Function | None = None  # step by step
    own: Function | None = None  # PyTorch's kernel
    attrs: dict[str, Any] = field(default_factory=dict)


LAST = {"axes": [1]}
CONV = {"pads": [1] * 4}
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
SUMS = [
    Entry("reduce_sum", Draw.rows, lambda x: x.sum(-1, True), attrs=LAST),
    Entry("reduce_mean", Draw.rows, lambda x: x.mean(-1, True), attrs=LAST),
    Entry("reduce_l1", Draw.rows, lambda x: x.abs().sum(-1, True), lambda x: x.norm(1, -1, True), LAST),
    Entry("reduce_l2", Draw.rows, lambda x: (x * x).sum(-1, True).sqrt(), lambda x: x.norm(2, -1, True), LAST),
    Entry("reduce_sum_square", Draw.rows, lambda x: (x * x).sum(-1, True), attrs=LAST),
    Entry("reduce_log_sum_exp", Draw.rows, log_sum_exp, lambda x: x.logsumexp(-1, True), LAST),
    Entry("cumsum", Draw.rows, lambda x: x.cumsum(-1), attrs={"axis": 1}),
    Entry("matmul", Draw.matrices, linear),
    Entry("global_average_pool", Draw.images, lambda x: x.flatten(2).mean(-1, True)[..., None]),
    Entry("softmax", Draw.rows, softmax, lambda x: x.softmax(-1)),
    Entry("log_softmax", Draw.rows, log_softmax, lambda x: x.log_softmax(-1)),
    Entry("layer_normalization", Draw.affine, layer_norm, torch_layer_norm),
    Entry("rms_normalization", Draw.scaled, rms_norm, torch_rms_norm),
]
OTHERS = [
    Entry("reduce_max", Draw.rows, own=lambda x: x.amax(-1, True), attrs=LAST),
    Entry("log_cumsum_exp", Draw.rows, own=lambda x: x.logcumsumexp(-1), attrs={"axis": 1}),
    Entry("conv", Draw.filtered, own=lambda x, w, b: F.conv2d(x, w, b, padding=1), attrs=CONV),
    Entry("max_pool", Draw.images, own=lambda x: F.max_pool2d(x, 3, 2, 1), attrs=POOL),
    Entry("average_pool", Draw.images, own=lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), attrs=POOL),
    Entry("gelu", Draw.rows, lambda x: x * 0.5 * (1 + (x * 0.5**0.5).erf()), F.gelu),
    Entry("gelu", Draw.rows, own=lambda x: F.gelu(x, approximate="tanh"), attrs={"approximate": "tanh"}),
    Entry("swish", Draw.exponents, lambda x: x * x.sigmoid(), F.silu),
    Entry("sigmoid", Draw.exponents, lambda x: 1 / (1 + (-x).exp()), torch.sigmoid),
    Entry("mish", Draw.exponents, lambda x: x * x.exp().log1p().tanh(), F.mish),
    Entry("softplus", Draw.exponents, lambda x: x.relu() + (-x.abs()).exp().log1p()),
    Entry("elu", Draw.rows, own=F.elu),
    Entry("tanh", Draw.rows, own=torch.tanh),
]
REFERENCES = [
    Entry(linear, Draw.matrices, linear),
    Entry(attention, Draw.heads, attention, torch_attention),
    Entry(mlp, Draw.layers, mlp),
    Entry(layer_norm, Draw.affine, layer_norm, torch_layer_norm),
    Entry(variance, Draw.rows, variance, lambda x: x.var(-1, correction=0, keepdim=True)),
    Entry(
        cross_entropy, Draw.labelled, cross_entropy, lambda x, y: F.cross_entropy(x, y[:, 0], reduction="none")[:, None]
    ),
]
NUMPY_REFERENCES = [
    Entry(np.matmul, Draw.matrices, linear),
    Entry(numpy_softmax, Draw.rows, softmax, lambda x: x.softmax(-1)),
    Entry(numpy_rms_norm, Draw.scaled, rms_norm, torch_rms_norm),
    Entry(numpy_variance, Draw.rows, variance),
    Entry(numpy_gated_sum, Draw.pair, lambda x, gate: (x * gate.tanh()).cumsum(-1)),
]
MODULES: dict[str, Callable[[int], nn.Module]] = {
    "Linear": lambda n: nn.Linear(n, 8),
    "LayerNorm, Linear": lambda n: nn.Sequential(nn.LayerNorm(n), nn.Linear(n, n)),
    "Linear, GELU, Linear": lambda n: nn.Sequential(nn.Linear(n, 2 * n), nn.GELU(), nn.Linear(2 * n, n)),
}


@dataclass
class Call:
    label: str
    op: str | Function
    inputs: list[Any]
    kernel: Function
    attrs: dict[str, Any] = field(default_factory=dict)


def pick(random: Random, choices: Any) -> Any:
    return list(choices)[random.integers(len(choices))]


def cast(inputs: Any, dtype: torch.dtype) -> list[Tensor]:
    return [x.to(dtype) if x.is_floating_point() else x for x in inputs]


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def to_numpy(x: Tensor) -> np.ndarray:
    return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


def in_range(function: Function, inputs: list[Tensor], working: torch.dtype) -> bool:
    """Whether no step overflows or wholly underflows `working`, and the output fits the inputs' dtype."""
    exact = cast(inputs, torch.float64)
    with Ranges() as ranges:
        output = function(*exact)
    limits = torch.finfo(working)
    return (
        all(bool(x.isfinite().all()) for x in inputs)
        and all(largest < limits.max / 2 for largest, _ in ranges.steps)
        and all(faintest >= limits.tiny for _, faintest in ranges.steps[:-1])  # the output may round to zero
        and bool(output.abs().max() < torch.finfo(inputs[0].dtype).max / 2)
    )


def function_call(draw: Draw, table: list[Entry]) -> Call | None:
    entry, dtype = pick(draw.random, table), draw.dtype
    styles = ["PyTorch's"] * bool(entry.own) + ["eager"] * bool(entry.formula) + ["fused"]
    if table is not OTHERS:
        styles.append(pick(draw.random, ORDERS))
    style, width = pick(draw.random, styles), pick(draw.random, [4, 32, 256])
    formula, inputs = entry.formula or entry.own, entry.inputs(draw)
    if not in_range(formula, inputs, dtype if style == "eager" else wide(dtype)):
        return None

    def kernel(*arrays: Any) -> Tensor:
        if table is NUMPY_REFERENCES:
            arrays = tuple(torch.from_numpy(x.astype(np.float64)).to(dtype) for x in arrays)
        if style == "PyTorch's":
            return entry.own(*arrays)
        if style == "eager":
            return formula(*arrays)
        if style == "fused":
            return formula(*cast(arrays, wide(dtype))).to(dtype)
        with Ordered(style, width):
            return formula(*cast(arrays, wide(dtype))).to(dtype)

    name = entry.op if isinstance(entry.op, str) else f"reference {entry.op.__name__}"
    arrays = [to_numpy(x) for x in inputs] if table is NUMPY_REFERENCES else inputs
    return Call(f"{name}, {style}", entry.op, arrays, kernel, entry.attrs)


def module_call(draw: Draw) -> Call | None:
    name, style, inputs = pick(draw.random, MODULES), pick(draw.random, ["eager", "fused"]), draw.features()
    torch.manual_seed(draw.random.integers(2**31))
    module = MODULES[name](inputs[0].shape[1]).to(draw.dtype).requires_grad_(False).eval()
    working = draw.dtype if style == "eager" else wide(draw.dtype)
    if not in_range(copy.deepcopy(module).double(), inputs, working):
        return None
    twin = copy.deepcopy(module).to(working)
    return Call(f"module {name}, {style}", module, inputs, lambda x: twin(x.to(working)).to(x.dtype))


def size_of(seed: int) -> int:
    """Log-uniform within three bands. The large ones are rare, because they take most of the time."""
    random = np.random.default_rng([seed, 0])
    exponent = random.uniform(*[(0, 16), (16, 20), (20, 22)][random.choice(3, p=[0.88, 0.1, 0.02])])
    return int(2 ** (round(exponent) if random.random() < 0.3 else exponent))


def call_of(seed: int) -> Call:
    """Draws again until the dtype can hold every step, so that each seed gives a run."""
    random = np.random.default_rng([seed, 1])
    while True:
        dtype = list(DTYPES)[random.choice(len(DTYPES), p=list(DTYPES.values()))]
        draw = Draw(random, size_of(seed), pick(random, VALUES), dtype)
        table = [SUMS, OTHERS, REFERENCES, NUMPY_REFERENCES, None][random.choice(5, p=[0.38, 0.22, 0.2, 0.14, 0.06])]
        if call := function_call(draw, table) if table else module_call(draw):
            shapes = " ".join(str(tuple(x.shape)) for x in call.inputs)
            call.label += f"; {str(dtype).removeprefix('torch.')}; {shapes}; {draw.kind}"
            return call
