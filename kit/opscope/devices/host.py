"""The devices that run Python functions: `numpy`, `numpy:ftz`, and users' own kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import progress
from ..errors import OpscopeError
from ..tensors import Array, convert, flush, format_of
from ..tensors.arrays import from_foreign
from .device import Device, Tensor
from .plan import HostProgram, Program


class HostDevice(Device):
    backend = "numpy"

    def __init__(self, name: str, description: str, flushes: bool | None) -> None:
        self.name, self.description, self._flushes = name, description, flushes

    @property
    def flushes_subnormals(self) -> bool | None:
        return self._flushes

    def flush_subnormals(self, values: Array) -> Array:
        """An operand or a result of arithmetic, as this device sees it."""
        values = np.asarray(values)
        # Narrower formats are computed in float32, where only its own subnormals are at risk.
        return flush(values, format_of(values).working) if self._flushes else values

    def upload(self, array: Array) -> Any:
        """The array as this device's functions take it."""
        return array

    def wait(self) -> None:
        """Until all that was asked of the device is done."""

    def execute(self, program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        assert isinstance(program, HostProgram)
        progress.report("Running")
        with np.errstate(all="ignore"):
            returned = program.function(*(program.upload(tensor.array) for tensor in inputs))
        results = [from_foreign(y) for y in (returned if isinstance(returned, tuple) else (returned,))]
        if not 0 < len(results) <= len(outputs):
            raise OpscopeError(f"The route returned {len(results)} outputs; the op has {len(outputs)}.", field="route")
        for result, output in zip(results, outputs, strict=False):
            if np.shape(result) != output.view.shape:
                message = f"The route returned shape {np.shape(result)}; the op gives {output.view.shape}."
                if np.shape(result) == np.squeeze(output.array).shape:
                    message += " If it drops the reduced axes, pass keepdims=0."
                raise OpscopeError(message, field="route")
            output.array[...] = convert(result, output.format)
        return len(results)


NUMPY = HostDevice("numpy", "NumPy, IEEE arithmetic", flushes=False)
NUMPY_FTZ = HostDevice("numpy:ftz", "NumPy, with subnormals flushed to zero as on most GPUs", flushes=True)
PYTHON = HostDevice("python", "a Python function", flushes=None)
