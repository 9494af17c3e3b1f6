"""The table of PyTorch's kernels. What stands around one only arranges its arguments, and does no arithmetic.

Each takes the op's inputs by position, and by keyword the attributes that it names. The others must have their
defaults.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...errors import UnsupportedError
from ...tensors import FLOAT32, Format, convert
from ..op import Op
from . import windows

Kernel = Callable[..., Any]
Axes = Sequence[int] | None

_SAME_NAME = """abs neg sign floor ceil round reciprocal sqrt rsqrt exp expm1 log log2 log1p sin cos tan asin acos atan
sinh cosh tanh asinh acosh atanh erf add sub mul pow less greater not_equal bitwise_not bitwise_and bitwise_or
bitwise_xor where exp2 log10 erfc sinc trunc frac signbit atan2 xlogy floor_divide relu sigmoid matmul lerp"""
_FUNCTIONAL = "relu6 hard_tanh log_sigmoid hard_swish softplus softsign mish tanh_shrink"
_RENAMED = {
    **{"is_nan": "isnan", "is_inf": "isinf", "is_finite": "isfinite", "identity": "clone"},
    **{"equal": "eq", "less_or_equal": "le", "greater_or_equal": "ge"},
    **{name: f"logical_{name}" for name in ("not", "and", "or", "xor")},
}


def _only(holds: object, what: str) -> None:
    if not holds:
        raise UnsupportedError(f"needs {what}, as PyTorch's kernel has")


def _dtype(own: Format) -> Any:
    _only(hasattr(torch, own.name) and not 1 < own.bits < 8, "another dtype")
    return getattr(torch, own.name)


def _plain(function: Kernel) -> Kernel:
    return lambda *inputs: function(*inputs)


def _all(x: Tensor, axes: Axes) -> tuple[int, ...]:
    return tuple(axes or range(x.ndim))


def _reduction(function: Kernel) -> Kernel:
    return lambda x, *, axes, keepdims: function(x, dim=_all(x, axes), keepdim=True)


def _product(x: Tensor, dim: tuple[int, ...], keepdim: bool) -> Tensor:
    return x.movedim(dim, tuple(range(-len(dim), 0))).flatten(-len(dim)).prod(-1) if dim else x.prod()


def _of_spread(function: Kernel) -> Kernel:
    return lambda x, *, axes, keepdims, correction: function(x, _all(x, axes), correction=correction)


def _scan(function: Kernel) -> Kernel:
    return lambda x, *, axis, reverse=0: function(x.flip(axis), axis).flip(axis) if reverse else function(x, axis)


def _along(function: Kernel) -> Kernel:
    return lambda x, *, axis, flatten: function(x.flatten(axis), -1) if flatten else function(x, axis)


def _trailing(x: Tensor, axis: int, *parameters: Tensor | None) -> tuple[Any, ...]:
    return x, x.shape[axis:], *(p if p is None else p.expand(x.shape[axis:]) for p in parameters)


def _batch_norm(x: Tensor, *rest: Tensor, momentum: float, training_mode: int, epsilon: float) -> Tensor:
    # PyTorch's running variance is the unbiased one, and ONNX's is not, so only the first output is given.
    scale, bias, mean, variance = rest
    statistics = (None, None) if training_mode else (mean, variance)
    return F.batch_norm(x, *statistics, scale, bias, bool(training_mode), eps=epsilon)


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int) -> Any:
    a, b = a.T if transA else a, b.T if transB else b
    c, beta = (a.new_zeros(()), 0) if c is None else (c, beta)
    _only(a.is_floating_point() or not (alpha % 1 or beta % 1), "whole factors for integers")
    return torch.addmm(c, a, b, alpha=alpha, beta=beta)


def _addmm(c: Tensor, a: Tensor, b: Tensor, *, alpha: float, beta: float) -> Tensor:
    return (torch.addmv if b.ndim == 1 else torch.addmm if a.ndim == 2 else torch.baddbmm)(
        c, a, b, alpha=alpha, beta=beta
    )


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *cache: Any, is_causal: bool, scale: float | None
) -> Tensor:
    _only(not cache and q.ndim == 4, "inputs of four axes, and no cache")
    _only(mask is None or (not is_causal and mask.shape[-1] == k.shape[2]), "either a whole mask or is_causal")
    grouped = q.shape[1] != k.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=bool(is_causal), scale=scale, enable_gqa=grouped)


def _labelled_loss(function: Kernel) -> Kernel:
    def loss(x: Tensor, labels: Tensor, weight: Any = None, *, reduction: str, ignore_index: int | None) -> Tensor:
        ignored = -100 if ignore_index is None else ignore_index
        return function(x, labels.long(), weight, reduction=reduction, ignore_index=ignored)

    return loss


def _kl_div(x: Tensor, y: Tensor, *, reduction: str, log_target: bool) -> Tensor:
    # PyTorch's own "mean" does the same, and warns that "batchmean" may be meant.
    losses = F.kl_div(x, y, reduction="none" if reduction == "mean" else reduction, log_target=bool(log_target))
    return losses.mean() if reduction == "mean" else losses


def _from_the_start(index: Tensor, sizes: Any) -> Tensor:
    """Most of PyTorch's kernels take no negative index."""
    return index.long() % index.new_tensor(sizes, dtype=torch.long).clamp(min=1)


