"""Convolution, with groups, in any number of spatial dimensions."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...devices import Device, Plan
from ...tensors import FLOAT16, Array, Format, convert, fixture
from ..accuracy import CANCELLATION, Spread, finite_magnitudes, hypot, size_of_terms, total
from ..attributes import Attribute, attribute_error
from ..contract.routes import product_plan
from ..counts import accesses, counted
from ..op import Call, Op, Route, Spec, Terms, operands, random_sample, sample
from ..orders import Flush
from ..route import (
    FLOAT16_SUM,
    NARROW_ACCUMULATOR,
    SUM_GAPS,
    TERM_COUNT,
    check_loops,
    host_route,
    working,
)
from ..shader import per_output
from ..shape_rules import check_terms, shape_error, shared_format
from . import derivatives
from .geometry import PLACEMENT, Window

_BATCH_TERMS = 1 << 20


def _infer(x: Spec, w: Spec, b: Spec | None = None, **attrs: Any) -> Spec:
    group = attrs["group"]
    if w.rank != x.rank or x.rank < 3:
        raise shape_error(
            f"x is (batch, channels, ...) and w is (filters, channels, ...); got {list(x.shape)} and {list(w.shape)}."
        )
    if group < 1 or w.shape[0] % group or x.shape[1] != w.shape[1] * group:
        raise shape_error(f"With group={group}, w {list(w.shape)} does not fit the {x.shape[1]} channels of x.")
    if attrs["kernel_shape"] not in (None, (), w.shape[2:]):
        raise attribute_error("kernel_shape", f"kernel_shape differs from w's own, {list(w.shape[2:])}.")
    if b and b.shape != w.shape[:1]:
        raise shape_error(f"b needs one value for each of the {w.shape[0]} filters; its shape is {list(b.shape)}.")
    y = Spec((x.shape[0], w.shape[0], *Window.of(attrs, x.shape, w.shape).output_shape), shared_format(x, w, b or w))
    check_terms(y.size, math.prod(w.shape[1:]))
    return y


def _matrices(x: Array, w: Array, attrs: Mapping[str, Any], fill: int = 0) -> tuple[Array, Array]:
    """The filters as (group, filter, k), and the patches as (batch, group, position, k)."""
    group, terms = attrs["group"], math.prod(w.shape[1:])
    patches = Window.of(attrs, x.shape, w.shape).gathered(x, fill)
    patches = patches.reshape(len(x), group, w.shape[1], *patches.shape[2:]).swapaxes(2, 3)
    return w.reshape(group, len(w) // group, terms), patches.reshape(*patches.shape[:3], terms)


def _reference(x: Array, w: Array, b: Array | None = None, *, exact: bool = True, **attrs: Any) -> Array:
    filters, patches = _matrices(x, w, attrs)
    sums = filters @ patches.swapaxes(-1, -2)
    if exact and sums.dtype == np.float64:
        cancels = np.argwhere(np.abs(filters) @ np.abs(patches).swapaxes(-1, -2) > CANCELLATION * np.abs(sums))
        # In batches, because the terms of all outputs together may be far more than fit in memory.
        for batch in np.array_split(cancels, 1 + len(cancels) * filters.shape[-1] // _BATCH_TERMS):
            n, g, m, p = batch.T
            sums[n, g, m, p] = total(filters[g, m] * patches[n, g, p])
    sums = sums if b is None else sums + b.reshape(*filters.shape[:2], 1)
    return sums.reshape(len(x), len(w), *Window.of(attrs, x.shape, w.shape).output_shape)


def _magnitude(*inputs: Array, **attrs: Any) -> Array:
    return _reference(*(finite_magnitudes(x) for x in inputs), exact=False, **attrs)


def _spread(y: Array, *inputs: Array, **attrs: Any) -> Spread:
    size = hypot(size_of_terms(partial(_reference, exact=False, **attrs), inputs), y)
    return Spread(size, size, math.prod(inputs[1].shape[1:]) + 1, 1.0)


def _factors(call: Call, x: Array, w: Array, output: int, fill: int) -> tuple[Array, Array]:
    filters, patches = _matrices(x, w, call.attrs, fill)
    n, g, m, p = np.unravel_index(output, (len(x), *filters.shape[:2], patches.shape[2]))
    return patches[n, g, p], filters[g, m]


def _feeds(call: Call, output: int) -> dict[int, Array]:
    patch, weights = _factors(call, call.positions(0), call.positions(1), output, -1)
    bias = {2: np.array([np.unravel_index(output, call.outputs[0].shape)[1]])} if len(call.inputs) > 2 else {}
    return {0: patch[patch >= 0], 1: weights} | bias


def convolved(accumulator: Format | None, call: Call, flush_subnormals: Flush, x: Array, w: Array, *b: Array) -> Array:
    wide, group, shape = call.outputs[0].format.working, call.attrs["group"], call.outputs[0].shape
    spatial = (1,) * (len(shape) - 2)
    images = flush_subnormals(working(x)).reshape(len(x), group, 1, w.shape[1], *x.shape[2:])
    weights = flush_subnormals(working(w)).reshape(group, len(w) // group, w.shape[1], math.prod(w.shape[2:]), *spatial)
    sums = np.zeros((len(x), *weights.shape[:2], *shape[2:]), (accumulator or wide).dtype)
    for channel in range(w.shape[1]):
        for tap, seen in enumerate(Window.of_call(call).shifts(images[:, :, :, channel])):
            sums = flush_subnormals(
                sums + convert(flush_subnormals(seen * weights[:, :, channel, tap]), accumulator or wide)
            )
    y = convert(sums, wide).reshape(shape)
    return flush_subnormals(y + flush_subnormals(working(b[0])).reshape(-1, *spatial)) if b else y


def _plan(kernel: str, call: Call, device: Device) -> Plan:
    (x, w, *b), (y,) = operands(call)
    window, group = Window.of_call(call), call.attrs["group"]
    sizes = {
        "batch": x.view.shape[0] * group,
        "row": w.view.shape[0] // group,
        "column": math.prod(window.output_shape),
        "k": call.term_count,
    }
    uniforms = window.uniforms(x.view) | {"groups": group, "channels": w.view.shape[1]}
    shader: dict[str, Any] = {
        "tensors": {"x": x.seen_as(x.view.take((0, 1))), "w": w.seen_as(w.view.take((0, 1))), "y": y}
        | dict(zip("b", b, strict=False)),
        "walks": {"w_tap": w.view.take(range(2, len(w.view.shape))).at(0)},
        "rank": len(window.slides),
    }
    if kernel != "direct":
        return product_plan(kernel, sizes, y.format, device, uniforms=uniforms, operands="window/conv.wgsl", **shader)
    check_loops(sizes["k"] + 2 * window.taps, device)
    uniforms |= {"rows": sizes["row"], "columns": sizes["column"]}
    shader |= {"working": y.format.working, "uniforms": uniforms}
    terms, divisions = sizes["k"], 4 * len(window.slides) * window.taps
    shader["counts"] = accesses("loads", 2 * terms) + counted(turns=terms, divisions=divisions, addresses=12 * terms)
    return per_output("direct", "window/direct.wgsl", y.view.size, sizes["k"], **shader)


def _routes() -> Iterator[Route]:
    summary = "adds one shifted copy of x for each weight"
    yield host_route("sequential", summary, partial(convolved, None), TERM_COUNT, gaps=SUM_GAPS)
    yield Route("direct", "wgpu", "a thread for each output", partial(_plan, "direct"), gaps=SUM_GAPS)
    summary = "a tiled matrix product of the filters and patches that are never stored"
    yield Route("matmul", "wgpu", summary, partial(_plan, "tiled"), gaps=SUM_GAPS)
    name = "float16_accumulator"
    yield host_route(name, FLOAT16_SUM, partial(convolved, FLOAT16), TERM_COUNT, pitfall=NARROW_ACCUMULATOR)
    yield Route(name, "wgpu", FLOAT16_SUM, partial(_plan, name), pitfall=NARROW_ACCUMULATOR)


CONV = Op(
    "conv",
    "Cross-correlation with zero padding, as in ONNX. With a group for each channel it is depthwise.",
    "Σ w[m, c, k] x[n, c, p × stride + k × dilation] + b[m]",
    family="window",
    inputs=("x", "w", "b?"),
    attributes=(*PLACEMENT, Attribute("group", "int", 1), Attribute("kernel_shape", "ints")),
    infer=_infer,
    reference=_reference,
    spread=_spread,
    derivative=derivatives.conv,
    terms=Terms(
        count=lambda call: math.prod(call.specs[1].shape[1:]),
        feeds=_feeds,
        summands=lambda call, output: np.multiply(*_factors(call, call.widened()[0], call.widened()[1], output, 0)),
        magnitude=_magnitude,
    ),
    routes=tuple(_routes()),
    samples=(
        random_sample("an image", (1, 8, 24, 32), (4, 8, 3, 3), (4,), pads=[1, 1, 1, 1]),
        random_sample(
            "depthwise, strided and dilated", (2, 3, 11, 10), (6, 1, 3, 2), group=3, strides=[2, 1], dilations=[1, 3]
        ),
        random_sample("one dimension", (2, 4, 17), (5, 4, 4), auto_pad="SAME_LOWER"),
        random_sample("three dimensions", (1, 2, 4, 5, 3), (2, 2, 2, 2, 2), pads=[1, 0, 0, 0, 1, 1]),
        sample("special values", fixture("special", (1, 2, 9, 9)), fixture("normal", (2, 2, 2, 2))),
    ),
)
