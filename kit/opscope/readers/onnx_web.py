"""The operator tests of ONNX Runtime Web and ONNX.js: `*.jsonc`."""

from typing import Any

import numpy as np

from ..accuracy import Tolerance
from ..cases import Case, Expected, Fixture, fixture
from ..ops import op_named
from .document import Node
from .operands import as_in_onnx, by_position, from_old_opset

# Their runner allows an absolute error of 1e-3 or a ratio of 1.00001, and assumes this opset.
_TOLERANCE = Tolerance(abs=1e-3, rel=1e-5)
_DEFAULT_OPSET = 7


def recognises(root: Node) -> bool:
    return isinstance(root.value, list) and any(
        isinstance(group, dict) and "cases" in map(str.lower, group) for group in root.value
    )


def read(root: Node) -> list[Case]:
    return [_case(group, entry) for group in root.items() for entry in group["cases"].items()]


def _tensor(node: Node) -> Fixture | None:
    node.others("data", "dims", "type")
    if node.get("data") is None and node.get("dims") is None:
        return None
    with node.blamed():
        recipe = fixture("values", node["dims"].value, dtype=node["type"].text(), values=node["data"].value)
        np.asarray(recipe)
    return recipe


def _case(group: Node, entry: Node) -> Case:
    name = " / ".join(named.text() for node in (group, entry) if (named := node.get("name")))
    entry = entry.labelled(name)
    extras = group.others("name", "operator", "attributes", "opset", "opsets", "cases") | entry.others(
        "name", "inputs", "outputs"
    )
    attrs = (
        {item["name"].text(): item["data"].value for item in listed.items()}
        if (listed := group.get("attributes"))
        else {}
    )
    inputs, outputs = ([_tensor(node) for node in entry[side].items()] for side in ("inputs", "outputs"))
    expected = tuple(
        y and Expected(y.format, y.shape, y, _TOLERANCE if y.format.is_float else Tolerance()) for y in outputs
    )
    details: dict[str, Any] = {"name": name, "file": str(group.file), "extras": extras, "expected": expected}
    op = op_named(group["operator"].text())
    if op is None:
        return Case(group["operator"].text(), tuple(filter(None, inputs)), attrs=attrs, **details)
    if not op.inputs[-1].endswith("*") and len(inputs) > len(op.inputs):
        details["notes"] = (
            f"The file gives {len(inputs)} inputs; {op.name} takes {len(op.inputs)}, and the rest are ignored.",
        )
        inputs = inputs[: len(op.inputs)]
    with entry.blamed():
        tensors, attrs = by_position(op, inputs, from_old_opset(op, attrs, _opset(group)))
    return Case(op.name, tensors, attrs=as_in_onnx(op, attrs, len(outputs)), **details)


def _opset(group: Node) -> int:
    given = group.get("opset") or group.get("opsets")
    if given is None:
        return _DEFAULT_OPSET
    first = given.items()[0] if isinstance(given.value, list) and given.value else given
    return int((first["version"] if isinstance(first.value, dict) else first).number())
