"""Softmax and its logarithm."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...tensors import Array, Shape, fixture
from ..accuracy import Spread, as_float, hypot, total
from ..attributes import Attribute
from ..op import Call, Op, Route, operands, sample
from ..orders import Flush, add_up
from ..reduce.rows import Rows
from ..route import (
    FEW_TERMS,
    FLUSH,
    OVERFLOW,
    working,
)
from .geometry import Geometry, row_op
from .kernels import RowJob, RowKernels

_LARGE_LOGIT = 16


def _rows(shape: Shape, **attrs: Any) -> Rows:
    return Geometry.of("softmax", shape, attrs).rows


def _shifted(rows: Array) -> Array:
    return rows - as_float(rows).max(-1, keepdims=True, initial=-np.inf)


def _reference(logarithm: bool, x: Array, **attrs: Any) -> Array:
    rows = _rows(x.shape, **attrs)
    shifted = _shifted(rows.matrix(x))
    if not x.size:
        return x
    if not logarithm:
        # Positive terms cannot cancel, so a pairwise sum is enough.
        powers = np.exp(shifted, order="C")
        powers /= powers.sum(-1, keepdims=True)
        return rows.restore(powers)
    # The maximum's own term is exactly 1, and log1p keeps what the others add to it.
    others = np.exp(shifted)
    others[np.arange(len(others)), as_float(shifted).argmax(-1)] -= 1
    return rows.restore(shifted - np.log1p(total(others))[:, None])


def _spread(logarithm: bool, y: Array, x: Array, **attrs: Any) -> Spread:
    rows = _rows(x.shape, **attrs)
    peak = x.max(rows.reduced, keepdims=True, initial=-np.inf)
    # A kernel may round x or log Σ exp(x) at their own size, but a careful one does not for huge logits.
    common = 2 + np.minimum(np.abs(peak), _LARGE_LOGIT)
    if logarithm:
        return Spread(hypot(1.5 * y, common), 2.0, rows.terms)
    # In place, as this would otherwise cost as much as the reference.
    steps = np.asarray(x - peak)
    np.square(np.maximum(steps, -1e3, out=steps), out=steps)
    steps += common**2
    np.sqrt(steps, out=steps)
    steps *= y
    return Spread(steps, 2 * y, rows.terms)


def _softmax_gradient(b: Any, g: Any, y: Any, x: Any, axes: Shape) -> Any:
    # A shift of g changes nothing. This one keeps the difference from cancelling where y is nearly 1.
    g = g - b.reduce_max(b.where(x == b.reduce_max(x, axes=axes), g, -math.inf), axes=axes)
    return y * (g - b.reduce_sum(g * y, axes=axes))


def _log_softmax_gradient(b: Any, g: Any, y: Any, _: Any, axes: Shape) -> Any:
    return g - b.exp(y) * b.reduce_sum(g, axes=axes)


def _on_host(logarithm: bool, method: str, call: Call, flush_subnormals: Flush, x: Array) -> Array:
    rows = _rows(x.shape, **call.attrs)
    values = rows.matrix(working(x))
    if method == "unguarded_online":
        peak, sums = np.full(len(values), -np.inf, values.dtype), np.zeros(len(values), values.dtype)
        for column in values.T:
            higher = np.maximum(peak, column)
            peak, sums = higher, sums * np.exp(peak - higher) + np.exp(column - higher)
    else:
        peak = values.max(-1, initial=-np.inf) if method == "two_pass" else np.zeros(len(values), values.dtype)
        sums = add_up(np.exp(values - peak[:, None]), flush_subnormals)
    shifted = values - peak[:, None]
    if logarithm and method == "two_pass":
        # Keeping the maximum's 1 out of the sum keeps a small log-probability.
        ties = ((shifted == 0).sum(-1) - 1).astype(values.dtype)
        others = add_up(np.where(shifted == 0, 0, np.exp(shifted)), flush_subnormals) + ties
        return rows.restore(shifted - np.log1p(others)[:, None])
    if logarithm:
        return rows.restore(shifted - np.log(sums)[:, None])
    return rows.restore(flush_subnormals(flush_subnormals(np.exp(shifted)) / sums[:, None]))


def _job(logarithm: bool, call: Call) -> RowJob:
    (x,), (y,) = operands(call)
    return RowJob(_rows(x.view.shape, **call.attrs), {"x": x, "y": y}, context={"logarithm": logarithm})


def _routes(logarithm: bool) -> Iterator[Route]:
    on_host, job = partial(_on_host, logarithm), partial(_job, logarithm)
    kernels = RowKernels("normalise/softmax.wgsl", on_host, job, (FLUSH,), operations=(30, 30))
    yield from kernels.routes("finds the maximum, then sums pairwise")
    yield from kernels.special("naive", "takes exp without subtracting the maximum", pitfall=OVERFLOW)
    summary = "keeps a running maximum, but not safe from −inf"
    host, wgsl = kernels.special("unguarded_online", summary, pitfall="special_values")
    yield from (replace(host, needs=(FEW_TERMS,)), wgsl)


def _op(name: str, summary: str, formula: str, logarithm: bool) -> Op:
    rule = _log_softmax_gradient if logarithm else _softmax_gradient
    return row_op(
        "softmax",
        name,
        f"{summary} With flatten, over all axes from that one on, as before opset 13.",
        formula,
        inputs=("x",),
        attributes=(Attribute("axis", "int", -1), Attribute("flatten", "flag", 0)),
        reference=partial(_reference, logarithm),
        spread=partial(_spread, logarithm),
        derivative=lambda b, g, y, x, **attrs: rule(b, g, y, x, _rows(x.shape, **attrs).reduced),
        routes=tuple(_routes(logarithm)),
        samples=(
            sample("rows", fixture("normal", (48, 128), std=4)),
            sample("large logits", fixture("ripple", (24, 40), scale=200, decay=2)),
            sample("a masked start", fixture("cycle", (4, 6), values=["-inf", "-inf", 1, 2, 0, "-inf", 0.5, 3])),
            sample("a middle axis", fixture("normal", (3, 5, 7)), axis=1),
            sample("a long row", fixture("normal", (2, 4100))),
            sample("special values", fixture("special", (16, 4))),
            sample("empty", fixture("normal", (3, 0))),
        ),
    )


OPS = (
    _op("softmax", "Exponentials that sum to 1 along an axis.", "exp(xᵢ) / Σ exp(xⱼ)", False),
    _op("log_softmax", "The logarithm of softmax along an axis.", "xᵢ − log Σ exp(xⱼ)", True),
)
