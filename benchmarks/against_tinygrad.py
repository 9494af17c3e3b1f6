"""`auto` against tinygrad on the same WebGPU driver: warm, under TinyJit, with the data resident."""

import io
import os
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from overheads import show
from workloads import WORKLOADS, Workload, resident

from opscope.devices import drivers, find_device
from opscope.judging.reference import reference_of
from opscope.ops.choice import auto_route
from opscope.ops.run import run_route
from opscope.runner.result import Result

ROUNDS = 15


def started_tinygrad() -> Any:
    import pydawn

    os.environ["DEV"] = "WEBGPU"
    os.environ["WEBGPU_PATH"] = str(next(Path(pydawn.__file__).parent.rglob("libwebgpu_dawn_x86_64.so")))
    import tinygrad

    with drivers.visible_to_vulkan():
        tinygrad.Device["WEBGPU"]
    return tinygrad


def peer_laps(tinygrad: Any, workload: Workload, call: Any) -> Callable[[], tuple[float, float]]:
    """A function that runs it twice: for the wall time, and for its kernels' time by the device's clock."""
    assert workload.peer
    inputs = [tinygrad.Tensor(np.array(tensor.array)).realize() for tensor in call.inputs]
    jitted = tinygrad.TinyJit(lambda *tensors: workload.peer(*tensors).realize())
    for _ in range(3):
        output = jitted(*inputs).numpy()
    reference = reference_of(call).values[0]
    # Loosely, since it uses the driver's own functions: this shows only that it computes the same thing.
    np.testing.assert_allclose(output, reference, rtol=1e-3, atol=1e-4 * np.abs(reference).max())

    def lap() -> tuple[float, float]:
        began = time.perf_counter()
        jitted(*inputs)
        tinygrad.Device["WEBGPU"].synchronize()
        wall = time.perf_counter() - began
        tinygrad.GlobalCounters.reset()
        with tinygrad.Context(DEBUG=2), redirect_stdout(io.StringIO()):
            jitted(*inputs)
        return wall, tinygrad.GlobalCounters.time_sum_s

    return lap


def own_laps(loaded: Any) -> Callable[[], tuple[float, float]]:
    tick = find_device("wgpu").tick
    return lambda: (loaded.run()[0], sum(end - start for start, end in loaded.run(tick)[1]))


def _speedups(tinygrad: Any, workload: Workload) -> dict[str, tuple[float, float]]:
    """tinygrad's time over ours, by the wall and by the kernels, for `auto` and any `builtin` route."""
    call, device = workload.call(), find_device("wgpu")
    assert Result.of_run(run_route(call, device), None).passed, workload.label
    routes = [
        "auto",
        *(route.name for route in call.op.routes_on(device) if route.name == "builtin" and not call.op.is_exact),
    ]
    with ExitStack() as stack:
        laps = {name: own_laps(stack.enter_context(resident(call, name))) for name in routes}
        laps["peer"] = peer_laps(tinygrad, workload, call)
        times = np.array([[lap() for lap in laps.values()] for _ in range(ROUNDS)])
    ratios = dict(zip(routes, np.median(times[:, -1:] / times[:, :-1], 0), strict=True))
    wall, kernels = ratios["auto"]
    beside = "; builtin {:.2f}, {:.2f}".format(*ratios["builtin"]) if "builtin" in ratios else ""
    milliseconds = 1000 * np.median(times[:, 0, 0])
    route = auto_route(call, device)[0]
    print(f"{workload.label:<42}{route.name:<13}{milliseconds:6.1f} ms{wall:7.2f}{kernels:7.2f}{beside}")
    return ratios


def main() -> bool:
    tinygrad = started_tinygrad()
    print(f"{'Times as fast as tinygrad':<64}   wall kernels")
    found = [_speedups(tinygrad, workload) for workload in WORKLOADS]
    wall, kernels = np.array([ratios["auto"] for ratios in found]).T
    met = [
        show("Geometric mean of the speed-ups, by wall time", statistics.geometric_mean(wall), at_least=2.8),
        show("The same by kernel time", statistics.geometric_mean(kernels), at_least=1.7),
        show("The least speed-up by kernel time", min(kernels), at_least=0.9),
    ]
    return all(met)
