"""Keeps PyTorch code in float64, whatever dtypes it has or asks for."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

from .torch_call import is_custom_op, with_tensors

_CASTS = (Tensor.half, Tensor.bfloat16, Tensor.float)
_NARROW = (torch.float16, torch.bfloat16, torch.float32)
# These read no values, so a weight need not be copied for them.
_QUERIES = (Tensor.size, Tensor.dim, Tensor.numel, Tensor.stride, Tensor.is_floating_point, Tensor.is_contiguous)


def widened(x: Tensor) -> Tensor:
    """Apple's GPUs have no float64, so their tensors move to the CPU."""
    x = x.cpu() if x.is_mps else x
    return x.double() if x.dtype in _NARROW else x


def _wide_option(value: Any) -> Any:
    if isinstance(value, torch.device | str) and str(value).startswith("mps"):
        return "cpu"
    return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value


class InFloat64(TorchFunctionMode):  # type: ignore[misc]
    """It reaches into a custom op that is written in Python. A cast to 8 bits or fewer is left, as it is meant."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _QUERIES or getattr(function, "__name__", "") in ("__get__", "__set__"):
            answer = function(*args, **kwargs)
            return _wide_option(answer) if isinstance(answer, torch.dtype) else answer
        if function in _CASTS:
            return widened(args[0]).to(torch.float64, copy=True)
        if function is Tensor.view and any(isinstance(one, torch.dtype) for one in (*args, *kwargs.values())):
            raise NotImplementedError("it works on the bits of its dtype")
        args = [_wide_option(one) for one in with_tensors(args, widened)]
        kwargs = {name: _wide_option(one) for name, one in with_tensors(kwargs, widened).items()}
        if not is_custom_op(function):
            return with_tensors(function(*args, **kwargs), widened)
        with self:
            return redispatch_function(function, (), tuple(args), kwargs)
