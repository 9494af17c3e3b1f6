"""How close `auto` comes to the best eligible route, on random shapes."""

import math
import statistics
import time
import timeit
from collections.abc import Iterator

import numpy as np
from overheads import show
from workloads import Workload

import opscope
from opscope.devices import find_device
from opscope.ops.calibration import measure_costs
from opscope.ops.choice import auto_route, eligible_routes
from opscope.tools.profiling.timing import time_routes

# The counts of the cost model were not written with this seed's shapes in view. Use another while you change them.
SEED = 20261231


def _shape(random: np.random.Generator, elements: float, rank: int) -> tuple[int, ...]:
    """About so many elements, shared out at random. Half of the sizes are multiples of 4."""
    sizes = [max(2, round(elements**share)) for share in random.dirichlet([1.5] * rank)]
    return tuple(size + -size % 4 * int(random.integers(2)) for size in sizes)


def workloads(seed: int) -> Iterator[Workload]:
    """From a thousand elements to two million: 40 reductions, and 20 each of norms, elementwise ops and products."""
    random = np.random.default_rng(seed)
    for number in range(100):
        elements, kind = math.exp(random.uniform(math.log(1e3), math.log(2e6))), number % 5
        shape = _shape(random, elements, int(random.integers(2, 4)))
        if kind < 2:
            axes = sorted(random.choice(len(shape), random.integers(1, len(shape) + 1), replace=False).tolist())
            op = str(random.choice(["reduce_sum", "reduce_mean", "reduce_max"]))
            yield Workload(f"{op} {axes}", op, (shape,), attrs={"axes": axes})
        elif kind == 2:
            op = str(random.choice(["softmax", "layer_norm", "rms_norm"]))
            axis = int(random.choice([-1, -1, 0])) if op == "softmax" else -1
            yield Workload(f"{op} {axis}", op, (shape,), attrs={"axis": axis})
        elif kind == 3:
            op = str(random.choice(["add", "mul", "relu", "exp", "tanh"]))
            yield Workload(op, op, (shape, shape[-1:] if op == "mul" else shape)[: 1 + (op in ("add", "mul"))])
        else:
            m, k, n = _shape(random, 16 * elements, 3)
            yield Workload("matmul", "matmul", ((m, k), (k, n)))


def _regret(workload: Workload) -> float:
    call, device = workload.call(), find_device("wgpu")
    names, chosen = [route.name for route in eligible_routes(call, device)], auto_route(call, device)[0].name
    fastest = min(time_routes(call, device, names, seconds=0.3), key=lambda timing: timing.seconds).route
    if fastest == chosen:
        return 1.0
    # The least of many noisy times is too low, so the two meet again.
    own, best = time_routes(call, device, [chosen, fastest], seconds=0.3)
    if own.seconds > 1.25 * best.seconds:
        print(f"{workload.label:<50}{chosen} takes {own.seconds / best.seconds:.2f} times as long as {fastest}")
    return own.seconds / best.seconds


def _calibration() -> bool:
    """In this process, the calibration's shaders are compiled first, and so bear what a first compile costs."""
    device, values = find_device("wgpu"), np.ones((64, 64), np.float32)
    opscope.run("abs", values[0], device=device)
    began = time.perf_counter()
    device.costs = measure_costs(device)
    calibration = time.perf_counter() - began
    opscope.run("exp", values, device=device)
    warm = statistics.median(timeit.repeat(lambda: opscope.run("exp", values, device=device), number=1, repeat=200))
    # Of the routes that `auto` takes, with their first runs, in which some drivers finish compiling.
    firsts = {(one.op, auto_route(call := one.call(), device)[0].name): call for one in workloads(0)}
    setups = [time_routes(call, device, [route], seconds=0, recompile=True)[0] for (_, route), call in firsts.items()]
    compiling = statistics.mean(one.setup.compile + one.setup.first_run - one.seconds for one in setups)
    budget = 200 * warm + 20 * compiling
    print(f"The calibration takes {calibration:.2f} s, a warm run {warm:.4f} s, and a compile {compiling:.3f} s")
    return show("Its time over that of 200 warm runs and 20 compiles", calibration / budget, at_most=1)


def main(seed: int = SEED) -> bool:
    is_short = _calibration()
    print("\nWhere auto is over 1.25 times the best route, by the device's clock")
    regrets = np.array([_regret(workload) for workload in workloads(seed)])
    met = show("Shapes of 100 where auto is within 1.25 times the best", (regrets <= 1.25).sum(), at_least=95)
    return show("The worst time over the best route's", regrets.max(), at_most=1.5) and met and is_short
