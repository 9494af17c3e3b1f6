"""An op's gradients by PyTorch's autograd: through its own kernel, or else through a formula of several."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...errors import UnsupportedError
from ...ops import OPS, Op
from ...ops.op import as_tuple
from ...ops.pytorch.kernels import kernel_for
from ...ops.window.geometry import Window
from ...tensors import Array


def _average_pool(x: Tensor, **attrs: Any) -> Tensor:
    window = Window.of(attrs, x.shape)
    taps = F.pad(x.flatten(2), (0, 1))[..., torch.tensor(window.sources())]
    return taps.sum(-1) / torch.tensor(window.divisors(attrs))


def _matrix_sqrt(x: Tensor) -> Tensor:
    # Denman and Beavers's iteration. The gradient of `eig` loses digits where eigenvalues are close.
    root, inverse = x, torch.eye(x.shape[-1], dtype=x.dtype)
    for _ in range(40):
        root, inverse = (root + inverse.inverse()) / 2, (inverse + root.inverse()) / 2
    return root


def _rrelu(x: Tensor, **attrs: Any) -> Tensor:
    # PyTorch draws other slopes, so it is handed those of the seed.
    slopes = -OPS["rrelu"].reference(-np.ones(x.shape), **attrs).reshape(x.shape)
    return (x * x.new_tensor(slopes)).where(x < 0, x)


def _sum(x: Tensor, axes: Sequence[int] | None, noop_with_empty_axes: int, **_: Any) -> Tensor:
    return x if noop_with_empty_axes and not axes else x.sum(axes or tuple(range(x.ndim)))


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "sum": lambda *inputs: reduce(torch.add, inputs),
    "mean": lambda *inputs: reduce(torch.add, inputs) / len(inputs),
    "reduce_sum_square": lambda x, **attrs: _sum(x.square(), **attrs),
    "reduce_log_sum": lambda x, **attrs: _sum(x, **attrs).log(),
    "right_divide": lambda a, b: a @ torch.linalg.pinv(b),
    "matrix_sqrt": _matrix_sqrt,
    "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
    "average_pool": _average_pool,
    "hard_sigmoid": lambda x, alpha, beta: F.hardtanh(alpha * x + beta, 0, 1),
    "rrelu": _rrelu,
    "swish": lambda x, alpha: x * (alpha * x).sigmoid(),
    "softplus": lambda x: F.softplus(x, threshold=math.log(1e300)),
    # PyTorch's own backward for celu keeps alpha in float32.
    "celu": lambda x, alpha: alpha * F.elu(x / alpha),
    "log_cosh": lambda x: x.cosh().log(),
    "shrink": lambda x, bias, lambd: F.hardshrink(x, lambd) - bias * F.hardshrink(x, lambd).sign(),
    "lisht": lambda x: x * x.tanh(),
    "tanh_fast": torch.tanh,
    "sigmoid_fast": torch.sigmoid,
}


def torch_gradients(op: Op, inputs: Sequence[Array], attrs: Mapping[str, Any], upstream: Array) -> dict[int, Array]:
    """By the position of each floating input, for arrays of float64 or int64. It is empty where PyTorch has no way."""
    tensors = [torch.tensor(np.array(x, order="C"), requires_grad=x.dtype.kind == "f") for x in inputs]
    with torch.enable_grad(), suppress(UnsupportedError, RuntimeError, IndexError):
        y = _FORMULAS[op.name](*tensors, **attrs) if op.name in _FORMULAS else kernel_for(op, attrs)(*tensors)
        (as_tuple(y)[0].flatten() * torch.tensor(upstream.flatten())).sum().backward()
        return {
            i: np.zeros(x.shape) if x.grad is None else x.grad.numpy() for i, x in enumerate(tensors) if x.requires_grad
        }
    return {}
