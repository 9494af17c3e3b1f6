"""The attention kernel that never stores the scores. It is the middle step of the routes `flash` and `split_keys`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...devices import Device, Plan
from ...errors import UnsupportedError
from ..attributes import Attribute
from ..counts import Counts, accesses, counted
from ..op import Call, Op, Route, Spec, operands
from ..route import check_loops
from ..shader import RUN, Scratch, dispatch, groups, per_element, words_of

# A head's values are all kept in registers.
_LARGEST_HEAD = 256
# From this many scores on, unrolling is worth the time that it takes to compile.
_MANY_SCORES = 1 << 21
_BLOCK, _KEYS_OF_A_PART = 2, 32


def _window(attrs: Mapping[str, Any], tokens: int) -> dict[str, int]:
    """A window that has no end reaches past every token."""
    return {side: min(attrs[side], tokens) if attrs[side] >= 0 else tokens for side in ("left", "right")}


def _counts(is_split: bool, keys: int, rows: int, values: int) -> Counts:
    """Of a thread that takes so many keys for each of its `rows`. `values` is a key's and a value's size together."""
    shared = accesses("loads", keys * values, run=4, beside=keys * values if is_split else 1)
    own = accesses("loads", rows * values / 2, run=4, beside=values) + accesses("stores", rows * values / 2, run=4)
    arithmetic = keys * rows * (2 * values + 60)
    return shared + own + counted(turns=keys / _BLOCK, arithmetic=arithmetic, addresses=keys * values)


def _plan(is_split: bool, call: Call, device: Device) -> Plan:
    inputs, (y,) = operands(call)
    tensors = {name: x for name, x in zip(call.names, inputs, strict=True) if name in "qkv" or x.view.shape != (0,)}
    (batch, heads, queries, size), (_, key_heads, keys, width) = tensors["q"].view.shape, tensors["v"].view.shape
    if max(size, width) > _LARGEST_HEAD:
        raise UnsupportedError(f"needs heads of at most {_LARGEST_HEAD} values")
    if not y.view.size:
        return Plan(())
    if "mask" in tensors:
        tensors["mask"] = tensors["mask"].seen_as(tensors["mask"].view.broadcast((batch, heads, queries, keys)))
    matrices = {name: x.view for name, x in tensors.items() if name != "lengths"}
    walks = {f"{name}_row": view.take([2]).at(0) for name, view in matrices.items()}
    walks |= {f"{name}_column": view.take([3]).at(0) for name, view in matrices.items()}
    tensors |= {name: tensors[name].seen_as(view.take([0, 1])) for name, view in matrices.items()}
    threads, outputs, working = 8 if device.is_cpu else 64, batch * heads * queries, y.format.working
    # On a CPU, each load of a key is worth sharing among more queries. A GPU has no registers for that.
    is_large = device.is_cpu and not is_split and outputs * keys >= _MANY_SCORES
    rows = max(min(8, 1024 // (size + width), queries // threads), 1) if is_large else 1
    tiles = min(groups(keys, threads * _KEYS_OF_A_PART), 16) or 1 if is_split else groups(queries, threads * rows)
    parts = tiles * threads if is_split else 1
    check_loops(groups(keys, parts * _BLOCK) + parts, device)
    sizes = {"batch_heads": batch * heads, "heads": heads, "shared_by": heads // key_heads, "queries": queries}
    sizes |= {"keys": keys, "past": call.attrs["past"], "tiles": tiles, "parts": parts}
    shader: dict[str, Any] = {
        "working": working,
        "uniforms": sizes
        | _window(call.attrs, queries + keys)
        | words_of({name: call.attrs[name] for name in ("scale", "softcap")}, working),
        "scratch": {"partials": Scratch.of(0, "T", outputs * parts * (width + 2), working.size)} if is_split else {},
        "width": width,
    }
    first = dispatch(
        "parts" if is_split else "flash",
        "composites/flash.wgsl",
        outputs * tiles if is_split else batch * heads * tiles,
        tensors=tensors if is_split else tensors | {"y": y},
        walks=walks,
        # No load of a key waits for another, so a run of them counts as one step.
        steps=groups(keys, parts) * rows * groups(size + width, RUN),
        work=outputs * keys * (size + width),
        busy=None if is_split else groups(queries, rows),
        counts=_counts(is_split, groups(keys, parts), rows, size + width),
        size=size,
        rows=rows,
        block=_BLOCK,
        threads=threads,
        is_split=is_split,
        is_capped=call.attrs["softcap"] > 0,
        **shader,
    )
    if not is_split:
        return Plan((first,))
    merge = per_element("merge", "composites/merge_keys.wgsl", y.view.size, tensors={"y": y}, steps=4 * parts, **shader)
    return Plan((first, merge))


FUSED_ATTENTION = Op(
    "fused_attention",
    "Attention in one kernel.",
    "",
    family="attention",
    inputs=("q", "k", "v", "mask?", "lengths?"),
    fixed=("mask", "lengths"),
    attributes=(
        *(Attribute(name, "float") for name in ("scale", "softcap")),
        *(Attribute(name, "int") for name in ("past", "left", "right")),
    ),
    infer=lambda q, k, v, *_, **__: Spec((*q.shape[:3], v.shape[3]), q.format),
    # It runs only inside a route of `attention`, whose own reference judges it.
    reference=NotImplementedError,
    routes=tuple(Route(name, "wgpu", "", partial(_plan, name == "split_keys")) for name in ("flash", "split_keys")),
    samples=(),
    is_composite=True,
)
