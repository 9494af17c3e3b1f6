"""The fused routes of attention and rotary embedding, their pitfalls, and hunts on other people's kernels."""

from functools import partial

import numpy as np
import pytest

import opscope
from opscope import fixture
from opscope.ops.composites.rotary import rotary_tables
from support import by_every_route, causes, peer


def heads(queries, keys, size=8, *, count=(2, 2), **params):
    shapes = (1, count[0], queries, size), (1, count[1], keys, size), (1, count[1], keys, size)
    return [fixture("normal", shape, seed=seed, **params) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("seed", range(16))
def test_every_route_on_random_options(adapter, seed):
    random = np.random.default_rng(seed)
    queries, keys = (int(random.choice(sizes)) for sizes in ([1, 3, 9, 70], [1, 2, 7, 130, 1027]))
    masks = (
        None,
        random.random((queries, keys)) < 0.5,
        np.where(random.random((4, 1, keys)) < 0.3, -np.inf, np.float32(1)),
    )
    lengths = random.integers(0, keys + 1, 1) if seed % 4 == 3 else None
    options = {
        "is_causal": seed % 2,
        "softcap": 3 * (seed % 5 == 0),
        "left_window_size": int(random.choice([-1, 0, 5])),
    }
    options |= {"dtype": ("float32", "float16", "bfloat16")[seed // 3 % 3], "layout": ("sliced", None)[seed % 7 > 0]}
    inputs = *heads(queries, keys, count=(4, 2), std=2), masks[seed % 3], None, None, lengths
    found = by_every_route("attention", *inputs, device=adapter, **options)
    assert [route.name for route, result in found if result] == ["flash", "split_keys", "unfused"]


@pytest.mark.thorough
def test_flash_with_many_queries_a_thread(adapter):
    assert opscope.run("attention", *heads(1030, 1100), is_causal=1, route="flash", device=adapter)


def test_auto_splits_the_keys_only_for_decoding(adapter):
    routes = [opscope.run("attention", *heads(queries, 2000), device=adapter).route for queries in (1, 16)]
    assert routes == ["split_keys", "flash"]


@pytest.mark.parametrize(
    ("route", "inputs", "options", "cause"),
    [
        ("no_rescale", heads(20, 100), {}, "missing_rescale"),
        ("no_rescale", heads(20, 100, std=2), {"dtype": "float16"}, "missing_rescale"),
        ("float16_scores", heads(20, 100), {}, "low_precision"),
        ("float16_scores", heads(20, 100, 64, std=60), {"dtype": "float16"}, "overflow"),
        ("unguarded", [*heads(6, 9), np.tri(6, 9, -1, dtype=bool)], {}, "special_values"),
    ],
)
def test_a_pitfall_gets_its_cause(device, route, inputs, options, cause):
    result = opscope.run("attention", *inputs, route=route, device=device, **options)
    assert (result.verdict, causes(result)[0]) == ("wrong", cause)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_angles_fail_at_long_positions(device, dtype):
    inputs = fixture("normal", (1, 2, 64, 16)), *rotary_tables(8192, 16), np.arange(8128, 8192)[None]
    assert opscope.run("rope", *inputs, dtype=dtype, device=device)
    result = opscope.run("rope", *inputs, dtype=dtype, device=device, route=f"{dtype}_angles")
    assert (result.verdict, causes(result)) == ("wrong", ["low_precision"])


def blockwise(q, k, v, is_causal, ahead=0, whole_blocks=False):
    """The online softmax, over blocks of 16 keys."""
    top, total, sums = np.full((*q.shape[:3], 1), -np.inf, q.dtype), 0, np.zeros((*q.shape[:3], v.shape[3]), q.dtype)
    keys = max(k.shape[2] // 16, 1) * 16 if whole_blocks else k.shape[2]
    for start in range(0, min(keys, k.shape[2]), 16):
        scores = q @ k[:, :, start : start + 16].swapaxes(2, 3) / np.sqrt(q.shape[3], dtype=q.dtype)
        if is_causal:
            scores = np.where(np.tri(*scores.shape[2:], ahead - start, dtype=bool), scores, -np.inf)
        earlier, top = top, np.maximum(top, scores.max(-1, keepdims=True))
        weights, rescale = np.exp(scores - top), np.exp(earlier - top)
        total = total * rescale + weights.sum(-1, keepdims=True)
        sums = sums * rescale + weights @ v[:, :, start : start + 16]
    return sums / np.maximum(total, np.float32(1e-30))


def first_causes(hunt):
    return set(hunt.table.cause[hunt.table.status == "wrong"])


@pytest.mark.thorough
def test_a_hunt_finds_a_mask_that_is_off_by_one_and_a_lost_last_block():
    hunt = partial(opscope.hunt, "attention", sizes=[17])
    assert hunt(route=blockwise, is_causal=1)
    assert "wrong_mask" in first_causes(hunt(route=partial(blockwise, ahead=1), is_causal=1))
    assert "dropped_tail" in first_causes(hunt(route=partial(blockwise, whole_blocks=True)))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_pytorchs_kernels_are_right(dtype, is_causal):
    torch = peer("torch")

    def eager(q: torch.Tensor, k, v, is_causal):
        scores = q @ k.mT / 8
        if is_causal:
            scores = scores.masked_fill(torch.ones(scores.shape[2:], dtype=bool).triu(1), -torch.inf)
        return scores.softmax(-1) @ v

    def fused(q: torch.Tensor, k, v, is_causal):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=bool(is_causal))

    for kernel in (eager, fused):
        assert opscope.run("attention", *heads(96, 300, 64), dtype=dtype, is_causal=is_causal, route=kernel)
