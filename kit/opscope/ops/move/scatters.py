"""ScatterElements, ScatterND and StableHLO's scatter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...devices import Device, Ownership, Plan
from ...tensors import FORMATS, Array, Case, Shape, View, fixture
from ..accuracy import ErrorModel, as_float
from ..attributes import Attribute, attribute_error
from ..op import Call, Need, Op, Route, Spec, Terms, operands
from ..orders import Flush
from ..route import (
    SUM_GAPS,
    check_loops,
    host_route,
    working,
)
from ..shader import Scratch, per_element
from ..shape_rules import shape_error, shared_format
from . import derivatives, stablehlo
from .addressing import Addressing, along_axis, by_vectors
from .gathers import check_along_axis, check_vectors, element_coordinates, vector_coordinates
from .shared import case, indices, moving_op

_COMBINE = {"add": np.add, "mean": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_REDUCTION = Attribute("reduction", "text", "none", ("none", *_COMBINE))


@dataclass(frozen=True)
class Indexing:
    """What a scatter's indices mean. Each function also takes the op's attributes, apart from `reduction`."""

    # From the specs of the three inputs, an error where they do not fit together.
    check: Callable[..., object]
    # For the reference: from the data's shape, the indices and the updates, to coordinates and their updates.
    locate: Callable[..., tuple[tuple[Array, ...], Array]]
    # For the routes: from the views of the output and the indices, and the updates' shape.
    address: Callable[..., Addressing]
    # For the derivative: reads, for each update, the place that it goes to.
    gather: Callable[..., Any]


def _counts(shape: Shape, at: tuple[Array, ...]) -> Array:
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, at, 1)
    return counts


def _infer(indexing: Indexing, x: Spec, index: Spec, updates: Spec, reduction: str = "add", **attrs: Any) -> Spec:
    if reduction not in ("none", "max", "min") and x.format.kind == "bool":
        raise attribute_error("reduction", "bool data can only be overwritten, or combined by max or min.")
    indexing.check(x, index, updates, **attrs)
    return Spec(x.shape, shared_format(x, updates))


def _reference(indexing: Indexing, x: Array, *placed: Array, reduction: str = "add", **attrs: Any) -> Array:
    result, (at, values) = x.copy(), indexing.locate(x.shape, *placed, **attrs)
    if reduction == "none":
        result[at] = values
        return result
    if reduction in ("max", "min") and x.dtype == object:
        result, values = as_float(result), as_float(values)
    _COMBINE[reduction].at(result, at, values)
    if reduction != "mean":
        return result
    count = _counts(x.shape, at) + 1
    return result // count.astype(result.dtype) if x.dtype.kind in "iu" else result / count


def _bound(
    indexing: Indexing, model: ErrorModel, y: Array, *inputs: Array, reduction: str = "add", **attrs: Any
) -> Array:
    x, index, updates = inputs
    counts = _counts(x.shape, indexing.locate(x.shape, index, updates, **attrs)[0])
    if reduction in ("none", "max", "min"):
        return np.zeros(x.shape)
    size: Callable[..., Array] = partial(_reference, indexing, reduction=reduction, **attrs)
    if reduction == "mul":  # What underflows early is magnified by the large factors after it.
        underflow = model.tiny * size(np.maximum(np.abs(x), 1), index, np.maximum(np.abs(updates), 1))
        return counts * (2 * model.u * np.abs(y) + underflow)
    return (counts + (counts > 0)) * (2 * size(np.abs(x) * model.u, index, np.abs(updates) * model.u) + model.tiny)


def _addressing(call: Call) -> Addressing:
    attrs = {name: value for name, value in call.attrs.items() if name != "reduction"}
    output = View.contiguous(call.outputs[0].shape)
    return call.op.structure.address(output, call.inputs[1].view, call.specs[2].shape, **attrs)


def _destinations(call: Call) -> Array:
    return _addressing(call).positions(call.inputs[1])


def _on_host(racing: bool, call: Call, flush_subnormals: Flush, x: Array, _: Array, updates: Array) -> Array:
    reduction, at = call.attrs.get("reduction", "add"), _destinations(call)
    result, values, at = working(x).flatten(), working(updates).ravel()[at >= 0], at[at >= 0]
    flush = flush_subnormals if reduction in ("add", "mean", "mul") else np.asarray
    counts = np.bincount(at, minlength=x.size)
    # Each round applies the earliest update that is still waiting at every destination.
    while at.size:
        places, first = np.unique(at, return_index=True) if not racing else (at, np.arange(at.size))
        if reduction == "none":
            result[places] = values[first]
        else:
            result[places] = flush(_COMBINE[reduction](flush(result[places]), flush(values[first])))
        at, values = np.delete(at, first), np.delete(values, first)
    if reduction == "mean":
        count = (counts + 1).astype(result.dtype)
        result = result / count if result.dtype.kind == "f" else np.floor_divide(result, count)
    return result.reshape(x.shape)


def _plan(rank_one: bool, call: Call, device: Device) -> Plan:
    (x, index, updates), (y,) = operands(call)
    reduction, found, at = call.attrs.get("reduction", "add"), _addressing(call), _destinations(call)
    check_loops(collisions := int(np.bincount(at[at >= 0]).max(initial=0)), device)
    shader: dict[str, Any] = found.shader() | {
        "working": FORMATS["uint32"] if reduction == "none" else x.format.working,
        "tensors": {"x": x, "indices": index.seen_as(found.first), "updates": updates, "y": y},
        "scratch": {"heads": Scratch.of(0, "atomic<u32>", y.view.size, 4), "next": Scratch.of(1, "u32", at.size, 4)},
        "reduction": reduction,
        "rank_one": rank_one,
    }
    stages = (("link", at.size), ("combine", y.view.size))
    shader |= {"steps": collisions, "work": at.size + y.view.size}
    passes = (per_element(stage, "move/scatter.wgsl", count, stage=stage, **shader) for stage, count in stages if count)
    return Plan(tuple(passes), ownership=Ownership((y.view.size,), (64,)))


def _has_scalar_updates(call: Call, _: Device) -> bool:
    windows, indexed = call.attrs["update_window_dims"], call.attrs["scatter_dims_to_operand_dims"]
    return call.specs[0].rank == 1 and not windows and indexed == (0,)


def _routes(has_rank_one: bool) -> Iterator[Route]:
    yield host_route("in_order", "applies the updates to each place in order", partial(_on_host, False), gaps=SUM_GAPS)
    summary = "all updates read the data before any writes, as in `y[i] += u`"
    yield host_route("racing", summary, partial(_on_host, True), pitfall="lost_update")
    if has_rank_one:
        summary = "the same lists, with each index as its own destination"
        scalars = Need("scalar updates into rank one", _has_scalar_updates)
        yield Route("rank_one", "wgpu", summary, partial(_plan, True), (scalars,), SUM_GAPS)
    summary = "updates link into a list for each destination, which one thread then combines"
    yield Route("linked_lists", "wgpu", summary, partial(_plan, False), gaps=SUM_GAPS, is_fallback=True)


def _op(
    name: str, summary: str, formula: str, indexing: Indexing, attributes: tuple[Attribute, ...], *samples: Case
) -> Op:
    """An op without the attribute `reduction` adds."""
    return moving_op(
        name,
        summary,
        formula,
        inputs=("data", "indices", "updates"),
        attributes=attributes,
        infer=partial(_infer, indexing),
        reference=partial(_reference, indexing),
        bound=partial(_bound, indexing),
        derivative=partial(derivatives.scattered, indexing.gather),
        terms=Terms(
            feeds=lambda call, output: {0: np.array([output]), 2: np.flatnonzero(_destinations(call) == output)}
        ),
        structure=indexing,
        routes=tuple(_routes(has_rank_one=attributes is stablehlo.ATTRIBUTES)),
        samples=samples,
        inplace=True,
    )


def _check_updates(updates: Spec, shape: Shape) -> None:
    if updates.shape != shape:
        raise shape_error(f"For these indices, updates needs the shape {list(shape)}; it has {list(updates.shape)}.")


def _samples(data: Shape, index: Any, updates: Shape, **attrs: Any) -> list[Case]:
    normal = fixture("normal", data), index, fixture("normal", updates, seed=1)
    return [
        *(case(reduction, *normal, reduction=reduction, **attrs) for reduction in ("add", "mul", "mean")),
        *(case(reduction, data, index, updates, reduction=reduction, **attrs) for reduction in ("none", "max", "min")),
    ]


OPS = (
    _op(
        "scatter_elements",
        "Writes or combines one update for each index. Without a reduction, the last of several wins.",
        "y[i, indices[i, j]] ← updates[i, j]",
        Indexing(
            lambda x, index, updates, axis: _check_updates(updates, check_along_axis(x, index, axis)),
            lambda _, index, updates, axis: (element_coordinates(index, axis), updates),
            lambda y, index, _, axis: along_axis(y, index, axis),
            lambda b, y, index, _, axis: b.gather_elements(y, index, axis=axis),
        ),
        (Attribute("axis", "int", 0), _REDUCTION),
        *_samples((24, 40), indices((24, 30), -40, 40), (24, 30), axis=1),
    ),
    _op(
        "scatter_nd",
        "Writes or combines a slice for each vector of coordinates.",
        "y[indices[i, 0], indices[i, 1], …] ← updates[i]",
        Indexing(
            lambda x, index, updates: _check_updates(updates, check_vectors(x, index)),
            lambda _, index, updates: (vector_coordinates(index), updates),
            lambda y, index, _: by_vectors(y, index),
            lambda b, y, index, _: b.gather_nd(y, index),
        ),
        (_REDUCTION,),
        *_samples((24, 40), indices((30, 1), -24, 24, "int32"), (30, 40)),
    ),
    _op(
        "scatter",
        "StableHLO's scatter: it adds, duplicates accumulate, and what lands out of range is skipped.",
        "y[indices[i] + w] += updates[i, w]",
        Indexing(stablehlo.check, stablehlo.coordinates, stablehlo.addressing, stablehlo.gather_windows),
        stablehlo.ATTRIBUTES,
        case(
            "rows",
            fixture("normal", (24, 40)),
            indices((30, 1), -2, 27),
            fixture("normal", (30, 40), seed=1),
            update_window_dims=[1],
        ),
        case("scalars", (16,), indices((40, 1), -2, 19), (40,)),
        case(
            "windows",
            (5, 6),
            indices((2, 7), -2, 7),
            (2, 7, 3),
            update_window_dims=[0, 2],
            inserted_window_dims=[],
            scatter_dims_to_operand_dims=[1, 0],
            index_vector_dim=0,
        ),
    ),
)
