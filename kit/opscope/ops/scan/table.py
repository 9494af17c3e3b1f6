"""The scans: for each, its reference along rows, the sizes that its noise follows, and its routes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...devices import Device, Pass, Plan
from ...tensors import FLOAT16, Array, Format, convert, fixture
from ..accuracy import ErrorModel, Spread, as_float, hypot, running_total, size_of_terms
from ..attributes import Attribute, axis_in
from ..counts import accesses, counted
from ..op import FLOATS, NUMBERS, Call, Need, Op, Route, Spec, Terms, operands, sample
from ..orders import Flush, running
from ..reduce.rows import Reduction
from ..reduce.wgsl_routes import FULL_RANGE
from ..route import FLOAT16_SUM, FLOAT_INPUT, NARROW_ACCUMULATOR, SUM_GAPS, TERM_COUNT, check_loops, host_route, working
from ..shader import Scratch, groups, per_element

_BLOCK = 256
_LONG = Need(f"more than {_BLOCK} elements along the axis", lambda call, _: call.term_count > _BLOCK)


def along(
    scan: Callable[[Array], Array], x: Array, identity: int, axis: int, exclusive: int = 0, reverse: int = 0
) -> Array:
    """A scan's attributes, applied around a plain forward scan of the last axis."""
    direction = np.s_[..., :: -1 if reverse else 1]
    scanned = scan(np.moveaxis(x, axis, -1)[direction]) if x.size else np.moveaxis(x, axis, -1)
    if exclusive:
        scanned = np.concatenate([np.full_like(scanned[..., :1], identity), scanned[..., :-1]], -1)
    return np.moveaxis(scanned[direction], -1, axis)


def summed_in(accumulator: Format | None, call: Call, flush_subnormals: Flush, x: Array) -> Array:
    terms = flush_subnormals(convert(x, accumulator) if accumulator else working(x))
    return along(lambda rows: running(rows, np.add, flush_subnormals), terms, 0, **call.attrs)


def _doubled(combine: str, flush_subnormals: Flush, rows: Array) -> Array:
    """Hillis and Steele's scan. Float products keep their exponents apart."""
    scaled = combine == "product" and rows.dtype.kind == "f"
    values, exponents = (
        np.frexp(rows) if scaled else (np.array(flush_subnormals(rows) if combine == "sum" else rows), None)
    )
    merge = {"sum": np.add, "product": np.multiply, "log_sum_exp": np.logaddexp}[combine]
    for level in range((rows.shape[-1] - 1).bit_length()):
        later, earlier = np.s_[..., 1 << level :], np.s_[..., : -(1 << level)]
        values[later] = flush_subnormals(merge(values[earlier], values[later]))
        if exponents is not None:
            values, carried = np.frexp(values)
            exponents[later] = np.clip(exponents[earlier] + exponents[later], -(1 << 29), 1 << 29)
            exponents += carried
    return values if exponents is None else np.ldexp(values, exponents)


def _plan(combine: str, accumulator: str, blocked: bool, call: Call, device: Device) -> Plan:
    (x,), (y,) = operands(call)
    axis, length = axis_in(len(x.view.shape), call.attrs["axis"]), call.term_count
    if not x.view.size:
        return Plan(())
    if call.attrs.get("reverse"):
        x, y = (t.seen_as(t.view.sliced(axis, range(length - 1, -1, -1))) for t in (x, y))
    others = [a for a in range(len(x.view.shape)) if a != axis]
    rows, block = x.view.size // length, max(_BLOCK, int(length**0.5)) if blocked else length
    blocks = groups(length, block)
    check_loops(max(block, blocks), device)
    reduction = Reduction(combine)
    totals = Scratch.of(0, "Acc", rows * blocks, 2 * x.format.working.size)

    def step(stage: str, threads: int) -> Pass:
        steps = blocks if stage == "block offsets" else block
        stores = accesses("stores", 1 if stage == "block totals" else steps)
        return per_element(
            stage,
            "scan/scan.wgsl",
            threads,
            working=x.format.working,
            tensors={"x": x.seen_as(x.view.take(others)), "y": y.seen_as(y.view.take(others))},
            scratch={"totals": totals} if blocked else {},
            uniforms={"length": length, "block": block, "blocks": blocks}
            | {"x_step": x.view.strides[axis], "y_step": y.view.strides[axis]},
            steps=steps,
            counts=accesses("loads", steps) + stores + counted(turns=steps, addresses=2 * steps),
            stage=stage,
            blocked=blocked,
            accumulator=accumulator or reduction.accumulator(x.format),
            reduction=reduction,
            exclusive=call.attrs.get("exclusive", 0),
        )

    if not blocked:
        return Plan((step("scan", rows),), length)
    return Plan(
        (step("block totals", rows * blocks), step("block offsets", rows), step("scan", rows * blocks)),
        2 * block + blocks,
    )


