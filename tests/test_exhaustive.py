"""Sweeps over every value of a format."""

import tracemalloc
from functools import partial
from types import ModuleType

import mpmath
import numpy as np
import pytest
from hypothesis import given, strategies as st

import opscope
from opscope import progress
from opscope.tensors import FORMATS, widen
from opscope.tools.exhaustive import binades, checkpoint
from support import error_of

SMALL = [entry for entry in FORMATS.values() if entry.bits <= 16]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "folder", lambda: tmp_path / "sweeps")
    return tmp_path / "sweeps"


@pytest.mark.parametrize("source", SMALL, ids=str)
def test_binades_hold_every_code_once_and_span_less_than_a_factor_of_two(source):
    found = binades.binades_of(source, None)
    assert sorted(code for binade in found for code in binade.codes) == list(range(1 << source.bits))
    for binade in found:
        if "2^" in binade.name:
            sizes = np.abs(widen(binades.values_of(binade.codes, source)).astype(float))
            assert set(np.floor(np.log2(sizes[~np.isnan(sizes)]))) == {int(binade.name.partition("^")[2])}


@given(st.sampled_from(SMALL), st.lists(st.floats(allow_nan=False, width=16), min_size=2, max_size=2).map(sorted))
def test_a_range_holds_just_the_values_between_its_ends(source, ends):
    values = widen(binades.values_of(range(1 << source.bits), source))
    codes = sorted(code for binade in binades.binades_of(source, tuple(ends)) for code in binade.codes)
    assert codes == np.flatnonzero((values >= ends[0]) & (values <= ends[1])).tolist()


def test_the_chunks_of_float32_meet_end_to_end():
    chunks = list(binades.chunks_of(binades.binades_of(FORMATS["float32"], None)))
    ranges = sorted((codes.start, codes.stop) for parts in chunks for _, codes in parts)
    assert [start for start, _ in ranges] == [0, *(stop for _, stop in ranges[:-1])] and ranges[-1][1] == 2**32


def test_the_worst_input_of_each_binade_is_mpmaths():
    sweep = opscope.exhaust("exp", dtype="float16", device="numpy", between=(0.25, 3.999))
    for row in sweep.table.itertuples():
        x = np.arange(row.low, row.high * 1.0001, row.low / 1024).astype(np.float16)
        outputs = opscope.run("exp", x, device="numpy").output
        exact = [mpmath.exp(float(one)) for one in x]
        ulps = [
            abs(float(y) - e) / 2 ** (mpmath.floor(mpmath.log(e, 2)) - 10) for y, e in zip(outputs, exact, strict=True)
        ]
        assert (row.count, row.input) == (1024, x[np.argmax(ulps)]) and row.max_ulp == pytest.approx(float(max(ulps)))


def test_one_bad_value_among_two_million_is_found():
    needle = np.float32(1.1234567)
    sweep = opscope.exhaust("sqrt", route=lambda x: np.where(x == needle, 1, np.sqrt(x)), between=(1, 1.25))
    assert not sweep.passed and sweep.table["count"].sum() == 2**21 + 1
    assert sweep.table[["failures", "input", "output", "verdict"]].to_numpy().tolist() == [[1, needle, 1, "wrong"]]
    assert "1.12345672" in sweep._repr_mimebundle_()["text/html"]


def test_causes_are_named_by_binade():
    sweep = opscope.exhaust("sqrt", dtype="bfloat16", device=["numpy", "numpy:ftz"])
    missed = sweep.table[sweep.table.failures > 0]
    assert missed[["device", "binade", "failures"]].to_numpy().tolist() == [
        ["numpy:ftz", "-subnormal", 127],
        ["numpy:ftz", "subnormal", 127],
    ]
    assert set(missed.cause) == {"subnormal_flush"} and set(missed.verdict) == {"permitted"}


@pytest.mark.parametrize("op", ["exp", "tanh"])
def test_a_slice_of_the_sound_routes(op, adapter):
    assert opscope.exhaust(op, dtype="float16", device=adapter, route="all").passed
    edges = {"exp": [(88.5, 89), (-104.5, -103), (-87.5, -87.25), (0.345, 0.348)], "tanh": [(0.17, 0.175), (8.9, 9.1)]}
    for between in edges[op]:
        sweep = opscope.exhaust(op, device=adapter, route="all", between=between)
        assert sweep.passed and {"quick", "runs", "vec4"} <= set(sweep.table.route), repr(sweep)
        assert sweep.table.query("route != 'quick'").max_ulp.max() < 2


def test_a_short_last_chunk_still_runs_on_a_route_for_large_inputs(best_adapter, monkeypatch):
    monkeypatch.setattr(binades, "CHUNK", 1 << 15)
    sweep = opscope.exhaust("neg", device=best_adapter, route="runs", between=(1, 1 + 2**-8))
    assert sweep.passed and sweep.table["count"].sum() == 2**15 + 1


