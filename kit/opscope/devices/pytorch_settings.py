"""The settings of PyTorch that change a product's numerics."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from operator import attrgetter
from typing import Any

PRECISIONS = [f"{part}.fp32_precision" for part in ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")]
REDUCTIONS = [f"cuda.matmul.allow_{dtype}_reduced_precision_reduction" for dtype in ("fp16", "bf16")]
# By their names under torch.backends. PyTorch's own defaults allow TF32 in convolutions, and narrow reductions.
_CAREFUL = dict.fromkeys(PRECISIONS, "ieee") | dict.fromkeys(REDUCTIONS, False)


@contextmanager
def careful_settings(changes: Mapping[str, Any] = {}) -> Iterator[None]:
    """No narrow operands or sums, apart from the `changes`."""
    with ExitStack() as stack:
        for path, value in (_CAREFUL | dict(changes)).items():
            owner, _, name = path.rpartition(".")
            holder = attrgetter(owner)(import_module("torch").backends)
            if (old := getattr(holder, name)) != value and (old, value) != ("none", "ieee"):
                stack.callback(setattr, holder, name, old)
                setattr(holder, name, value)
        yield