def _doubling(combine: str, call: Call, flush_subnormals: Flush, x: Array) -> Array:
    scan = partial(_doubled, combine, flush_subnormals if combine == "sum" else np.asarray)
    return along(scan, working(x), int(combine == "product"), **call.attrs)


def _routes(combine: str) -> Iterator[Route]:
    def wgsl(name: str, summary: str, accumulator: str = "", *, blocked: bool = False, **more: Any) -> Route:
        return Route(name, "wgpu", summary, partial(_plan, combine, accumulator, blocked), **more)

    gaps = SUM_GAPS if combine == "sum" else ()
    summary = "each step combines with the result twice as far back"
    doubling = partial(_doubling, combine)
    yield host_route("doubling", summary, doubling, lambda call: call.term_count.bit_length(), gaps=gaps)
    summary = "totals blocks, scans the totals, then scans each block from its offset"
    yield wgsl("blocked", summary, blocked=True, needs=(_LONG,), gaps=gaps)
    yield wgsl("serial", "a thread walks each line", gaps=gaps)
    if combine == "sum":
        narrow: dict[str, Any] = {"needs": (FLOAT_INPUT,), "pitfall": NARROW_ACCUMULATOR}
        yield host_route("sequential", "adds from left to right", partial(summed_in, None), TERM_COUNT, gaps=gaps)
        yield host_route("sequential:float16", FLOAT16_SUM, partial(summed_in, FLOAT16), TERM_COUNT, **narrow)
        yield wgsl("full_range", FULL_RANGE, "scaled", blocked=True, needs=(FLOAT_INPUT,), is_fallback=True)
        yield wgsl("float16_accumulator", FLOAT16_SUM, "float16", **narrow)


def _products(rows: Array) -> Array:
    if rows.dtype != np.float64:
        return rows.cumprod(-1)
    # Blocks of mantissas cannot underflow, and the exponents add up apart from them.
    mantissas, exponents = np.frexp(rows)
    exponents, carried, scale = exponents.cumsum(-1), np.ones_like(rows[..., :1]), np.zeros_like(exponents[..., :1])
    for start in range(0, rows.shape[-1], 512):
        block = np.s_[..., start : start + 512]
        mantissas[block] = mantissas[block].cumprod(-1) * carried
        exponents[block] += scale
        carried, more = np.frexp(mantissas[block][..., -1:])
        scale = scale + more
    return np.ldexp(mantissas, exponents.clip(-9999, 9999).astype(np.int32))


def _log_sums(rows: Array) -> Array:
    if rows.dtype != object:
        return np.logaddexp.accumulate(rows, -1)
    rough = np.logaddexp.accumulate(as_float(rows), -1)
    last = np.where(np.isfinite(rough), rough, -np.inf).max(-1, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(last), last, 0)
    wide = np.log(np.exp(rows - shift).cumsum(-1)) + shift
    return np.where(np.isfinite(as_float(wide)) & np.isfinite(rough), wide, rough)


def _running_sums(x: Array, **attrs: Any) -> Array:
    return along(partial(np.cumsum, axis=-1), x, 0, **attrs)


def _counts(x: Array, axis: int, **attrs: Any) -> Array:
    """How many terms each output has, along the axis alone."""
    line = np.ones([size if i == axis % x.ndim else 1 for i, size in enumerate(x.shape)])
    return _running_sums(line, axis=axis, **attrs)


def _sum_spread(y: Array, x: Array, **attrs: Any) -> Spread:
    size = size_of_terms(partial(_running_sums, **attrs), [x])
    return Spread(0.0, hypot(size, y), _counts(x, **attrs), 1.0)


def _log_sum_spread(y: Array, x: Array, **attrs: Any) -> Spread:
    # The textbook step rounds the running logarithm itself, so its size counts at every step.
    size = hypot(y, 3)
    return Spread(size, size, _counts(x, **attrs))


def _product_bound(model: ErrorModel, y: Array, x: Array, axis: int, **_: Any) -> Array:
    return np.abs(y) * model.gamma(x.shape[axis]) + model.tiny


