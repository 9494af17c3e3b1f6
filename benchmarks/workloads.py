"""The workloads that opscope is timed on, each with the same computation in tinygrad."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import opscope
from opscope.devices import Tensor, find_device
from opscope.ops import Call
from opscope.ops.calls import make_call
from opscope.ops.choice import choose_route
from opscope.runner.request import make_case


@dataclass(frozen=True)
class Workload:
    name: str
    op: str
    shapes: tuple[tuple[int, ...], ...]
    peer: Callable[..., Any] | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"

    def call(self) -> Call:
        inputs = [
            opscope.fixture("normal", shape, dtype=self.dtype, seed=seed) for seed, shape in enumerate(self.shapes)
        ]
        return make_call(*make_case(self.op, inputs, attrs=self.attrs))

    @property
    def label(self) -> str:
        return f"{self.name}, {' by '.join(dict.fromkeys('x'.join(map(str, shape)) for shape in self.shapes))}"


@contextmanager
def resident(call: Call, route: str) -> Iterator[Any]:
    """The route with its data on the device, compiled and warm."""
    device = find_device("wgpu")
    outputs = [Tensor.of(np.zeros(y.shape, y.format.dtype)) for y in call.outputs]
    with device.resident(choose_route(call, device, route)[2], call.inputs, outputs) as loaded:
        loaded.upload()
        loaded.compile(device.cached_compiler)
        loaded.run()
        yield loaded


def _reduction(name: str, kind: str, shape: tuple[int, ...], axis: int | None) -> Workload:
    attrs = {"axes": None if axis is None else [axis], "keepdims": 0}
    return Workload(name, f"reduce_{kind}", (shape,), lambda x: getattr(x, kind)(axis), attrs)


BIG = (4096, 1024)
REDUCTIONS = (
    _reduction("mean of rows", "mean", BIG, 1),
    _reduction("mean of columns", "mean", BIG, 0),
    _reduction("mean of all", "mean", BIG, None),
    _reduction("max of rows", "max", BIG, 1),
    _reduction("sum of odd rows", "sum", (4099, 1027), 1),
    _reduction("sum of a middle axis", "sum", (64, 256, 256), 1),
    _reduction("sum of rows, tall", "sum", (262_144, 16), 1),
    _reduction("sum of columns, tall", "sum", (262_144, 16), 0),
    _reduction("sum of rows, wide", "sum", (16, 262_144), 1),
    _reduction("sum of columns, wide", "sum", (16, 262_144), 0),
)
WORKLOADS = (
    *REDUCTIONS,
    Workload("softmax", "softmax", (BIG,), lambda x: x.softmax()),
    Workload("softmax", "softmax", ((32, 50_257),), lambda x: x.softmax()),
    Workload("softmax", "softmax", ((32_768, 128),), lambda x: x.softmax()),
    Workload("layer norm", "layer_norm", (BIG, (1024,), (1024,)), lambda x, gain, bias: x.layernorm() * gain + bias),
    Workload("layer norm", "layer_norm", ((512, 4096),), lambda x: x.layernorm()),
    Workload("add", "add", (BIG, BIG), lambda a, b: a + b),
    Workload("mul", "mul", (BIG, (1024,)), lambda a, b: a * b),
    Workload("relu", "relu", (BIG,), lambda x: x.relu()),
    Workload("exp", "exp", (BIG,), lambda x: x.exp()),
    Workload("tanh", "tanh", (BIG,), lambda x: x.tanh()),
    Workload("sigmoid", "sigmoid", (BIG,), lambda x: x.sigmoid()),
    Workload("gelu, tanh form", "gelu", (BIG,), lambda x: x.gelu(), {"approximate": "tanh"}),
    Workload("div", "div", (BIG, BIG), lambda a, b: a / b),
    Workload("matmul", "matmul", ((512, 512), (512, 512)), lambda a, b: a @ b),
    Workload("matmul", "matmul", ((16, 128, 64), (16, 64, 128)), lambda a, b: a @ b),
    Workload("matmul", "matmul", ((2048, 2048), (2048,)), lambda a, b: a @ b),
    Workload("matmul", "matmul", ((8, 2048), (2048, 2048)), lambda a, b: a @ b),
)
