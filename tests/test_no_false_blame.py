"""Sound kernels that must not be called wrong, and causes that must not be named for other bugs."""

import numpy as np
import pytest

import opscope
from support import causes, error_of

F = np.float32
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((16, 1000), F)
BYTES = RANDOM.integers(0, 256, (2, 64, 64), np.uint8)


def stretched(x):
    at = ((np.arange(47, dtype=F) + F(0.5)) * F(x.shape[-1] / 47) - F(0.5)).clip(0, x.shape[-1] - 1)
    left = at.astype(int).clip(max=x.shape[-1] - 2)
    return x[:, left] + (at - left.astype(F)) * (x[:, left + 1] - x[:, left])


def reset_filter(x, every=None):
    y = x.copy()
    for i in range(1, x.shape[0]):
        y[i] += 0.9 * y[i - 1] * (not every or i % every > 0)
    return y


def test_the_forms_that_libraries_ship_are_permitted_and_their_bugs_are_not():
    scale, zero = np.array(0.1, F), np.array(131, np.uint8)
    for op, inputs, attrs, kernel in [
        ("sigmoid", [4 * X], {}, lambda x: np.tanh(x / 2) / 2 + F(0.5)),
        ("dequantize_linear", [BYTES[0], scale, zero], {}, lambda x, s, z: x * s - z * s),
        ("resize", [X[:, :30]], {"sizes": [47], "axes": [1], "mode": "linear"}, stretched),
    ]:
        assert opscope.run(op, *inputs, attrs=attrs, route=kernel).verdict == "permitted", op
        assert opscope.run(op, *inputs, attrs=attrs, route=lambda *x, k=kernel: k(*x) + F(1e-3)).verdict == "wrong"


@pytest.mark.parametrize("seed", range(10, 14))
def test_a_tie_of_whole_numbers_may_round_either_way_in_float32(seed):
    a, b = np.random.default_rng(seed).integers(0, 256, (2, 64, 64), np.uint8)

    def blend(kernel):
        return opscope.run(lambda a, b: np.round(a * 0.3 + b * 0.7).astype("u1"), a, b, route=kernel).verdict

    assert blend(lambda a, b: np.round(b + F(0.3) * (a.astype(F) - b)).astype("u1")) == "permitted"
    assert blend(lambda a, b: (a * 0.3 + b * 0.7).astype("u1")) == "wrong"


@pytest.mark.parametrize(
    ("reference", "inputs", "kernel", "false"),
    [
        (lambda x: x.sum(1), [X], lambda x: x[:, ::2].sum(1), "dropped_tail"),
        ("floor", [5 * X], np.trunc, "wrong_layout"),
        (lambda x: x.argmax(1), [X], lambda x: x.argmax(1) % 64, "missing_rescale"),
        (lambda x: x * 0.1, [BYTES[0]], lambda x: x.view("i1") * F(0.1), "overflow"),
        (reset_filter, [X[0, :96]], lambda x: reset_filter(x, 64), "low_precision"),
        (lambda x: np.sin(400 * np.pi * x), [X], lambda x: np.sin(F(400 * 3.1416) * x), "low_precision"),
    ],
)
def test_a_cause_that_only_looks_alike_is_not_named(reference, inputs, kernel, false):
    result = opscope.run(reference, *inputs, route=kernel)
    assert result.verdict == "wrong" and false not in causes(result)


def test_a_shader_may_give_float32_for_float16_weights(best_adapter):
    source = """
        @group(0) @binding(0) var<storage, read> w: array<u32>;
        @group(0) @binding(1) var<storage, read> v: array<f32>;
        @group(0) @binding(2) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) row: u32) {
          var sum = 0.0;
          for (var k = 0u; k < 32u; k++) { sum += dot(unpack2x16float(w[32 * row + k]), vec2(v[2 * k], v[2 * k + 1])); }
          y[row] = sum;
        }"""
    inputs = X[:, :64].astype("f2"), X[0, 64:128]
    result = opscope.run(lambda w, v: w @ v, *inputs, route=opscope.wgsl(source))
    assert result.passed and result.output.dtype == F
    assert not opscope.run(lambda w, v: w @ v, *inputs, route=opscope.wgsl(source.replace("k < 32u", "k < 31u")))


def test_a_complex_output_is_told_how_to_become_real():
    assert "real and imaginary parts" in error_of(opscope.run, np.fft.fft, X, route=np.fft.fft)
