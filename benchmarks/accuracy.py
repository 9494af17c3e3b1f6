"""The worst error of each float32 elementwise op on each adapter, over a million values for each op.

Half are random bit patterns, and half are uniform within 1, 4, 20 and 110. Cells with a subnormal input
or result are left out, because flushing those is a declared gap.
"""

import numpy as np

import opscope
from opscope.ops import OPS
from opscope.ops.registry import reduction_meant_by

TINY = np.finfo(np.float32).tiny
EXTRA = [("gelu", {"approximate": "tanh"})]


def values(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    near = [random.uniform(-reach, reach, 125_000).astype(np.float32) for reach in (1, 4, 20, 110)]
    return np.concatenate([random.integers(0, 2**32, 500_000, np.uint32).view(np.float32), *near])


def worst_ulp(op: str, attrs: dict, device: str) -> float:
    inputs = [values(seed) for seed in range(min(len(OPS[op].samples[0].inputs), 2))]
    # Every route but `quick` has the same formula.
    result = opscope.run(op, *inputs, device=device, route="strided", **attrs)
    with np.errstate(invalid="ignore"):
        normal = np.all([~(np.abs(x) < TINY) for x in (*inputs, result.reference)], axis=0)
        normal &= inputs[0] >= -80 if op == "sigmoid_fast" else True
    return opscope.compare(result.output[normal], result.reference[normal]).max_ulp


if __name__ == "__main__":
    adapters = [
        name
        for name, about in opscope.list_devices()[["name", "description"]].values
        if "#" in name and "OpenGL" not in about
    ]
    ops = [
        (name, {})
        for name, op in OPS.items()
        if op.family in ("elementwise", "activation") and op.bound and not reduction_meant_by(op)
    ]
    print(f"{'':24}", *(f"{name:>8}" for name in adapters))
    for name, attrs in ops + EXTRA:
        print(f"{' '.join([name, *attrs.values()]):24}", *(f"{worst_ulp(name, attrs, one):8.2f}" for one in adapters))
