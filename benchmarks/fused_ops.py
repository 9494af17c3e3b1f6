"""The fused kernels of attention and of 4-bit weights, against what they replace."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from against_tinygrad import ROUNDS, own_laps, peer_laps, started_tinygrad
from overheads import show
from workloads import Workload, resident

import opscope
from opscope.devices import Plan, find_device
from opscope.ops import Call
from opscope.ops.calls import make_call
from opscope.ops.choice import choose_route
from opscope.ops.run import run_route
from opscope.runner.request import make_case
from opscope.runner.result import Result

SIZE, BLOCK = 4096, 32


def _attention(tokens: int) -> Workload:
    shapes = ((1, 8, tokens, 64),) * 3
    return Workload("attention", "attention", shapes, lambda q, k, v: q.scaled_dot_product_attention(k, v))


def _times(*laps: Callable[[], tuple[float, float]]) -> list[float]:
    """The later ones' wall time over the first one's, taken in turns."""
    walls = np.array([[lap()[0] for lap in laps] for _ in range(ROUNDS)])
    print(f"{1000 * np.median(walls[:, 0]):.1f} ms")
    return list(np.median(walls[:, 1:] / walls[:, :1], 0))


def _device_bytes(call: Call, route: str) -> int:
    plan = choose_route(call, find_device("wgpu"), route)[2]
    assert isinstance(plan, Plan)
    return plan.size()


def _checked(call: Call, route: str) -> Call:
    assert Result.of_run(run_route(call, "wgpu", route), None).passed, route
    return call


def _flash() -> list[bool]:
    workload = _attention(1024)
    call = _checked(workload.call(), "flash")
    with ExitStack() as stack:
        ours = [own_laps(stack.enter_context(resident(call, route))) for route in ("flash", "unfused")]
        print("flash at 8 × 1,024 × 64: ", end="")
        unfused, tinygrad = _times(*ours, peer_laps(started_tinygrad(), workload, call))
    growth = [
        _device_bytes(_attention(2048).call(), route) / _device_bytes(call, route) for route in ("flash", "unfused")
    ]
    return [
        show("Times as fast as tinygrad", tinygrad, at_least=2),
        show("Times as fast as unfused", unfused, at_least=2),
        show(f"Device memory at twice the length (unfused: {growth[1]:.2f})", growth[0], at_most=2),
    ]


def _four_bits() -> bool:
    a, blocks = opscope.fixture("normal", (1, SIZE)), SIZE // BLOCK
    codes = opscope.fixture("uniform", (SIZE, blocks, BLOCK // 2), dtype="uint8", low=0, high=255)
    scales = opscope.fixture("uniform", (SIZE, blocks), low=0.01, high=0.03)
    packed = _checked(
        make_call(*make_case("matmul_nbits", (a, codes, scales), K=SIZE, N=SIZE, block_size=BLOCK)), "auto"
    )
    plain = Workload("matmul", "matmul", ((1, SIZE), (SIZE, SIZE))).call()
    with resident(packed, "auto") as first, resident(plain, "auto") as second:
        print("The 4-bit product of 1 × 4,096 by 4,096 × 4,096: ", end="")
        return show("Times as fast as in float32", *_times(own_laps(first), own_laps(second)), at_least=2)


def main() -> bool:
    return all([*_flash(), _four_bits()])