def interrupted(share, *arguments, **options):
    def stop(stage, done):
        if stage == "Sweeping" and done >= share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.watching(stop):
        opscope.exhaust(*arguments, **options)


def test_an_interrupted_sweep_resumes_unless_the_kernel_has_changed(cache, monkeypatch):
    monkeypatch.setattr(binades, "CHUNK", 1 << 12)
    sizes = []

    def kernel(x):
        sizes.append(x.size)
        return np.tanh(x.astype(np.float32))

    whole = opscope.exhaust("tanh", dtype="float16", route=kernel)
    sizes.clear()
    interrupted(0.75, "tanh", dtype="float16", route=kernel)
    sizes.clear()
    resumed = opscope.exhaust("tanh", dtype="float16", route=kernel)
    assert resumed.table.equals(whole.table) and "resumed from 75%" in repr(resumed)
    assert sizes.count(1 << 12) == 4 and not list(cache.iterdir())

    interrupted(0.5, "tanh", dtype="float16", route=kernel)
    assert "resumed" not in repr(opscope.exhaust("tanh", dtype="float16", route=kernel, resume=False))
    interrupted(0.5, "abs", dtype="float16", route=lambda x: np.where(x == -3, x, abs(x)))
    assert opscope.exhaust("abs", dtype="float16", route=lambda x: np.where(x == 3, x, abs(x))).passed
    next(cache.iterdir()).write_text('{"opscopeSweep": 1, "chunks": 8, "tal')
    assert (
        opscope.exhaust("abs", dtype="float16", route=lambda x: np.where(x == -3, x, abs(x))).table.failures.sum() == 1
    )


def spoilt(x, bad):
    return np.where(x == bad, 0, abs(x))


class Spoilt:
    def __init__(self, bad):
        self.bad = bad

    def __call__(self, x):
        return spoilt(x, self.bad)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda bad: lambda x: spoilt(x, bad),
        lambda bad: partial(spoilt, bad=bad),
        lambda bad: eval("lambda x: spoilt(x, BAD)", {"spoilt": spoilt, "BAD": bad}),
        Spoilt,
    ],
    ids=["closure", "partial", "global", "object"],
)
def test_a_kernel_with_another_value_starts_afresh(kernel, monkeypatch):
    monkeypatch.setattr(binades, "CHUNK", 1 << 12)
    options = {"dtype": "float16", "between": (1, 60_000)}
    interrupted(0.5, "abs", route=kernel(-5), **options)
    assert opscope.exhaust("abs", route=kernel(1 + 2**-10), **options).table.failures.sum() == 1
    assert "resumed" in repr(opscope.exhaust("abs", route=kernel(-5), **options))


def test_a_permitted_miss_does_not_hide_a_wrong_one_in_its_binade():
    def flushing(x):
        return np.where((y := np.exp(x)) < 2.0**-126, 0, y)

    def also_wrong(x):
        return np.where(x == -87, 1.01, 1).astype(np.float32) * flushing(x)

    sweep = opscope.exhaust("exp", between=(-88, -87), route=[flushing, also_wrong])
    assert sweep.table.verdict.tolist() == ["permitted", "wrong"] and sweep.table.input[1] == -87


@pytest.mark.thorough
def test_memory_does_not_grow_with_the_range():
    def peak(high):
        tracemalloc.start()
        opscope.exhaust("neg", device="numpy", between=(1, high))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2) < 1.2 * peak(1.25)


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        ("add", {}, "gives the op one input"),
        ("softmax", {}, "not elementwise"),
        ("exp", {"dtype": "float64"}, "too many values"),
        ("exp", {"between": (2, 1)}, "low at most high"),
        ("exp", {"between": 5}, "between is (low, high)"),
        ("exp", {"dtype": "float16", "between": (1e5, 1e6)}, "No float16 value"),
        ("exp", {"executor": 4}, "concurrent.futures.Executor"),
        ("exp", {"route": "builtin"}, "runs on wgpu"),
    ],
)
def test_bad_requests(op, options, words):
    assert words in error_of(opscope.exhaust, op, device="numpy", **options)


@pytest.mark.parametrize("by_module", [True, False])
def test_a_sweep_starts_afresh_after_a_change_in_another_module(cache, monkeypatch, tmp_path_factory, by_module):
    monkeypatch.setattr(binades, "CHUNK", 1 << 12)
    helpers = ModuleType("helpers")
    helpers.__file__ = str(tmp_path_factory.mktemp("source") / "helpers.py")

    def kernel(bad):
        exec(f"import numpy as np\ndef magnitude(x): return np.where(x == {bad}, 0, abs(x))", vars(helpers))
        text = "lambda x: helpers.magnitude(x)" if by_module else "lambda x: magnitude(x)"
        return eval(text, {"helpers": helpers, "magnitude": helpers.magnitude})

    interrupted(0.9, "abs", dtype="float16", route=kernel(0))
    assert not opscope.exhaust("abs", dtype="float16", route=kernel(-3))
