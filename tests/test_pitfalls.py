"""Small inputs that broke real libraries, and other members of each kind. `auto` gets them right everywhere."""

import ml_dtypes
import numpy as np
import pytest

import opscope
from opscope.tensors import FORMATS, widen

NAN, INF = np.nan, np.inf
F16, BF16 = np.float16, ml_dtypes.bfloat16
MASKED = [-INF] * 2046 + [0, 0]
SCORES = [-1.3416408, -0.4472136, 0.4472136, 1.3416408]

ROWS = {
    "a builtin overflows inside": [
        ("tanh", [[-120.0, 0, 120]], {}, [-1, 0, 1]),
        ("sigmoid", [[-200.0, 200]], {}, [0, 1]),
        ("softplus", [[100.0, 1e30]], {}, [100, 1e30]),
        ("cosh", [[89.0]], {}, [2.2448064e38]),
        ("sinh", [[-89.0]], {}, [-2.2448064e38]),
        ("asinh", [[1e30]], {}, [69.770700]),
        ("acosh", [[1e30]], {}, [69.770700]),
        ("gelu", [[-1e20, 1e20]], {"approximate": "tanh"}, [0, 1e20]),
        ("mish", [[100.0]], {}, [100]),
        ("log_cosh", [[200.0]], {}, [199.30685]),
        ("reduce_log_sum_exp", [[1000.0, 1000]], {}, [1000.69315]),
    ],
    "a builtin's domain is narrower": [
        ("pow", [[-3.0, -2], [2.0, 3]], {}, [9, -8]),
        ("pow", [[0.0, NAN, 1, -8, -0.0], [0.0, 0, NAN, 0.5, -1]], {}, [1, 1, 1, NAN, -INF]),
        ("cbrt", [[-27.0]], {}, [-3]),
        ("log", [[0.0, -1, NAN, INF]], {}, [-INF, NAN, NAN, INF]),
        ("sin", [[1e6, 1e22]], {}, [-0.34999350, -0.73408154]),
        ("exp", [[NAN, -INF]], {}, [NAN, 0]),
        ("div", [[1.0, 3e38], [0.0, 3e38]], {}, [INF, 1]),
    ],
    "a float16 intermediate overflows": [
        ("layer_norm", [F16([600, -600, 0, 0])], {}, [1.414, -1.414, 0, 0]),
        ("rms_norm", [F16([600, -600, 0, 0])], {}, [1.414, -1.414, 0, 0]),
        ("reduce_l2", [F16([3000, 4000])], {}, [5000]),
        ("reduce_mean", [F16([60000, 60000])], {}, [60000]),
        ("matmul", [F16([300, -300, 1]), F16([300, 300, 1])], {}, 1),
        ("average_pool", [F16([[[60000, 60000]]])], {"kernel_shape": [2]}, [[[60000]]]),
        ("mean", [F16([60000]), F16([60000])], {}, [60000]),
    ],
    "variance cancels": [
        ("layer_norm", [[60000.0, 60001, 60002, 60003]], {"epsilon": 0}, SCORES),
        ("instance_norm", [[[[60000.0, 60001, 60002, 60003]]]], {"epsilon": 0}, [[SCORES]]),
        ("group_norm", [[[60000.0, 60001, 60002, 60003]]], {"epsilon": 0, "num_groups": 1}, [SCORES]),
        ("expm1", [[1e-10]], {}, [1e-10]),
        ("log1p", [[1e-10]], {}, [1e-10]),
        ("tanh_shrink", [[1e-5]], {}, [3.3333331e-16]),
        ("log_softmax", [[0.0, -20]], {}, [-2.0611536e-9, -20]),
    ],
    "the accumulator is too narrow": [
        ("reduce_sum", [np.ones(600, BF16)], {}, [600]),
        ("reduce_sum", [np.ones(3000, F16)], {}, [3000]),
        ("matmul", [np.ones(600, BF16)] * 2, {}, 600),
        ("cumsum", [np.ones(600, BF16)], {}, np.arange(1, 601).astype(BF16)),
        ("conv", [np.ones((1, 600, 1), BF16)] * 2, {}, [[[600]]]),
        ("scatter", [np.zeros(1, BF16), np.zeros((600, 1), np.int32), np.ones(600, BF16)], {}, [600]),
        ("reduce_mean", [np.int8([127] * 9)], {}, [127]),
    ],
    "a masked block poisons a running maximum": [
        ("softmax", [MASKED], {}, [0] * 2046 + [0.5, 0.5]),
        ("softmax", [[-INF] * 9000 + [0.0]], {}, [0] * 9000 + [1]),
        ("log_softmax", [MASKED], {}, [-INF] * 2046 + [-0.69314718] * 2),
        ("reduce_log_sum_exp", [MASKED], {}, [0.69314718]),
        ("reduce_log_sum_exp", [[-INF, -INF]], {}, [-INF]),
        ("log_cumsum_exp", [MASKED], {}, [-INF] * 2046 + [0, 0.69314718]),
    ],
    "NaN is lost": [
        ("reduce_max", [[1, NAN, 3]], {}, [NAN]),
        ("reduce_min", [[1, NAN, 3]], {}, [NAN]),
        ("arg_max", [[1, NAN, 3]], {}, [1]),
        ("max", [[1, NAN], [NAN, 1]], {}, [NAN, NAN]),
        ("relu", [[NAN]], {}, [NAN]),
        ("clip", [[NAN]], {"min": 0, "max": 1}, [NAN]),
        ("sign", [[NAN]], {}, [NAN]),
        ("is_nan", [[NAN, 1]], {}, [1, 0]),
        ("max_pool", [[[[1, NAN, 3]]]], {"kernel_shape": [3]}, [[[NAN]]]),
        ("mul", [[INF], [0.0]], {}, [NAN]),
    ],
    "a comparison flushes": [
        ("arg_max", [[0, 1e-40]], {}, [1]),
        ("arg_min", [[0, -1e-40]], {}, [1]),
        ("reduce_max", [[0, 1e-40]], {}, [1e-40]),
        ("greater", [[1e-40], [0.0]], {}, [1]),
        ("equal", [[1e-40], [2e-40]], {}, [0]),
        ("relu", [[1e-40, -1e-40]], {}, [1e-40, 0]),
        ("sign", [[-1e-40]], {}, [-1]),
        ("floor", [[-1e-40]], {}, [-1]),
        ("cast", [[1e-40]], {"to": "bool"}, [1]),
        ("max_pool", [[[[0, 1e-40]]]], {"kernel_shape": [2]}, [[[1e-40]]]),
    ],
    "rounding twice": [
        ("cast", [np.float64([1.0625 + 2**-30])], {"to": "float8_e4m3fn"}, [1.125]),
        ("cast", [np.float64([1 + 2**-11 + 2**-40])], {"to": "float16"}, [1 + 2**-10]),
        ("cast", [np.float64([1 + 2**-8 + 2**-40])], {"to": "bfloat16"}, [1 + 2**-7]),
        ("cast", [np.int64([2**60 + 2**36 + 1])], {"to": "float32"}, [2.0**60 + 2.0**37]),
        ("cast", [[70000.0]], {"to": "float16"}, [INF]),
    ],
    "the remainder's sign": [
        ("mod", [[-7, 7, -7], [5, -5, -5]], {"fmod": 1}, [-2, 2, -2]),
        ("mod", [[-7, 7, -7], [5, -5, -5]], {}, [3, -3, -2]),
        ("mod", [[-7.0, 1e30], [5.0, 7]], {"fmod": 1}, [-2, 1]),
        ("div", [[-7, 7, -(2**31)], [2, -2, -1]], {}, [-3, -3, -(2**31)]),
        ("reduce_mean", [[-3, -4]], {}, [-3]),
    ],
}
CASES = [pytest.param(*row, id=f"{kind}: {row[0]}") for kind, rows in ROWS.items() for row in rows]


