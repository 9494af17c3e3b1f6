"""The shaders that multiply by quantised weights without unpacking them to memory."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from ...devices import Device, Plan
from ...tensors import FORMATS, View
from ..contract.routes import MANY_PRODUCTS, product_plan
from ..counts import accesses, counted
from ..op import Call, Need, Operand, Route, operands
from ..route import MANY, SUM_GAPS, check_loops
from ..shader import dispatch, groups

# The weights of a column that one turn of the loop takes.
_CHUNK = 32


def _given(call: Call) -> tuple[dict[str, Operand], Operand]:
    inputs, (y,) = operands(call)
    return {name: x for name, x in zip(call.names, inputs, strict=True) if not call.op.lacks(name, x.view.shape)}, y


def _packed_plan(call: Call, device: Device) -> Plan:
    (tensors, y), terms, columns, bits = _given(call), call.attrs["K"], call.attrs["N"], call.attrs["bits"]
    if not (rows := y.view.size // columns):
        return Plan(())
    a, b, chunk = tensors["a"], tensors["b"], min(_CHUNK, call.attrs["block_size"])
    check_loops(groups(terms, chunk), device)
    last = len(a.view.shape) - 1
    tensors["a"] = a.seen_as(a.view.take(range(last)))
    tensors["b"] = Operand(b.buffer, FORMATS["uint32"], View.contiguous([b.view.size // 4]).at(b.view.offset // 4))
    threads, is_large = 8 if device.is_cpu else 64, rows * columns * terms >= 16 * MANY
    tall = min(8, 1 << rows.bit_length() - 1) if is_large else 1
    wide = 4 if is_large and device.is_cpu else 1
    blocks = groups(terms, call.attrs["block_size"])
    step = dispatch(
        "packed",
        "composites/packed.wgsl",
        groups(rows, tall) * groups(columns, wide * threads),
        working=y.format.working,
        tensors=tensors | {"y": y},
        walks={"a_along": a.view.take([last]).at(0)},
        uniforms={"rows": rows, "columns": columns, "terms": terms, "blocks": blocks},
        steps=terms * tall * wide,
        work=rows * columns * terms,
        counts=accesses("loads", terms * wide * bits / 32, beside=terms)
        + accesses("loads", terms * tall, beside=0)
        + counted(turns=terms / chunk, arithmetic=terms * wide * (4 + 2 * tall), addresses=terms * tall),
        bits=bits,
        block_size=call.attrs["block_size"],
        chunk=chunk,
        is_ragged=terms % chunk > 0,
        tall=tall,
        wide=wide,
        threads=threads,
    )
    return Plan((step,))


def _has_whole_words(call: Call, _: Device) -> bool:
    return call.inputs[1].view.is_contiguous and call.inputs[1].view.offset % 4 == 0


_NOT_IN_PLACE = Need("an output of its own", lambda call, _: not call.inplace)
PACKED = Route(
    "packed",
    "wgpu",
    "unpacks a word of weights in registers, and scales each block's sum once",
    _packed_plan,
    (Need("contiguous weights that start at a whole word", _has_whole_words), _NOT_IN_PLACE),
    SUM_GAPS,
)


def _integer_plan(kernel: str, call: Call, device: Device) -> Plan:
    tensors, y = _given(call)
    *batch, rows, columns = y.view.shape
    terms, axes = tensors["a"].view.shape[-1], range(len(batch))
    shapes = {"a": (*batch, rows, terms), "b": (*batch, terms, columns)}
    walks: dict[str, View] = {}
    for name, x in tensors.items():
        is_column = name == "a_zero_point" and len(x.view.shape) == 1
        view = replace(x.view, shape=(*x.view.shape, 1), strides=(*x.view.strides, 0)) if is_column else x.view
        view = view.broadcast(shapes[name[0]])
        walks |= {f"{name}_row": view.take([len(batch)]).at(0), f"{name}_column": view.take([len(batch) + 1]).at(0)}
        tensors[name] = x.seen_as(view.take(axes))
    sizes = {"batch": math.prod(batch), "row": rows, "column": columns, "k": terms}
    shader: dict[str, Any] = {"tensors": tensors | {"y": y}, "walks": walks, "operands": "composites/zero_points.wgsl"}
    return product_plan(kernel, sizes, y.format, device, uniforms={}, **shader)


_MATRICES = Need("factors of at least two axes", lambda call, _: min(x.rank for x in call.specs[:2]) > 1)
INTEGER_ROUTES = tuple(
    Route(name, "wgpu", f"{how}, and subtracts the zero points as it loads", partial(_integer_plan, name), needs)
    for name, how, needs in (
        ("naive", "a thread makes one output", (_MATRICES,)),
        ("tiled", "a workgroup stages tiles in shared memory", (_MATRICES,)),
        ("registers", "a thread keeps up to 64 outputs in registers", (_MATRICES, MANY_PRODUCTS)),
    )
)
