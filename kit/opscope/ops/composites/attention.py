"""ONNX's Attention, and the ways in which kernels for it go wrong."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...tensors import Format, fixture
from ..graph.builder import Builder, Value
from ..graph.composite import OwnDtype, composite, graph_routes, require
from ..op import LEFT_OUT, Need, Route, random_sample
from .flash import FUSED_ATTENTION

# The keys that the pitfall `no_rescale` takes at once.
_BLOCK = 16


def split_heads(x: Value, heads: int) -> Value:
    """From (batch, tokens, heads × size) to (batch, heads, tokens, size)."""
    require(x.rank == 3 and heads > 0 and x.shape[2] % heads == 0, f"{list(x.shape)} has no {heads} equal heads.")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def joined_heads(x: Value) -> Value:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


def repeated_heads(ops: Builder, x: Value, heads: int) -> Value:
    """Each head serves that many neighbouring ones."""
    batch, own, *rest = x.shape
    if own == heads:
        return x
    require(heads % own == 0, f"{heads} heads cannot share {own}.")
    return ops.expand(x[:, :, None], shape=(batch, own, heads // own, *rest)).reshape(batch, heads, *rest)


def _conditions(
    ops: Builder, queries: int, keys: int, lengths: Value | None, past: int, left: int, right: int
) -> Iterator[Value]:
    """Where a query may see a key. With `lengths`, the queries are the last of that many tokens."""
    key, own = ops.constant(np.arange(keys, dtype=np.int32)), np.arange(queries, dtype=np.int32)[:, None]
    if lengths is None:
        position = ops.constant(own + past)
    else:
        yield key < lengths[:, None, None, None]
        position = lengths[:, None, None, None] + (own - queries)
    if left >= 0:
        yield key >= position - left
    if right >= 0:
        yield key <= position + right


def _without_rescaling(ops: Builder, scores: Value) -> Value:
    """Each block is shifted by the maximum so far, and the earlier ones are never brought in line."""
    *rows, keys = scores.shape
    count = -(-keys // _BLOCK)
    blocks = ops.pad(scores, pads=[0, -keys % _BLOCK], axes=[3], constant_value=-math.inf).reshape(*rows, count, _BLOCK)
    so_far = ops.where(np.tri(count, dtype=bool), blocks.max(-1)[..., None, :], -math.inf).max(-1, keepdims=True)
    powers = ops.exp(blocks - ops.clip(so_far, min=-1e30)).reshape(*rows, count * _BLOCK)[..., :keys]
    return powers / powers.sum(-1, keepdims=True)


def _weights(ops: Builder, scores: Value, may_lack_keys: bool) -> Value:
    softmax = partial(_without_rescaling, ops) if ops.route == "no_rescale" else partial(ops.softmax, label="weights")
    if not may_lack_keys or ops.route == "unguarded":
        return softmax(scores)
    has_no_key = scores.max(-1, keepdims=True) == -math.inf
    return ops.where(has_no_key, 0.0, softmax(ops.where(has_no_key, 0.0, scores)))


def _routes() -> Iterator[Route]:
    fused = partial(
        graph_routes,
        backends=["wgpu"],
        needs=(Need("no output of the scores", lambda call, _: call.attrs["num_outputs"] < 4),),
    )
    yield from fused("flash", "a thread takes the keys block by block, and rescales its sums when the maximum grows")
    yield from fused("split_keys", "threads share each query's keys, and a second pass merges their parts")
    for name, cause, summary in (
        ("no_rescale", "missing_rescale", "does not rescale its earlier sums when the running maximum grows"),
        ("float16_scores", "low_precision", "keeps the products of queries and keys in float16"),
        ("unguarded", "special_values", "gives NaN, and not 0, for a query whose keys are all masked"),
    ):
        yield from graph_routes(name, summary, pitfall=cause)


_Q, _KV = (2, 3, 10, 16), (2, 3, 37, 16)
_SHORT = [(2, 4, 5, 8), (2, 2, 6, 8), (2, 2, 6, 12)]


@composite(
    "softmax(scale × q kᵀ + mask) v",
    [_Q, _KV, _KV],
    random_sample("causal", _KV, _KV, _KV, is_causal=1),
    random_sample("grouped heads, with a query that sees no key", *_SHORT, np.tri(5, 6, -1, dtype=bool), softcap=2),
    random_sample("past keys", *_SHORT, (5, 13), (2, 2, 7, 8), (2, 2, 7, 12), is_causal=1, num_outputs=3),
    random_sample(
        "decoding",
        (2, 1, 32),
        (2, 300, 16),
        (2, 300, 16),
        *[LEFT_OUT] * 3,
        np.array([300, 41]),
        q_num_heads=2,
        kv_num_heads=1,
        is_causal=1,
        left_window_size=200,
    ),
    random_sample("large logits", *(fixture("normal", shape, std=4, seed=i) for i, shape in enumerate([_Q, _KV, _KV]))),
    outputs=("y", "present_key?", "present_value?", "qk_matmul_output?"),
    routes=tuple(_routes()),
    family="attention",
)
def attention(
    ops: Builder,
    q: Value,
    k: Value,
    v: Value,
    attn_mask: OwnDtype | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    nonpad_kv_seqlen: OwnDtype | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    softcap: float = 0.0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: Format | None = None,
) -> tuple[Value, ...]:
    """Scaled dot-product attention on (batch, heads, tokens, size). A query that sees no key gives zeros."""
    if is_packed := q.rank == 3:
        q, k, v = split_heads(q, q_num_heads or 1), *(split_heads(x, kv_num_heads or q_num_heads or 1) for x in (k, v))
    require(q.rank == k.rank == v.rank == 4, "q, k and v must all have 4 axes, or all 3.")
    require((past_key is None) == (past_value is None), "past_key and past_value come together.")
    past = 0 if past_key is None else past_key.shape[2]
    if past_key is not None:
        k, v = ops.concat(past_key, k, axis=2), ops.concat(past_value, v, axis=2)
    (batch, heads, queries, size), keys = q.shape, k.shape[2]
    require(k.shape[:3] == v.shape[:3] and (batch, size) == k.shape[::3], "The batch, keys or head size differ.")
    require(size and k.shape[1] and heads % k.shape[1] == 0, "The query heads must be a multiple of the key heads.")
    mask, lengths = _full_mask(ops, attn_mask, (batch, heads, queries, keys)), _lengths(nonpad_kv_seqlen, batch)
    scale = size**-0.5 if scale is None else scale
    window = {"past": past, "left": left_window_size, "right": 0 if is_causal else right_window_size}
    if ops.route in ("flash", "split_keys"):
        options: dict[str, Any] = {"scale": scale, "softcap": softcap, "dtype": q.format, "route": ops.route, **window}
        y = ops.apply(FUSED_ATTENTION, q, k, v, mask, lengths, label="attention", **options)
        return joined_heads(y) if is_packed else y, k, v, y
    products = ops.matmul(q, repeated_heads(ops, k, heads).transpose(0, 1, 3, 2), label="scores")
    scaled = ops.mul(products.astype("float16") if ops.route == "float16_scores" else products, scale, label="scaled")
    masked = capped = ops.tanh(scaled / softcap) * softcap if softcap > 0 else scaled
    if mask is not None:
        masked = masked + mask if mask.format.is_float else ops.where(mask, masked, -math.inf)
    for is_seen in _conditions(ops, queries, keys, lengths, **window):
        masked = ops.where(is_seen, masked, -math.inf, label="masked")
    weights = _weights(ops, masked, mask is not None or lengths is not None or left_window_size >= 0)
    y = ops.matmul(weights, repeated_heads(ops, v, heads), label="output")
    return joined_heads(y) if is_packed else y, k, v, (scaled, capped, masked, weights)[qk_matmul_output_mode]


def _full_mask(ops: Builder, mask: Value | None, shape: tuple[int, ...]) -> Value | None:
    """As in ONNX, the keys past the end of a short mask are hidden."""
    if mask is None:
        return None
    require(mask.format.is_float or mask.format.kind == "bool", "attn_mask holds truth values, or floats to add.")
    if mask.rank and mask.shape[-1] < shape[-1]:
        hidden = -math.inf if mask.format.is_float else 0
        mask = ops.pad(mask, pads=[0, shape[-1] - mask.shape[-1]], axes=[-1], constant_value=hidden)
    require(np.broadcast_shapes(mask.shape, shape) == shape, f"attn_mask must broadcast to {list(shape)}.")
    return mask


def _lengths(given: Value | None, batch: int) -> Value | None:
    require(given is None or given.shape == (batch,), "nonpad_kv_seqlen has a length for each entry of the batch.")
    return None if given is None else given.astype("int32")
