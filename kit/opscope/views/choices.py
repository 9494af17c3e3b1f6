"""What the Explorer's controls offer for an op, and which choices survive a change of op."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..errors import OpscopeError
from ..ops import OPS, Attribute, Op
from ..ops.calls import make_call
from ..runner.request import make_case
from ..tensors import FORMATS, KINDS, LAYOUTS, Case
from ..tensors.tolerance import PRESETS
from .browser import device_options
from .controls import Controls, plain

# Each with its words in a notice. A choice can rest only on those before it.
_CARRIED = {
    "dtype": "dtype {}",
    "kind": "input {}",
    "seed": "seed {}",
    "shape": "shape {}",
    "attrs": "the attributes",
    "layout": "layout {}",
    "inplace": "in place",
}


def _applies(controls: Controls, op: Op, base: Case) -> bool:
    try:
        make_call(*controls.case(op, base))
    except OpscopeError:
        return False
    return True


def carried_over(chosen: Controls, fresh: Controls, op: Op, base: Case) -> tuple[Controls, list[str]]:
    """`fresh` with each earlier choice that applies to the op's case, and the others in words."""
    wanted = {name: value for name in _CARRIED if (value := getattr(chosen, name))}
    if _applies(whole := replace(fresh, **wanted), op, base):
        return whole, []
    lost = []
    for name, value in wanted.items():
        # An op with fewer inputs takes the first shape.
        tries: Iterable[Any] = dict.fromkeys([value, value.partition(";")[0]]) if isinstance(value, str) else [value]
        if kept := next((one for each in tries if _applies(one := replace(fresh, **{name: each}), op, base)), None):
            fresh = kept
        else:
            lost.append(_CARRIED[name].format(value))
    return fresh, lost


@lru_cache(maxsize=64)
def _dtypes(op: Op) -> list[str]:
    """Those in which the op's first sample opens. A user's function has no sample."""
    # A format with no zero fails only once a graph's nodes are built.
    names = [name for name, one in FORMATS.items() if one.kind in op.kinds and not (op.is_composite and one.min > 0)]
    if OPS.get(op.name) is not op:
        return names
    sample = make_case(op.samples[0])[1]
    return [name for name in names if _applies(replace(Controls.of(op, sample, "numpy"), dtype=name), op, sample)]


def control_options(op: Op) -> dict[str, Any]:
    """The choices that the controls offer, all taken from the registries."""
    return {
        "ops": [(one.name, one.family, one.formula, " ".join((one.summary, *one.aliases))) for one in OPS.values()],
        "kinds": [kind for kind in KINDS if kind not in ("values", "cycle", "bits")],
        "layouts": list(LAYOUTS),
        "devices": device_options(),
        "tolerances": list(PRESETS),
        "dtypes": _dtypes(op),
        "inplace": op.inplace,
        "isExpression": op.is_expression,
        "attributes": [_attribute(attribute) for attribute in op.attributes],
    }


def _attribute(attribute: Attribute) -> dict[str, Any]:
    choices = list(FORMATS) if attribute.kind == "dtype" else list(attribute.choices)
    default = None if attribute.required else plain(attribute.read(None))
    return {"name": attribute.name, "kind": attribute.kind, "default": default, "choices": choices}
