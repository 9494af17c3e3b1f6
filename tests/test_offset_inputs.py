"""An offset in the inputs makes the tolerance wide. It must neither hide a bug nor condemn a sound formula."""

import numpy as np
import pytest

import opscope
from support import causes

F = np.float32


def around(offset, *shape, spread=1.0, dtype=F):
    return (offset + spread * np.random.default_rng(1).standard_normal(shape)).astype(dtype)


def serial_mean(x):
    return x.cumsum(-1)[..., -1:] * F(1 / x.shape[-1])


def standardised(x, ddof=0):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True, ddof=ddof)


@pytest.mark.parametrize("offset", [0, 300, 10_000])
@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (lambda x: x.std(1), lambda x: x.std(1) * F(1.002)),
        (lambda x: x.std(1), lambda x: np.sqrt(x.var(1) + F(1e-3))),
        (standardised, lambda x: standardised(x, ddof=1)),
        (np.diff, lambda x: np.diff(x) * F(1.001)),
        ("layer_norm", lambda x: standardised(x, ddof=1)),
    ],
)
def test_a_bug_is_wrong_at_any_offset(reference, kernel, offset):
    assert opscope.run(reference, around(offset, 8, 256), route=kernel).verdict == "wrong"


@pytest.mark.parametrize(("rows", "divisor"), [(16, 16 * 511), (15, 16 * 512)])
def test_a_bug_shows_between_two_inputs_that_are_nearly_equal(rows, divisor):
    def kernel(a, b):
        return np.square(a - b)[:rows].sum() / F(divisor)

    a = around(1200, 16, 512, spread=200)
    b = a + np.random.default_rng(2).normal(0, 0.01, a.shape).astype(F)
    result = opscope.run(lambda a, b: np.square(a - b).mean(), a, b, route=kernel)
    assert result.verdict == "wrong" and ("wrong_scale" in causes(result)) == (rows == 16)


def test_another_epsilon_is_not_taken_for_a_variance_that_cancels():
    def kernel(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + F(1e-3))

    result = opscope.run("layer_norm", around(100, 16, 512, spread=0.25), route=kernel)
    assert result.verdict == "wrong" and "cancellation" not in causes(result)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_dropped_column_shows_in_16_bits_too(dtype):
    def kernel(x):
        return x[:, :-1].astype(F).var(1).astype(dtype)

    x = around(290, 32, 64, spread=2, dtype=dtype)
    assert causes(opscope.run(lambda x: x.var(1), x, route=kernel)) == ["dropped_tail"]


@pytest.mark.parametrize(("offset", "spread"), [(300, 1), (10_000, 0.03)])
@pytest.mark.parametrize("shape", [(1, 24), (2, 3000)])
@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (lambda x: x.var(-1, keepdims=True), lambda x: serial_mean(np.square(x - serial_mean(x)))),
        (lambda x: x - x.mean(-1, keepdims=True), lambda x: x - serial_mean(x)),
        (lambda x: np.diff(x) / x[:, :-1], lambda x: x[:, 1:] * (1 / x[:, :-1]) - 1),
        (lambda x: (x - 300) * 0.1, lambda x: x * F(0.1) - 30),
        (lambda x: np.diff(x, 2) / 0.09, lambda x: (x[:, 2:] + x[:, :-2]) * F(1 / 0.09) - x[:, 1:-1] * F(2 / 0.09)),
        ("softmax", lambda x: np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True, dtype=float).astype(F))),
    ],
)
def test_rounded_constants_and_long_sums_are_not_wrong(reference, kernel, shape, offset, spread):
    assert opscope.run(reference, around(offset, *shape, spread=spread), route=kernel).verdict != "wrong"


@pytest.mark.parametrize("x", [around(10_000, 2, 3000).round(), np.sin(np.arange(3000) / 300).astype(F)[None]])
def test_a_stencil_may_round_each_of_its_taps(x):
    def kernel(x):
        return sum(F(tap / 7) * x[:, i : i + 2996] for i, tap in enumerate([1, -4, 6, -4, 1]))

    assert opscope.run(lambda x: np.diff(x, 4) / 7, x, route=kernel).verdict != "wrong"


def test_what_a_sum_absorbs_between_terms_that_cancel_is_no_bug():
    x = np.r_[1e8, np.ones(500), -1e8].astype(F)
    assert opscope.run(lambda x: x.sum(), x, route=lambda x: x.cumsum()[-1]).verdict == "permitted"