def _scatter_elements(x: Tensor, index: Tensor, updates: Tensor, *, axis: int, reduction: str) -> Tensor:
    index = _from_the_start(index, x.shape[axis])
    if reduction == "none":
        ordered = index.sort(axis).values
        _only(ordered.diff(dim=axis).all(), "indices that do not repeat")
        return x.scatter(axis, index, updates)
    how = {"add": "sum", "mul": "prod", "mean": "mean", "max": "amax", "min": "amin"}[reduction]
    return x.scatter_reduce(axis, index, updates, how)


def _scatter_nd(x: Tensor, index: Tensor, updates: Tensor, *, reduction: str) -> Tensor:
    _only(reduction == "add", "reduction='add'")
    return x.index_put(index.long().unbind(-1), updates, accumulate=True)


def _slice(x: Tensor, *, starts: Sequence[int], ends: Sequence[int], axes: Axes, steps: Axes) -> Tensor:
    for axis, start, end, step in zip(_all(x, axes), starts, ends, steps or [1] * len(starts), strict=False):
        _only(step > 0, "steps above 0")
        x = x.movedim(axis, 0)[start:end:step].movedim(0, axis)
    return x


def _split(x: Tensor, *, axis: int, split: Axes, num_outputs: int) -> tuple[Tensor, ...]:
    return tuple(x.split(split, axis) if split else x.chunk(num_outputs, axis))


