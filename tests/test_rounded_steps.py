"""Kernels whose right and wrong errors are of one size: 16-bit steps, jumps, fast algorithms and sloppy builtins."""

import math

import numpy as np
import pytest

import opscope
from support import causes


def in_float32(function):
    def kernel(*inputs):
        y = function(*(x.float() for x in inputs))
        return y.to(inputs[0].dtype) if y.is_floating_point() else y

    return kernel


def peak(x):
    return x.abs().amax(1, keepdim=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_quantiser_may_round_each_step_but_not_change_its_scale(torch, dtype):
    def reference(x):
        return (x / (peak(x) / 127)).round().to(torch.int8)

    def scaled(levels):
        return lambda x: (x * (levels / peak(x))).round().clamp(-127, 127).to(torch.int8)

    x = torch.randn(96, 512).to(getattr(torch, dtype))
    assert opscope.run(reference, x, route=scaled(127)).verdict == "permitted"
    for levels in (126, 127.5, 128):
        assert opscope.run(reference, x, route=in_float32(scaled(levels))).verdict == "wrong"


def test_a_floor_of_a_rounded_product_errs_to_one_side_by_right(torch):
    def bucket(x):
        return (x * 100).floor().to(torch.int32)

    assert opscope.run(bucket, torch.rand(8192).bfloat16(), route=bucket).verdict == "permitted"


def fake_quantised(x, most=127):
    return (x / (peak(x) / 127)).round().clamp(-most, most) * (peak(x) / 127)


def top_k(x, k=50):
    return x.masked_fill(x < x.topk(k).values[:, -1:], -math.inf).softmax(-1)


def soft_capped(x, linear_below=0):
    return (x * 25).where((x * 25).abs() < linear_below, 30 * (x * 25 / 30).tanh())


@pytest.mark.thorough(always=True)
@pytest.mark.parametrize(("formula", "slip"), [(fake_quantised, 126), (top_k, 49), (soft_capped, 9)])
def test_a_kernel_that_rounds_once_cannot_hide_in_the_noise_of_steps(torch, formula, slip):
    x = torch.randn(64, 1024).bfloat16()
    assert opscope.run(formula, x, route=in_float32(formula))
    assert opscope.run(formula, x, route=lambda x: formula(x)).verdict != "wrong"
    result = opscope.run(formula, x, route=in_float32(lambda x: formula(x, slip)))
    assert result.verdict == "wrong"
    assert not {"overflow", "low_precision"} & set(causes(result))


def test_top_k_that_is_off_by_one_among_close_values(torch):
    x = (2 * torch.randn(32, 4000)).bfloat16()
    assert opscope.run(top_k, x, route=in_float32(lambda x: top_k(x, 49))).verdict == "wrong"


def test_a_rounded_constant_or_table_is_no_bug(torch):
    def rotated(x, table=lambda angles: angles):
        angles = torch.arange(x.numel(), dtype=x.dtype).reshape(x.shape) % 6
        return x * table(angles.cos()) + x.flip(1) * table(angles.sin())

    x = torch.randn(96, 512).bfloat16()
    assert opscope.run(rotated, x, route=in_float32(lambda x: rotated(x, lambda t: t.bfloat16().float())))
    sixth = torch.tensor(1 / 6).bfloat16().item()
    assert opscope.run(lambda x: x * (x + 3) / 6, x, route=in_float32(lambda x: x * (x + 3) * sixth))


@pytest.mark.parametrize("how", ["as_tensor", "asarray", "from_numpy", "einsum"])
def test_measuring_the_steps_leaves_the_users_tables_alone(torch, how):
    table = np.cos(np.arange(64.0))
    kept, tensor = table.copy(), torch.from_numpy(table)

    def reference(x):
        return x * (torch.einsum("i->i", [tensor]) if how == "einsum" else getattr(torch, how)(table)).to(x.dtype)

    assert not opscope.run(reference, torch.randn(8, 64).half(), route=lambda x: reference(x) + 0.1)
    np.testing.assert_array_equal(table, kept)


def test_a_reference_that_is_broken_in_16_bits_excuses_no_other_output(torch):
    def sampled(x):
        """As PyTorch's `grid_sample` does on a large image, it gives junk in some cells."""
        y = (x * 300).sin()
        return y if x.dtype.itemsize > 2 else y.index_fill(1, torch.tensor([0]), 512)

    x = torch.rand(32, 64).bfloat16() / 10
    assert opscope.run(sampled, x, route=in_float32(lambda x: sampled(x).flip(0))).verdict == "wrong"


def test_a_broken_16_bit_grid_sample_does_not_excuse_nearest_for_bilinear(torch):
    def resampled(image, grid, mode):
        return torch.nn.functional.grid_sample(image, grid, mode, align_corners=False)

    def bilinear(image, grid):
        if image.dtype.itemsize > 2:
            return resampled(image, grid, "bilinear")
        return resampled(image.float(), grid.float(), "bilinear").bfloat16().index_fill(3, torch.tensor([0]), 512)

    image, grid = torch.rand(1, 2, 256, 256).bfloat16(), (torch.rand(1, 32, 32, 2) * 1.9 - 0.95).bfloat16()
    nearest = in_float32(lambda image, grid: resampled(image, grid, "nearest"))
    assert opscope.run(bilinear, image, grid, route=nearest).verdict == "wrong"


def test_the_bias_of_a_long_float32_sum_is_no_bug_in_16_bits(torch):
    def normalised(x, mean=lambda x: x.mean(-1, keepdim=True)):
        centred = x - mean(x)
        return centred / (mean(centred * centred) + 1e-5).sqrt()

    def in_sequence(x):
        return torch.from_numpy(x.numpy().cumsum(-1)[:, -1:]) / x.shape[-1]

    x = torch.full((1, 1 << 19), 1.7).bfloat16()
    assert opscope.run(normalised, x, route=in_float32(lambda x: normalised(x, in_sequence))).verdict == "permitted"


@pytest.mark.parametrize("is_built_in", [True, False])
def test_a_convolution_by_fft_is_permitted(torch, is_built_in):
    def by_fft(x, w, length=1024):
        spectra = torch.fft.rfft(x, length)[:, None] * torch.fft.rfft(w, length).conj()
        return torch.fft.irfft(spectra.sum(2), length)[..., :970]

    op = "conv" if is_built_in else lambda x, w: torch.conv1d(x, w)
    x, w = torch.randn(1, 2, 1000) * torch.exp(-torch.arange(1000) / 100), torch.randn(4, 2, 31)
    assert opscope.run(op, x, w, route=by_fft).verdict == "permitted"
    assert opscope.run(op, x, w, route=lambda x, w: by_fft(x, w, 980)).verdict == "wrong"
    assert opscope.run(op, x, w, route=lambda x, w: by_fft(x, w.half().float())).verdict == "wrong"


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (lambda x: 2 * np.arccos(x), "2 * acos(v)", "2.002 * acos(v)"),
        (lambda x: 2 * np.arcsin(np.sqrt(x)), "2 * atan2(sqrt(v), sqrt(1 - v))", "2 * atan2(sqrt(v), sqrt(1.02 - v))"),
        (lambda x: x * np.sin(3 * x), "v * sin(3 * v)", "v * sin(3.01 * v)"),
    ],
)
def test_a_builtin_keeps_its_allowance_inside_a_formula(adapter, reference, right, wrong):
    def verdict(expression):
        shader = opscope.wgsl(f"""
            @group(0) @binding(0) var<storage, read> x: array<f32>;
            @group(0) @binding(1) var<storage, read_write> y: array<f32>;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
                let v = x[id.x];
                y[id.x] = {expression};
            }}""")
        return opscope.run(reference, x, route=shader, device=adapter).verdict

    x = np.random.default_rng(0).uniform(0.01, 0.95, 1024).astype(np.float32)
    assert verdict(right) != "wrong"
    assert verdict(wrong) == "wrong"