@pytest.mark.parametrize(("op", "inputs", "attrs", "right"), CASES)
def test_auto_gives_the_right_answer(device, op, inputs, attrs, right):
    result = opscope.run(op, *inputs, device=device, **attrs)
    assert result.passed, result
    assert result.output.shape == np.shape(right)
    exact = op in ("cast", "mod", "pow")
    # The 1 keeps a case whose answer is all NaN from being refused as empty.
    opscope.assert_close(
        np.append(result.output, np.ones(1, result.output.dtype)),
        np.append(np.asarray(right, np.float64), 1),
        tolerance=opscope.Tolerance(ulp=0 if exact else 2 * result.output.dtype.kind.count("f")),
    )


def test_division_is_exact(device):
    k = np.arange(50_000, dtype=np.float32)
    quotient = opscope.run("div", 15 * k, 15.0, device=device).output
    assert (opscope.run("floor", quotient, device=device).output == k).all()


@pytest.mark.parametrize("size", [4_000, 100_000])
def test_division_has_the_bits_of_ieee_754_in_every_range(adapter, size):
    random = np.random.default_rng(0)
    edges = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 4e-45, 2**-126, 3.4028235e38, 1 - 2**-24, 1, 2, 3])
    anything, tiny = (random.integers(0, 1 << bits, (2, size), np.uint32).view(np.float32) for bits in (32, 24))
    whole = random.integers(1, 40, size).astype(np.float32)  # Subnormal quotients that tie.
    pairs = [np.meshgrid(edges, edges), anything, tiny, (anything[0], tiny[0]), (tiny[0], whole)]
    a, b = (np.concatenate(side, None) for side in zip(*pairs, strict=True))
    with np.errstate(all="ignore"):
        right = a / b
    quotient, is_number = opscope.run("div", a, b, device=adapter).output, ~np.isnan(right)
    assert np.isnan(quotient[~is_number]).all()
    assert np.array_equal(quotient[is_number].view(np.uint32), right[is_number].view(np.uint32))


