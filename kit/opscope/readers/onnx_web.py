"""The operator tests of ONNX Runtime Web and ONNX.js: `*.jsonc`."""

from typing import Any

from ..cases import Case, Expected, Fixture, Tolerance, parse_shape
from ..errors import near_miss, plain
from ..ops import op_named
from .document import Node
from .operands import as_in_onnx, by_position, from_old_opset, respelt
from .recipes import stated_recipe

# Their runner allows an absolute error of 1e-3 or a ratio of 1.00001, and assumes this opset.
_TOLERANCE = Tolerance(abs=1e-3, rel=1e-5)
_DEFAULT_OPSET = 7


def recognises(root: Node) -> bool:
    """A list of groups, or one alone. One telling key is enough, so that a slip in the other is reported."""
    if isinstance(root.value, dict):
        return {"operator", "cases"} <= set(map(plain, root.value))
    groups = [group for group in root.value if isinstance(group, dict)] if isinstance(root.value, list) else []
    return any(
        "cases" in map(plain, group) or ("operator" in map(plain, group) and near_miss("cases", group))
        for group in groups
    )


def read(root: Node) -> list[Case]:
    groups = [root] if isinstance(root.value, dict) else root.items()
    return [_case(group, entry) for group in groups for entry in group["cases"].items()]


def _tensor(node: Node) -> Fixture | None:
    node.others("data", "dims", "type")
    if node.get("data") is None and node.get("dims") is None:
        return None
    with node.blamed():
        shape = parse_shape(node["dims"].value)
        return stated_recipe("values", shape, node["type"].text(), {"values": node["data"].value})


def _attributes(group: Node) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for item in listed.items() if (listed := group.get("attributes")) else ():
        if (name := item["name"].text()) in attrs:
            raise item.error(f"the attribute {name!r} appears twice. Keep one.")
        attrs[name] = item["data"].value
    return attrs


def _case(group: Node, entry: Node) -> Case:
    name = " / ".join(named.text() for node in (group, entry) if (named := node.get("name")))
    entry = entry.labelled(name)
    extras = group.others("name", "operator", "attributes", "opset", "opsets", "cases") | entry.others(
        "name", "inputs", "outputs"
    )
    attrs = _attributes(group)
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
        if len(own := dict(respelt(op, attrs.items()))) < len(attrs):
            raise group["attributes"].error("an attribute appears twice, in two spellings. Keep one.")
        tensors, attrs = by_position(op, inputs, from_old_opset(op, own, _opset(group)))
    return Case(op.name, tensors, attrs=as_in_onnx(op, attrs, len(outputs)), **details)


def _opset(group: Node) -> int:
    given = group.get("opset") or group.get("opsets")
    if given is None:
        return _DEFAULT_OPSET
    first = given.items()[0] if isinstance(given.value, list) and given.value else given
    return (first["version"] if isinstance(first.value, dict) else first).whole()
