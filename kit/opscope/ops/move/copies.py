"""The ops that are copies between views. Each says which views go where, and the same routes do the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ...devices import Device, Ownership, Plan
from ...tensors import Array, Case, Shape, View
from ..attributes import REQUIRED, Attribute, axes_in, axis_in
from ..elementwise.routes import fusion
from ..op import Call, Need, Op, Route, Spec, operands
from ..route import host_route
from ..shader import per_element, pieces
from ..shape_rules import shared_format
from . import derivatives, shapes
from .shared import case, moving_op

Views = Sequence[View]


@dataclass(frozen=True)
class Copy:
    """From a view of an input's storage to a view of an output's, of the same shape."""

    source: View
    target: View
    input: int = 0
    output: int = 0


# From the views of the inputs and of the outputs, and the attributes, to the copies in order.
Copier = Callable[..., Sequence[Copy]]


def _copies_of(copier: Copier, call: Call) -> list[Copy]:
    inputs, outputs = operands(call)
    found = copier([x.view for x in inputs], [y.view for y in outputs], **call.attrs)
    # In place, the first input is already where it belongs.
    return [copy for copy in found if copy.source.size and not (call.inplace and copy.input == 0)]


def _on_host(copier: Copier, call: Call, *_: object) -> tuple[Array, ...]:
    outputs = [np.empty(y.size, y.format.dtype) for y in call.outputs]
    for copy in _copies_of(copier, replace(call, case=replace(call.case, inplace=False))):
        copy.target.over(outputs[copy.output])[...] = copy.source.over(call.inputs[copy.input].storage)
    return tuple(y.reshape(spec.shape) for y, spec in zip(outputs, call.outputs, strict=True))


def _plan(copier: Copier, flat: bool, call: Call, device: Device) -> Plan:
    (inputs, outputs), passes, width = operands(call), [], 1
    for copy in _copies_of(copier, call):
        tensors = {"x": inputs[copy.input].seen_as(copy.source), "y": outputs[copy.output].seen_as(copy.target)}
        for _, piece in pieces(tensors, device.max_binding_bytes):
            count = piece["y"].view.size
            aligned = all(t.view.offset % 4 == 0 and t.format.bits <= 32 for t in piece.values()) and count % 4 == 0
            width = 4 if flat and aligned else 1
            piece = {name: replace(t, vector=width == 4) for name, t in piece.items()}
            passes.append(per_element("copy", "move/copy.wgsl", count // width, tensors=piece, vector=width == 4))
    known = len(passes) == 1 and not call.inplace
    return Plan(tuple(passes), ownership=Ownership((call.outputs[0].size,), (64 * width,)) if known else None)


def _routes(copier: Copier, *, rank_one_only: bool = False) -> Iterator[Route]:
    def flat(call: Call, _: Device) -> bool:
        if rank_one_only:
            return all(x.view.strides == (1,) for x in call.inputs)
        return all(copy.source.is_contiguous and copy.target.is_contiguous for copy in _copies_of(copier, call))

    def detail(call: Call) -> str:
        last = _copies_of(copier, call)[-1:]
        return fusion({"source": last[0].source, "target": last[0].target}) if last else "there is nothing to copy"

    text = "rank one and a stride of 1" if rank_one_only else "a source and a destination that are both contiguous"
    yield host_route("strided", "copies between strided views", partial(_on_host, copier), detail=detail)
    summary = "copies a flat run, four elements at once where they are aligned"
    yield Route("contiguous", "wgpu", summary, partial(_plan, copier, True), (Need(text, flat),), detail=detail)
    summary = "a thread for each element, which it finds through the strides"
    yield Route("strided", "wgpu", summary, partial(_plan, copier, False), detail=detail, is_fallback=True)


def _op(
    name: str,
    summary: str,
    shape: Callable[..., Shape | list[Shape]],
    reference: Callable[..., Any],
    copier: Copier,
    samples: tuple[Case, ...],
    *attributes: Attribute,
    inputs: tuple[str, ...] = (),
    **more: Any,
) -> Op:
    """By default the inputs are the data and, as in ONNX, each list of numbers."""
    inputs = inputs or ("data", *(a.name if a.required else f"{a.name}?" for a in attributes if a.kind == "ints"))

    def infer(*specs: Spec, **attrs: Any) -> list[Spec]:
        found = shape(*(spec.shape for spec in specs), **attrs)
        return [Spec(one, shared_format(*specs)) for one in (found if isinstance(found, list) else [found])]

    arguments = dict.fromkeys([*(n.rstrip("?*") for n in inputs), *(a.name for a in attributes[:1])])
    formula, routes = f"{name}({', '.join(arguments)})", _routes(copier, rank_one_only=name.startswith("dynamic"))
    more |= {
        "inputs": inputs,
        "attributes": attributes,
        "samples": samples,
        "routes": tuple(routes),
        "structure": copier,
    }
    return moving_op(name, summary, formula, infer=infer, reference=reference, **more)


def _viewed(view: Callable[..., View]) -> Copier:
    """An op whose output is one view of its input, in order."""

    def copier(inputs: Views, _: Views, **attrs: Any) -> list[Copy]:
        source = view(inputs[0], **attrs)
        return [Copy(source, View.contiguous(source.shape))]

    return copier


def _reshaping(name: str, summary: str, shape: Callable[..., Shape], *rest: Any, **more: Any) -> Op:
    def reference(x: Array, **attrs: Any) -> Array:
        return x.reshape(shape(x.shape, **attrs))

    copier = _viewed(lambda view, **_: view)
    return _op(name, summary, shape, reference, copier, *rest, derivative=derivatives.reshaped, **more)


def _slices(box: Sequence[range]) -> tuple[slice, ...]:
    return tuple(
        slice(part.start, part.stop if part.stop >= 0 else None, part.step) if part else slice(0) for part in box
    )


def _boxed(name: str, summary: str, box: Callable[..., list[range]], *rest: Any, **more: Any) -> Op:
    return _op(
        name,
        summary,
        lambda old, **attrs: tuple(map(len, box(old, **attrs))),
        lambda x, **attrs: x[_slices(box(x.shape, **attrs))],
        _viewed(lambda view, **attrs: view.boxed(box(view.shape, **attrs))),
        *rest,
        **more,
    )


def _flipped(old: Shape, axes: Shape | None) -> list[range]:
    flipped = axes_in(len(old), axes or range(len(old)))
    return [range(size)[:: -1 if axis in flipped else 1] for axis, size in enumerate(old)]


def _repeated(view: View, repeats: Shape) -> View:
    """Before each axis comes one that repeats it."""
    sizes = tuple(chain.from_iterable(zip(repeats, view.shape, strict=True)))
    return View(sizes, tuple(chain.from_iterable((0, stride) for stride in view.strides)), view.offset)


def _concatenate(inputs: Views, outputs: Views, axis: int) -> list[Copy]:
    axis = axis_in(len(inputs[0].shape), axis)
    parts = shapes.runs([x.shape[axis] for x in inputs])
    return [
        Copy(x, outputs[0].sliced(axis, part), input=i) for i, (x, part) in enumerate(zip(inputs, parts, strict=True))
    ]


def _split(inputs: Views, outputs: Views, axis: int, **_: Any) -> list[Copy]:
    return [Copy(copy.target, copy.source, output=copy.input) for copy in _concatenate(outputs, inputs, axis)]


def _split_shapes(old: Shape, **attrs: Any) -> list[Shape]:
    axis = axis_in(len(old), attrs["axis"])
    return [(*old[:axis], size, *old[axis + 1 :]) for size in shapes.split_sizes(old, **attrs)]


def _updated_shape(old: Shape, update: Shape, start_indices: Shape) -> Shape:
    shapes.clamped_box(old, start_indices, update)
    return old


def _updated(operand: Array, update: Array, start_indices: Shape) -> Array:
    result = operand.copy()
    result[_slices(shapes.clamped_box(operand.shape, start_indices, update.shape))] = update
    return result


def _update(inputs: Views, outputs: Views, start_indices: Shape) -> list[Copy]:
    window = outputs[0].boxed(shapes.clamped_box(inputs[0].shape, start_indices, inputs[1].shape))
    return [Copy(inputs[0], outputs[0]), Copy(inputs[1], window, input=1)]


def _required(name: str) -> Attribute:
    return Attribute(name, "ints", REQUIRED)


_AXES = Attribute("axes", "ints")

OPS = (
    _reshaping(
        "identity",
        "A copy.",
        lambda old: old,
        (case("a matrix", (24, 40)), case("three values", (3,)), case("scalar", ())),
    ),
    _reshaping(
        "reshape",
        "The same elements in another shape. A size of −1 is inferred, and 0 keeps the old one.",
        shapes.reshaped,
        (case("infer a size", (4, 6, 40), shape=[-1, 0, 8]), case("empty", (0, 3), shape=[3, 0], allowzero=1)),
        _required("shape"),
        Attribute("allowzero", "flag", 0),
    ),
    _reshaping(
        "flatten",
        "A matrix, with the axes before `axis` as its rows.",
        shapes.flattened,
        (case("rank 3", (24, 5, 8)),),
        Attribute("axis", "int", 1),
    ),
    _reshaping(
        "squeeze",
        "Drops axes of size 1.",
        shapes.squeezed,
        (case("all", (24, 1, 40, 1)), case("one", (1, 3, 1), axes=[-1])),
        _AXES,
    ),
    _reshaping(
        "unsqueeze",
        "Inserts axes of size 1.",
        shapes.unsqueezed,
        (case("two", (24, 40), axes=[0, -1]),),
        _required("axes"),
    ),
    _op(
        "transpose",
        "Permutes the axes; by default, reverses them.",
        lambda old, perm: tuple(old[axis] for axis in shapes.permutation(len(old), perm)),
        lambda x, perm: x.transpose(perm or None),
        _viewed(lambda view, perm: view.take(shapes.permutation(len(view.shape), perm))),
        (case("a matrix", (40, 24)), case("batched", (3, 4, 5), perm=[0, 2, 1])),
        Attribute("perm", "ints"),
        inputs=("data",),
        derivative=derivatives.transposed,
    ),
    _op(
        "expand",
        "Broadcasts against a shape.",
        shapes.expanded,
        lambda x, shape: np.broadcast_arrays(x, np.empty(shape, bool))[0],
        _viewed(lambda view, shape: view.broadcast(shapes.expanded(view.shape, shape))),
        (case("a column", (24, 1), shape=[2, 1, 40]),),
        _required("shape"),
        derivative=lambda b, g, *_, shape: g,
    ),
    _op(
        "tile",
        "Repeats the whole tensor along each axis.",
        shapes.tiled,
        lambda x, repeats: np.tile(x, repeats),
        _viewed(_repeated),
        (case("a matrix", (8, 7), repeats=[3, 5]),),
        _required("repeats"),
    ),
    _boxed(
        "slice",
        "A strided range along some axes. Starts and ends are clamped.",
        shapes.slice_box,
        (
            case("with steps", (50, 60), starts=[1, -1], ends=[999, -999], steps=[2, -1]),
            case("nothing", (3, 4), starts=[3], ends=[1]),
        ),
        _required("starts"),
        _required("ends"),
        _AXES,
        Attribute("steps", "ints"),
    ),
    _boxed(
        "reverse",
        "Reverses some axes; by default, all.",
        _flipped,
        (case("rows", (24, 40), axes=[1]), case("a vector", (5,))),
        _AXES,
        aliases=("flip",),
        inputs=("data",),
    ),
    _boxed(
        "dynamic_slice",
        "A slice of fixed sizes, whose starts are clamped so that it fits.",
        lambda old, start_indices, slice_sizes: shapes.clamped_box(old, start_indices, slice_sizes),
        (
            case("clamped", (30, 50), start_indices=[-2, 40], slice_sizes=[24, 40]),
            case("a vector", (16,), start_indices=[4], slice_sizes=[8]),
        ),
        _required("start_indices"),
        _required("slice_sizes"),
        inputs=("operand", "start_indices"),
    ),
    _op(
        "dynamic_update_slice",
        "Overwrites a slice, whose starts are clamped so that it fits.",
        _updated_shape,
        _updated,
        _update,
        (case("clamped", (24, 40), (9, 13), start_indices=[20, 5]), case("a vector", (16,), (8,), start_indices=[3])),
        _required("start_indices"),
        inputs=("operand", "update", "start_indices"),
        inplace=True,
    ),
    _op(
        "concat",
        "Joins the inputs along an axis.",
        lambda *old, axis: shapes.joined(old, axis),
        lambda *xs, axis: np.concatenate(xs, axis),
        _concatenate,
        (case("columns", (24, 17), (24, 0), (24, 23), axis=1), case("rows", (3, 5), (2, 5), axis=0)),
        Attribute("axis", "int", REQUIRED),
        inputs=("inputs*",),
    ),
    _op(
        "split",
        "Cuts along an axis, into given sizes or a number of equal parts.",
        _split_shapes,
        lambda x, **attrs: np.split(x, np.cumsum(shapes.split_sizes(x.shape, **attrs))[:-1], attrs["axis"]),
        _split,
        (case("uneven", (24, 40), axis=1, num_outputs=3), case("given sizes", (7, 3), split=[2, 0, 5])),
        Attribute("axis", "int", 0),
        Attribute("split", "ints"),
        Attribute("num_outputs", "int"),
        outputs=("outputs*",),
    ),
)
