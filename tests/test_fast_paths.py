"""Each shortcut gives exactly what the plain way gives."""

import math
import time
from functools import partial

import numpy as np
import pytest

import opscope
from opscope import Tolerance, progress
from opscope.devices import Binding, Buffer, Pass, Plan, Tensor, resident as replay, webgpu
from opscope.judging import comparison, screen
from opscope.judging.comparison import Comparison
from opscope.runner.figures.plane import Plane

TOLERANCES = [
    Tolerance(),
    Tolerance(ulp=4),
    Tolerance(ulp=2.5),
    Tolerance(ulp=1e9),
    Tolerance(abs=1e-3),
    Tolerance(rel=1e-5),
    Tolerance(rel=3),
    Tolerance(abs=1e-8, rel=1e-5),
    Tolerance(abs=1e-44, rel=1e-7, ulp=3),
    Tolerance(abs=1e300, rel=1e300),
    Tolerance(abs=5e-324, ulp=1e-300),
]
PAIRS = [(np.float32, np.float32), (np.float32, np.float64), (np.float64, np.float32), (np.float64, np.float64)]


@np.errstate(all="ignore")
def close_pair(random, own, other, size):
    """Arrays a few ULP apart, at a scale that may be an edge of either range, with some cells spoilt."""
    edges = [np.finfo(dtype) for dtype in (own, other)]
    sizes = [1.0, *(float(x) for info in edges for x in (info.smallest_subnormal, info.tiny, info.max))]
    expected = (random.uniform(-1, 1, size) * random.choice(sizes) * random.choice([1, 1, 40])).astype(other)
    bits = expected.astype(own).view(f"i{np.dtype(own).itemsize}")
    output = (bits + random.integers(0, random.choice([1, 3, 6, 1 << 25]), size).astype(bits.dtype)).view(own)
    special = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, *sizes, *(-x for x in sizes)])
    for arrays in ([output], [expected], [output, expected]):
        places = random.integers(0, size, random.choice([0, 0, 1, 3]))
        values = random.choice(special, places.size)
        for array in arrays:
            array[places] = values
    return output, expected


@pytest.mark.parametrize(("own", "other"), PAIRS)
def test_the_screen_clears_nothing_that_is_over_a_limit_by_the_least_amount(own, other):
    random, cleared = np.random.default_rng(0), 0
    for tolerance in TOLERANCES * 80:
        output, expected = close_pair(random, own, other, 6)
        cells = Comparison(output, expected, tolerance, expected).cells(slice(None))
        ulp, ratio = cells.ulp.max(), cells.ratio.max()
        is_within = np.errstate(all="ignore")(partial(screen.is_within, output, expected, tolerance))
        assert not ulp or not is_within(math.nextafter(ulp, 0), 1), (output, expected)
        assert not ratio or not is_within(np.inf, min(math.nextafter(ratio, 0), 1)), (output, expected, tolerance)
        cleared += is_within(ulp, min(ratio, 1))
    assert cleared > 100


@pytest.mark.parametrize(("own", "other"), PAIRS)
def test_a_screened_summary_is_the_plain_one(own, other, monkeypatch):
    monkeypatch.setattr(comparison, "_CHUNK", 8)
    random = np.random.default_rng(1)
    for tolerance in TOLERANCES * 6:
        output, expected = close_pair(random, own, other, 75)
        # The screen is only for a stored array that is the reference itself.
        plain = Comparison(output, expected, tolerance, expected.copy())
        assert Comparison(output, expected, tolerance, expected).summary == plain.summary


def test_the_screen_passes_over_errors_that_recur(monkeypatch):
    expected = np.linspace(1, 2, 10 * comparison._CHUNK, endpoint=False, dtype=np.float32)
    output = np.nextafter(expected, np.float32(3))
    output[-1] += 2.0**-20
    seen, cells = [], Comparison.cells
    monkeypatch.setattr(Comparison, "cells", lambda self, chunk: seen.append(chunk) or cells(self, chunk))
    assert opscope.compare(output, expected).max_ulp == 9
    assert len(seen) == 2