def test_the_tanh_form_of_gelu_keeps_its_far_tail(adapter):
    x = np.concatenate([np.linspace(-11.5, 11.5, 40_001), [1e-45, -4e-45, 2**-126, 3e38, -3e38]], dtype=np.float32)
    wide = x.astype(np.float64)
    with np.errstate(over="ignore"):
        right = wide / (1 + np.exp(-np.sqrt(8 / np.pi) * (wide + 0.044715 * wide**3)))
    careful, quick = (opscope.run("gelu", x, approximate="tanh", device=adapter, route=one) for one in ("runs", "auto"))
    assert opscope.compare(careful.output, right).max_ulp < 2 and quick.passed


def test_a_stride_is_not_ignored_in_place(device):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    result = opscope.run("add", x.T, np.float32([0, 100, 200]), inplace=True, device=device)
    assert result.passed and (result.output == x.T + np.float32([0, 100, 200])).all() and x[2, 3] == 11


@pytest.mark.parametrize("dtype", ["float16", "float8_e5m2", "int8", "float4_e2m1fn"])
@pytest.mark.parametrize(("op", "right"), [("neg", [-1, -2, -3]), ("cumsum", [1, 3, 6]), ("reverse", [3, 2, 1])])
def test_a_buffer_that_is_no_multiple_of_4_bytes(device, op, right, dtype):
    output = opscope.run(op, [1.0, 2, 3], dtype=dtype, device=device).output
    assert output.dtype == FORMATS[dtype].dtype and widen(output).tolist() == right


@pytest.mark.parametrize("name", ["mean", "sum", "max", "min"])
def test_an_elementwise_name_with_one_input_points_to_the_reduction(name):
    with pytest.raises(opscope.OpscopeError, match=f"reduce_{name}"):
        opscope.run(name, [1.0, 2.0], axis=0)