def _pad(x: Tensor, *, pads: Sequence[int], mode: str, constant_value: float) -> Tensor:
    widths = [count for axis in reversed(range(x.ndim)) for count in pads[axis :: x.ndim]]
    if mode == "constant":
        return F.pad(x, widths, value=constant_value)
    return F.pad(x[None], widths, {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


def _cast(x: Tensor, *, to: Format) -> Tensor:
    _only(to.bits >= 16 or not to.is_float, "a dtype that does not saturate")
    return x.to(_dtype(to))


def _hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    _only(abs(6 * alpha - 1) < 1e-7 and beta == 0.5, "alpha=1/6 and beta=0.5")
    return F.hardsigmoid(x)


def _shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    _only(bias in (0, lambd), "a bias of 0 or of lambd")
    return F.softshrink(x, lambd) if bias else F.hardshrink(x, lambd)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    x, slope = torch.broadcast_tensors(x, slope)
    return F.prelu(x.reshape(1, -1), slope.flatten())


def _resize(x: Tensor, *, scales: Any, sizes: Axes, axes: Axes, mode: str, coordinate_transformation_mode: str) -> Any:
    given = {axis % x.ndim: value for axis, value in zip(_all(x, axes), sizes or scales, strict=True)}
    shape = tuple(given.get(axis, size) if sizes else size * given.get(axis, 1) for axis, size in enumerate(x.shape))
    _only(x.ndim == 4 and shape[:2] == x.shape[:2] and not any(n % 1 for n in shape), "images of a whole size")
    _only(mode != "nearest" and x.is_floating_point(), "linear or cubic interpolation of floats")
    _only(coordinate_transformation_mode in ("half_pixel", "align_corners"), "half_pixel or align_corners")
    corners = coordinate_transformation_mode == "align_corners"
    return F.interpolate(x, [int(n) for n in shape[2:]], mode=f"bi{mode}", align_corners=corners)


def _depth_to_space(x: Tensor, *, blocksize: int, mode: str) -> Tensor:
    _only(mode == "CRD", "mode='CRD'")
    return F.pixel_shuffle(x, blocksize)


def _space_to_depth(x: Tensor, *, blocksize: int, mode: str) -> Tensor:
    _only(mode == "CRD", "mode='CRD'")
    return F.pixel_unshuffle(x, blocksize)


def _lrn(x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    _only(size % 2, "an odd size")
    return F.local_response_norm(x, size, alpha, beta, bias)


def _top_k(x: Tensor, *, k: int, axis: int, largest: int, sorted: int) -> tuple[Tensor, ...]:
    # torch.topk may give any of several equal values' positions, and the op gives the first.
    return tuple(y.narrow(axis, 0, k) for y in x.sort(dim=axis, descending=bool(largest), stable=True))


KERNELS: dict[str, Kernel] = {
    **{name: _plain(getattr(torch, name)) for name in _SAME_NAME.split()},
    **{name: _plain(getattr(torch, own)) for name, own in _RENAMED.items()},
    **{name: _plain(getattr(F, name.replace("_", ""))) for name in _FUNCTIONAL.split()},
    # Elementwise.
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "mod": lambda a, b, *, fmod: torch.fmod(a, b) if fmod else torch.remainder(a, b),
    "max": lambda *inputs: reduce(torch.maximum, inputs),
    "min": lambda *inputs: reduce(torch.minimum, inputs),
    "bit_shift": lambda x, y, *, direction: x << y if direction == "LEFT" else x >> y,
    "clip": lambda x, *, min, max: x if min is max is None else x.clamp(min, max),
    "addcmul": lambda x, a, b, *, value: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, *, value: torch.addcdiv(x, a, b, value=value),
    "cast": _cast,
    "cast_like": lambda x, other: x.to(other.dtype),
    "bit_cast": lambda x, *, to: x.view(_dtype(to)),
    # Activations.
    "sat01": lambda x: F.hardtanh(x, 0, 1),
    "thresholded_relu": lambda x, *, alpha: F.threshold(x, alpha, 0),
    "leaky_relu": lambda x, *, alpha: F.leaky_relu(x, alpha),
    "prelu": _prelu,
    "shrink": _shrink,
    "elu": lambda x, *, alpha: F.elu(x, alpha),
    "selu": lambda x, *, alpha, gamma: torch.ops.aten.elu(x, alpha, gamma),
    "celu": lambda x, *, alpha: F.celu(x, alpha),
    "hard_sigmoid": _hard_sigmoid,
    "swish": lambda x: F.silu(x),
    "gelu": lambda x, *, approximate: F.gelu(x, approximate=approximate),
    "glu": lambda x, *, axis: F.glu(x, axis),
    # Reductions and scans.
    "reduce_sum": _reduction(torch.sum),
    "reduce_mean": _reduction(torch.mean),
    "reduce_max": _reduction(torch.amax),
    "reduce_min": _reduction(torch.amin),
    "reduce_prod": _reduction(_product),
    "reduce_l1": _reduction(partial(torch.linalg.vector_norm, ord=1)),
    "reduce_l2": _reduction(torch.linalg.vector_norm),
    "reduce_log_sum_exp": _reduction(torch.logsumexp),
    "reduce_lp": lambda x, *, axes, keepdims, p: torch.linalg.vector_norm(x, p, _all(x, axes)),
    "variance": _of_spread(torch.var),
    "standard_deviation": _of_spread(torch.std),
    "arg_max": lambda x, *, axis, keepdims: x.argmax(axis),
    "arg_min": lambda x, *, axis, keepdims: x.argmin(axis),
    "cumsum": _scan(torch.cumsum),
    "cumprod": _scan(torch.cumprod),
    "log_cumsum_exp": _scan(torch.logcumsumexp),
    "sort": lambda x, *, axis, descending, num_outputs: x.sort(dim=axis, descending=bool(descending), stable=True),
    "argsort": lambda x, *, axis, descending: x.argsort(dim=axis, descending=bool(descending), stable=True),
    "top_k": _top_k,
    # Normalisations.
    "softmax": _along(torch.softmax),
    "log_softmax": _along(torch.log_softmax),
    "layer_normalization": lambda x, scale=None, b=None, *, axis, epsilon: F.layer_norm(
        *_trailing(x, axis, scale, b), eps=epsilon
    ),
    "rms_normalization": lambda x, scale=None, *, axis, epsilon: F.rms_norm(*_trailing(x, axis, scale), eps=epsilon),
    "group_normalization": lambda x, *rest, num_groups, epsilon: F.group_norm(x, num_groups, *rest, eps=epsilon),
    "instance_normalization": lambda x, *rest, epsilon: F.instance_norm(x, None, None, *rest, eps=epsilon),
    "batch_normalization": _batch_norm,
    "lp_normalization": lambda x, *, axis, p: F.normalize(x, p, axis, torch.finfo(x.dtype).tiny),
    "cosine_similarity": lambda a, b, *, axis, epsilon: F.cosine_similarity(a, b, axis, epsilon),
    "lrn": _lrn,
    # Products.
    "gemm": _gemm,
    "einsum": lambda *inputs, equation: torch.einsum(equation, *inputs),
    "addmm": _addmm,
    "addbmm": lambda c, a, b, *, alpha, beta: torch.addbmm(c, a, b, alpha=alpha, beta=beta),
    "addr": lambda c, u, v, *, alpha, beta: torch.addr(c, u, v, alpha=alpha, beta=beta),
    "attention": _attention,
    # Windows.
    "conv": windows.conv,
    "conv_transpose": windows.conv_transpose,
    "max_pool": windows.max_pool,
    "average_pool": windows.average_pool,
    "global_average_pool": lambda x: x.mean(tuple(range(2, x.ndim))),
    "global_max_pool": lambda x: x.amax(tuple(range(2, x.ndim))),
    "adaptive_average_pool": partial(windows.adaptive_pool, "avg"),
    "adaptive_max_pool": partial(windows.adaptive_pool, "max"),
    "resize": _resize,
    # Losses.
    "negative_log_likelihood_loss": _labelled_loss(F.nll_loss),
    "softmax_cross_entropy_loss": _labelled_loss(F.cross_entropy),
    "mse_loss": lambda x, y, *, reduction: F.mse_loss(x, y, reduction=reduction),
    "l1_loss": lambda x, y, *, reduction: F.l1_loss(x, y, reduction=reduction),
    "huber_loss": lambda x, y, *, reduction, delta: F.huber_loss(x, y, reduction, delta),
    "smooth_l1_loss": lambda x, y, *, reduction, beta: F.smooth_l1_loss(x, y, reduction=reduction, beta=beta),
    "kl_div": _kl_div,
    "binary_cross_entropy": lambda *inputs, reduction: F.binary_cross_entropy(*inputs, reduction=reduction),
    "binary_cross_entropy_with_logits": lambda x, y, weight=None, positive=None, *, reduction: (
        F.binary_cross_entropy_with_logits(x, y, weight, reduction=reduction, pos_weight=positive)
    ),
    # Moves. The route gives each output the op's shape.
    "reshape": lambda x, *, shape, allowzero: x.flatten(),
    "flatten": lambda x, *, axis: x.flatten(),
    "squeeze": lambda x, *, axes: x.squeeze(),
    "unsqueeze": lambda x, *, axes: x.unsqueeze(0),
    "transpose": lambda x, *, perm: x.permute(perm or _all(x, None)[::-1]),
    "expand": lambda x, *, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "tile": lambda x, *, repeats: x.tile(repeats),
    "slice": _slice,
    "reverse": lambda x, *, axes: x.flip(_all(x, axes)),
    "concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "split": _split,
    "pad": _pad,
    "trilu": lambda x, *, k, upper: x.triu(k) if upper else x.tril(k),
    "gather": lambda x, index, *, axis: x.index_select(axis, _from_the_start(index, x.shape[axis]).flatten()),
    "gather_elements": lambda x, index, *, axis: x.gather(axis, _from_the_start(index, x.shape[axis])),
    "gather_nd": lambda x, index: x[index.long().unbind(-1)],
    "scatter_elements": _scatter_elements,
    "scatter_nd": _scatter_nd,
    "depth_to_space": _depth_to_space,
    "space_to_depth": _space_to_depth,
}


def kernel_for(op: Op, attrs: Mapping[str, Any]) -> Kernel:
    """A function of the inputs alone."""
    if not (kernel := KERNELS.get(op.name)):
        raise UnsupportedError("has no kernel in PyTorch")
    parameters = inspect.signature(kernel).parameters.values()
    if any(one.kind is one.VAR_KEYWORD for one in parameters):
        return partial(kernel, **attrs)
    named = {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}
    for attribute in (one for one in op.attributes if one.name not in named):
        default = attribute.read(None)
        # For all but float64 data, a float attribute has been rounded to float32.
        rounded = float(convert(default, FLOAT32)) if isinstance(default, float) else default
        _only(attrs[attribute.name] in (default, rounded), f"{attribute.name}={default}")
    return partial(kernel, **{name: attrs[name] for name in named & attrs.keys()})
