"""What a verdict and its causes cost, beside another version of opscope and beside the reference itself."""

import argparse
import json
import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np
import torch
from formulas import EPSILON, attention, linear, mlp, numpy_rms_norm, numpy_softmax
from overheads import peak_bytes, ratio, show

import opscope

Function = Callable[..., Any]

SOFTMAX = 32, 128_256
RMS_NORM = 2048, 4096
COMPARED = 2000, 2000


def normal(*shape: int, std: float = 1, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(std)


def verdict(op: str | Function, *inputs: Any, **options: Any) -> str:
    return opscope.run(op, *inputs, **options).verdict


def cost_of_judging(work: Function, kernel: Function, reference: Function) -> float:
    """The time of `work(kernel)`, less that inside the kernel, over the reference's. It is a median of five turns."""
    inside = 0.0

    @wraps(kernel)
    def timed(*inputs: Any) -> Any:
        nonlocal inside
        began = time.perf_counter()
        output = kernel(*inputs)
        inside += time.perf_counter() - began
        return output

    def turn() -> float:
        nonlocal inside
        inside = 0.0
        whole = timeit.timeit(partial(work, timed), number=1)
        return (whole - inside) / np.median(timeit.repeat(reference, number=1, repeat=3))

    return float(np.median([turn() for _ in range(5)]))


def time_built_in_ops() -> dict[str, float]:
    """The seconds that this process's opscope takes for each passing case of a million elements."""
    x, b, w = normal(1024, 1024), normal(1024, 64, seed=1), 1 + normal(1024, std=0.1, seed=2)
    seconds = {}
    for op, inputs, attrs, kernel in [
        ("exp", [x], {}, np.exp),
        ("reduce_sum", [x], {"axes": [1]}, lambda x: x.sum(1, keepdims=True)),
        ("cumsum", [x], {"axis": 1}, lambda x: torch.tensor(x).cumsum(1)),
        ("softmax", [x], {}, lambda x: torch.tensor(x).softmax(-1)),
        ("rms_normalization", [x, w], {}, numpy_rms_norm),
        ("matmul", [x, b], {}, linear),
    ]:
        for name, options in [("the numpy route", {"device": "numpy"}), ("a user's kernel", {"route": kernel})]:
            work = partial(verdict, op, *inputs, attrs=attrs, **options)
            assert work() == "accurate", f"{op} by {name} does not pass"
            seconds[f"{op} by {name}"] = min(timeit.repeat(work, number=1, repeat=3))
    return seconds


def built_in_ops(against: Path | None) -> bool:
    if against is None:
        print("Passing built-in ops: not timed without --against")
        return True

    def timed(**environment: str) -> dict[str, float]:
        return json.loads(subprocess.check_output([sys.executable, __file__, "--worker"], env=os.environ | environment))

    rounds = [(timed(), timed(PYTHONPATH=str(against / "kit"))) for _ in range(3)]
    ratios = {name: np.median([ours[name] / theirs[name] for ours, theirs in rounds]) for name in rounds[0][0]}
    met = [show(f"A passing {name} over the other version's", value, at_most=1.5) for name, value in ratios.items()]
    return all(met)


def own_reference(reference: Function, arrays: list[np.ndarray], dtype: torch.dtype) -> bool:
    inputs = [torch.from_numpy(x).to(dtype) for x in arrays]
    calls = 0

    @wraps(reference)
    def counted(*inputs: torch.Tensor) -> torch.Tensor:
        nonlocal calls
        calls += 1
        return reference(*inputs)

    def fused(*inputs: torch.Tensor) -> torch.Tensor:
        return reference(*(x.float() for x in inputs)).to(dtype)

    said = verdict(counted, *inputs, route=fused)
    what = f"{reference.__name__} in {str(dtype).removeprefix('torch.')} ({said})"
    wide = [x.double() for x in inputs]
    cost = cost_of_judging(lambda kernel: verdict(reference, *inputs, route=kernel), fused, partial(reference, *wide))
    met = [
        show(f"Calls of the reference, {what}", calls, at_most=12),
        show(f"Time over one call of the reference, {what}", cost, at_most=12),
    ]
    return all(met) and said == "accurate"


def own_references() -> bool:
    weights = [(512, 1376), (512, 1376), (1376, 512)]
    cases = {
        attention: [normal(8, 512, 64, seed=seed) for seed in range(3)],
        mlp: [normal(256, 512), *(normal(*s, std=s[0] ** -0.5, seed=seed) for seed, s in enumerate(weights, 1))],
        linear: [normal(1024, 1024), normal(1024, 1024, seed=1)],
    }
    met = [own_reference(*case, dtype) for case in cases.items() for dtype in (torch.float32, torch.bfloat16)]
    return all(met)


def softmax_without_tail(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e[:, :-256].sum(-1, keepdims=True)


def softmax_in_base_two(x: np.ndarray) -> np.ndarray:
    e = np.exp2(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_through_float16(x: np.ndarray) -> np.ndarray:
    return numpy_softmax(x).astype(np.float16).astype(np.float32)


def rms_norm_without_epsilon(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True)) * w


def rms_norm_without_tail(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return x / np.sqrt((x * x)[:, :-64].sum(-1, keepdims=True) / x.shape[1] + EPSILON) * w


def rms_norm_that_centres(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return numpy_rms_norm(x - x.mean(-1, keepdims=True), w)


def first_cause(judge: Function, *inputs: Any, **options: Any) -> str:
    findings = judge(*inputs, **options).findings
    assert findings, "a faulty output passed"
    return findings[0].cause


def failing_runs(op: str, reference: Function, inputs: list[np.ndarray], *kernels: Function) -> bool:
    met = []
    for kernel in kernels:

        def work(route: Function) -> str:
            return first_cause(opscope.run, op, *inputs, route=route)

        cause, cost = work(kernel), cost_of_judging(work, kernel, lambda: reference(*(x.astype(float) for x in inputs)))
        what = f"Time over the reference's, {kernel.__name__} of {inputs[0].shape} ({cause})"
        met.append(show(what, cost, at_most=40) and cause != "unexplained")  # giving up early is not fast
    return all(met)


def failing_softmax() -> bool:
    kernels = softmax_without_tail, softmax_in_base_two, softmax_through_float16
    return failing_runs("softmax", numpy_softmax, [normal(*SOFTMAX)], *kernels)


def failing_rms_norm() -> bool:
    inputs = [normal(*RMS_NORM, std=0.1), 1 + normal(RMS_NORM[1], std=0.1, seed=1)]
    kernels = rms_norm_without_epsilon, rms_norm_without_tail, rms_norm_that_centres
    return failing_runs("rms_normalization", numpy_rms_norm, inputs, *kernels)


def failing_compares(rows: int) -> dict[str, Callable[[], str]]:
    expected = normal(rows, COMPARED[1])
    faulty = {
        "a scale error": expected * np.float32(1.01),
        "a transposition": expected.T.reshape(expected.shape).copy(),
        "random garbage": normal(*expected.shape, seed=1),
    }
    return {name: partial(first_cause, opscope.compare, actual, expected) for name, actual in faulty.items()}


def compare_memory() -> bool:
    met = [
        show(f"Peak bytes a value of compare, {name} ({work()})", peak_bytes(work) / np.prod(COMPARED), at_most=24)
        for name, work in failing_compares(COMPARED[0]).items()
    ]
    return all(met)


def growth() -> bool:
    def cases(rows: int) -> dict[str, Callable[[], str]]:
        x = normal(rows, COMPARED[1])
        compares = {f"compare with {name}": work for name, work in failing_compares(rows).items()}
        return compares | {"softmax": partial(first_cause, opscope.run, "softmax", x, route=softmax_without_tail)}

    large, small = cases(COMPARED[0]), cases(COMPARED[0] // 10)
    met = []
    for name in large:
        what = f"at ten times the size, a failing {name}"
        met.append(show(f"Time {what}", ratio(large[name], small[name], 3), at_most=12))
        met.append(show(f"Memory {what}", peak_bytes(large[name]) / peak_bytes(small[name]), at_most=12))
    return all(met)


def main() -> bool:
    """Prints each ratio, and says whether all meet their targets."""
    parts = {
        "built_in": lambda: built_in_ops(options.against),
        "reference": own_references,
        "softmax": failing_softmax,
        "rms_norm": failing_rms_norm,
        "compare": compare_memory,
        "growth": growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="PATH", help="a checkout of another version")
    parser.add_argument("-k", default="", metavar="WORD", help=f"only the parts with this word: {', '.join(parts)}")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # With a mistyped path, Python would find the installed opscope and time it against itself.
    if options.against and not (options.against / "kit" / "opscope").is_dir():
        parser.error(f"{options.against} has no kit/opscope")
    if not any(options.k in name for name in parts):
        parser.error(f"no part is named like {options.k!r}")
    torch.set_num_threads(1)
    if options.worker:
        print(json.dumps(time_built_in_ops()))
        return True
    met = [part() for name, part in parts.items() if options.k in name]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
