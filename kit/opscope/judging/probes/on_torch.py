"""The probes that mean something for PyTorch, carried out by its kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ...devices.pytorch import TorchDevice
from ...tensors import FLOAT64, Array, Format, as_array

# Enough for a kernel to take its vector path.
_COPIES = 64
# The NumPy forms of these probes are plain operators, which tensors have too.
_BY_OPERATORS = ("fma/contraction", "rewrite/sum", "rewrite/times_zero", "rewrite/minus_itself", "nan/test", "zero/sum")
_OWN_FORMS: dict[str, Callable[..., Any]] = {
    "fma/builtin": lambda a, b, c: torch.addcmul(c, a, b),
    "round/integer": lambda a, b: (a.int() + b.int()).float(),
    "convert/round_trip": torch.Tensor.half,
    "convert/quantize": torch.Tensor.half,
    "convert/quantize_subnormal": torch.Tensor.half,
    "edge/sin(1e6)": torch.sin,
}


def answer_of(name: str, ieee: Callable[..., Any], operands: Array, own: Format, device: TorchDevice) -> Any:
    """None for a probe that is about WGSL, or about a dtype that the device lacks."""
    form = _OWN_FORMS.get(name) or (ieee if name in _BY_OPERATORS else None)
    if not form and isinstance(ieee, np.ufunc) and not name.startswith("loop/"):
        form = getattr(torch, ieee.__name__.replace("power", "pow"))
    if not form or (own is FLOAT64 and device.kind == "mps"):
        return None
    return as_array(form(*(device.upload(np.full(_COPIES, x)) for x in operands)))[0]