@pytest.mark.parametrize("op", ["tanh", "div", "rrelu", "less"])
def test_chunks_on_several_cores_give_the_result_of_one_chunk(op, monkeypatch):
    inputs = [opscope.fixture("special", (41, 79), seed=seed) for seed in range(1 + (op in ("div", "less")))]

    def judged():
        result = opscope.run(op, *inputs, device="numpy:ftz", layout="transposed")
        own = result.comparisons[0]
        return own.summary, *(x.tobytes() for x in (result.reference, own.ulps, own.ratios, own.failing))

    whole = judged()
    for name, value in {"SHARED_FROM": 500, "_CHUNK": 97, "_FIRST_CHUNK": 5}.items():
        monkeypatch.setattr(progress, name, value)
    assert judged() == whole


def test_work_on_several_cores_can_be_stopped():
    done = []

    def stop(_, fraction):
        if fraction:
            raise KeyboardInterrupt

    with progress.watching(stop), pytest.raises(KeyboardInterrupt):
        progress.over_chunks("", 1 << 27, lambda chunk: done.append(time.sleep(0.002)))
    assert len(done) < 2000


@pytest.mark.parametrize("seed", range(20))
def test_a_raster_shows_the_worst_cell_of_each_block(seed):
    random = np.random.default_rng(seed)
    scores = random.permutation(150 * 3 * 7 * 2).reshape(150, 3, 7, 2)
    axes, room = random.permutation(3)[:2].tolist(), random.choice([2, 3, 40, 200], 2)
    raster = Plane.of(scores, axes, {3: 1} if seed % 2 else {}).raster(room, (1, 0, 149, 149))
    seen = np.moveaxis(scores[..., 1:] if seed % 2 else scores, axes, (0, 1))[1:149, :149]
    down, across = raster.step
    for (i, j), cell in np.ndenumerate(raster.cells):
        assert scores.flat[cell] == seen[i * down : (i + 1) * down, j * across : (j + 1) * across].max()


def test_a_result_outlives_edits_of_the_arrays():
    output, expected = np.ones(100_000, np.float32), np.ones(100_000, np.float32)
    result = opscope.compare(output, expected)
    output[-1], expected[0] = 7, np.nan
    assert (result.verdict, result.max_ulp) == ("accurate", 0)


@pytest.mark.parametrize(
    ("op", "dtype", "options"),
    [
        ("exp", "float32", {}),
        ("exp", "float32", {"inplace": True, "layout": "sliced"}),
        ("neg", "int8", {}),
        ("reduce_sum", "float16", {"axes": [1]}),
        ("softmax", "float32", {}),
    ],
)
def test_a_replayed_plan_gives_the_bits_of_fresh_buffers(adapter, monkeypatch, op, dtype, options):
    random = np.random.default_rng(2)
    monkeypatch.setattr(replay, "_MOST_PLANS", 2)
    for rows in (3, 3, 5, 3, 7, 5, 5):
        x = random.uniform(-9, 9, (rows, 7)).astype(np.float32)
        x.flat[random.integers(0, x.size, 2)] = random.choice([np.nan, np.inf, -0.0, 1e-42], 2)
        replayed = opscope.run(op, x, dtype=dtype, device=adapter, **options).output
        with monkeypatch.context() as plainly:
            plainly.setattr(webgpu, "is_small", lambda _: False)
            assert replayed.tobytes() == opscope.run(op, x, dtype=dtype, device=adapter, **options).output.tobytes()


def test_a_replay_keeps_nothing_of_the_last_run_even_an_interrupted_one(adapter, monkeypatch):
    source = """
        @group(0) @binding(0) var<storage, read_write> count: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @group(0) @binding(2) var<storage, read_write> z: array<u32>;
        @compute @workgroup_size(1) fn main() { count[0] += 1; y[3] += 10; y[0] += count[0] + y[3]; z[1] = 7; }
    """
    buffers = Buffer("scratch", 0, 4), Buffer("output", 0, 4), Buffer("output", 1, 8)
    plan = Plan((Pass("count", source, tuple(Binding(buffer, True) for buffer in buffers), {}, (1, 1, 1)),))

    def run(start):
        y, z = np.full(1, start, np.uint32), np.full(2, start, np.uint32)
        adapter.execute(plan, [], [Tensor.of(y), Tensor.of(z)])
        return [*y, *z]

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    assert [run(100), run(200)] == [[111, 100, 7], [211, 200, 7]]
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("wgpu.backends.wgpu_native.GPUBuffer.read_mapped", interrupt)
        run(0)
    assert run(300) == [311, 300, 7]
