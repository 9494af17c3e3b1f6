"""PyTorch's convolutions and pools, from ONNX's attributes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...errors import UnsupportedError
from ..window.geometry import Slide, Window


def _each(slides: Sequence[Slide], *names: str) -> list[list[int]]:
    return [[getattr(slide, name) for slide in slides] for name in names]


def _is_even(slides: Sequence[Slide]) -> bool:
    return all(slide.before == slide.after for slide in slides)


def _padded(x: Tensor, slides: Sequence[Slide], value: float) -> Tensor:
    return F.pad(x, [n for s in reversed(slides) for n in (s.before, s.padded - s.before - s.size)], value=value)


def conv(x: Tensor, w: Tensor, b: Tensor | None = None, **attrs: Any) -> Tensor:
    slides = Window.of(attrs, x.shape, w.shape).slides
    strides, pads, dilations = _each(slides, "stride", "before", "dilation")
    if not _is_even(slides):
        x, pads = _padded(x, slides, 0), [0] * len(slides)
    return torch.convolution(x, w, b, strides, pads, dilations, False, [0] * len(slides), attrs["group"])


def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    group: int,
    strides: Any,
    pads: Any,
    dilations: Any,
    output_padding: Any,
    kernel_shape: Any,
) -> Tensor:
    ones, zeros = [1] * (rank := x.ndim - 2), [0] * rank
    before, after = (pads[:rank], pads[rank:]) if pads else (zeros, zeros)
    y = torch.convolution(x, w, b, strides or ones, zeros, dilations or ones, True, output_padding or zeros, group)
    return y[..., *(slice(low, size - high) for low, high, size in zip(before, after, y.shape[2:], strict=True))]


def max_pool(x: Tensor, **attrs: Any) -> tuple[Tensor, ...]:
    slides = Window.of(attrs, x.shape).slides
    kernel, strides, pads, dilations = _each(slides, "kernel", "stride", "before", "dilation")
    if not _is_even(slides) or any(2 * slide.before > slide.kernel for slide in slides):
        lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        return (_pool("max", x)(_padded(x, slides, lowest), kernel, strides, 0, dilations),)
    rounds_up = bool(attrs["ceil_mode"]) and attrs["auto_pad"] == "NOTSET"
    y, positions = _pool("max", x)(x, kernel, strides, pads, dilations, rounds_up, return_indices=True)
    # PyTorch counts within a channel, and the op through the whole tensor.
    channels = torch.arange(math.prod(x.shape[:2]), device=x.device).reshape(*x.shape[:2], *[1] * len(slides))
    return (y,) if attrs["storage_order"] else (y, positions + channels * math.prod(x.shape[2:]))


def average_pool(x: Tensor, **attrs: Any) -> Tensor:
    slides = Window.of(attrs, x.shape).slides
    if not _is_even(slides) or any(slide.dilation > 1 for slide in slides):
        raise UnsupportedError("needs equal pads on both sides and no dilations, as PyTorch's kernel has")
    rounds_up = bool(attrs["ceil_mode"]) and attrs["auto_pad"] == "NOTSET"
    return _pool("avg", x)(x, *_each(slides, "kernel", "stride", "before"), rounds_up, bool(attrs["count_include_pad"]))


def adaptive_pool(kind: str, x: Tensor, *, output_size: Sequence[int]) -> Tensor:
    return _pool(f"adaptive_{kind}", x)(x, output_size)


def _pool(kind: str, x: Tensor) -> Any:
    if not 3 <= x.ndim <= 5:
        raise UnsupportedError("needs one to three spatial axes, as PyTorch's kernel has")
    return getattr(F, f"{kind}_pool{x.ndim - 2}d")
