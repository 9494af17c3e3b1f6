"""Every op, by each of its names."""

from dataclasses import replace

from ..errors import OpscopeError, unknown_name
from . import contract, convert, elementwise, generate, move, normalise, reduce, scan, window
from .op import Op

_FAMILIES = (reduce, scan, elementwise, normalise, contract, window, move, convert, generate)

OPS: dict[str, Op] = {
    op.name: replace(op, samples=tuple(replace(case, op=op.name) for case in op.samples))
    for family in _FAMILIES
    for op in family.OPS
}


def _key(name: str) -> str:
    return name.strip().lower().removeprefix("ai.onnx.").replace("_", "")


_BY_KEY = {_key(name): op for op in OPS.values() for name in (*op.aliases, op.name)}


def op_named(name: str) -> Op | None:
    """The op for its own name, ONNX's spelling of it, or an alias."""
    if _key(name) == "scatter" and name.strip() not in ("scatter", "SCATTER"):
        return OPS["scatter_elements"]  # ONNX's Scatter is the old name of this, and StableHLO's is another op.
    return _BY_KEY.get(_key(name))


def find_op(name: object) -> Op:
    if hasattr(name, "verdict"):
        raise OpscopeError("Expected an op or a Case, and got a Result. Pass its `.case`.", field="op")
    op = op_named(name) if isinstance(name, str) else None
    if op is None:
        raise OpscopeError(unknown_name("op", name, OPS, see="opscope.list_ops()"), field="op")
    return op