def _feeds(call: Call, output: int) -> dict[int, Array]:
    shape = call.outputs[0].shape
    axis, position = axis_in(len(shape), call.attrs["axis"]), np.unravel_index(output, shape)
    line = np.moveaxis(call.positions(0), axis, -1)[position[:axis] + position[axis + 1 :]]
    reverse, at = call.attrs.get("reverse"), position[axis]
    return {
        0: (line[::-1] if reverse else line)[: (len(line) - at if reverse else at + 1) - call.attrs.get("exclusive", 0)]
    }


def _cumsum_gradient(b: Any, g: Any, *_: Any, axis: int, exclusive: int, reverse: int) -> Any:
    return b.cumsum(g, axis=axis, exclusive=exclusive, reverse=1 - reverse)


def _cumprod_gradient(b: Any, g: Any, y: Any, x: Any, **attrs: Any) -> Any:
    """Σ g y / x, but a line's first 0 gets the products that a 1 in its place would make."""
    zero = x == 0
    first = zero & (b.cumsum(zero, **attrs | {"exclusive": 1}) == 0)
    at_first = _cumsum_gradient(b, g * b.cumprod(b.where(first, 1, x), **attrs), **attrs)
    return b.where(first, at_first, _cumsum_gradient(b, g * y, **attrs) / b.where(zero, 1, x))


def _log_cumsum_exp_gradient(b: Any, g: Any, y: Any, x: Any, axis: int) -> Any:
    """Σ gⱼ exp(xᵢ − yⱼ) for j ≥ i. Terms that would overflow are summed as logarithms, each sign of g apart."""

    def part(weights: Any) -> Any:
        logs = b.where(weights > 0, b.log(weights) - y, -math.inf)
        return b.exp(x + b.reverse(b.log_cumsum_exp(b.reverse(logs, axes=axis), axis=axis), axes=axis))

    if not x.size:
        return None
    gap, reach = b.reduce_max(y, axes=axis) - y, math.log(b.dtype.max) / 2
    near = b.cumsum(b.where(gap < reach, g, 0) * b.exp(b.min(gap, reach)), axis=axis, reverse=1)
    far = b.where(gap < reach, 0, g)
    return b.exp(x - y) * (b.exp(-gap) * near) + (part(far) - part(-far))


def _infer(x: Spec, axis: int, **_: Any) -> Spec:
    axis_in(x.rank, axis)
    return x


_AXIS = Attribute("axis", "int", 0)
_TERMS = Terms(count=lambda call: call.outputs[0].shape[call.attrs["axis"]], feeds=_feeds, shares_sums=True)
_SAMPLES = (
    sample("rows", fixture("uniform", (32, 600), low=0.9, high=1.1), axis=1),
    sample("backward, exclusive", fixture("normal", (300, 5)), axis=0, exclusive=1, reverse=1),
    sample("special values", fixture("special", (12, 6)), axis=1),
    sample("empty", fixture("normal", (3, 0)), axis=1),
)
_scan = partial(
    Op,
    family="scan",
    inputs=("x", "axis?"),
    attributes=(_AXIS, Attribute("exclusive", "flag", 0), Attribute("reverse", "flag", 0)),
    kinds=NUMBERS,
    infer=_infer,
    terms=_TERMS,
    samples=_SAMPLES,
    inplace=True,
)

OPS = (
    _scan(
        "cumsum",
        "The running sum.",
        "yⱼ = Σ xᵢ for i ≤ j",
        reference=partial(along, running_total, identity=0),
        spread=_sum_spread,
        derivative=_cumsum_gradient,
        terms=replace(
            _TERMS,
            summands=lambda call, output: call.widened()[0].flat[_feeds(call, output)[0]],
            magnitude=lambda x, **attrs: _running_sums(np.abs(x), **attrs),
            plain_sum=True,
        ),
        routes=tuple(_routes("sum")),
    ),
    _scan(
        "cumprod",
        "The running product.",
        "yⱼ = Π xᵢ for i ≤ j",
        reference=partial(along, _products, identity=1),
        bound=_product_bound,
        derivative=_cumprod_gradient,
        routes=tuple(_routes("product")),
    ),
    _scan(
        "log_cumsum_exp",
        "The running log-sum-exp.",
        "yⱼ = log Σ exp(xᵢ) for i ≤ j",
        attributes=(_AXIS,),
        kinds=FLOATS,
        reference=partial(along, _log_sums, identity=0),
        spread=_log_sum_spread,
        derivative=_log_cumsum_exp_gradient,
        routes=tuple(_routes("log_sum_exp")),
        samples=tuple(case for case in _SAMPLES if "reverse" not in case.attrs),
    ),
)
