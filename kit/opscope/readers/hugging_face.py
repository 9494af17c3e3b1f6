"""The `test.json` files of the Hugging Face WebGPU kernels."""

from pathlib import Path
from typing import Any

import numpy as np

from ..accuracy import Tolerance
from ..cases import Case, Expected, Fixture, fixture, parse_shape
from ..errors import near_miss
from ..formats import format_of
from ..ops import OPS, Op, op_named
from .document import Node, read_json
from .operands import as_in_onnx, by_name

SIBLINGS = ("metadata.json", "manifest.json")
VERSION = 1
_MAX_REFERENCES = 32


def read(root: Node, op: str | None) -> list[Case]:
    root.others("cases", "usageCase", "fixtureArrays")
    if (version := root.get("opscopeVersion")) and version.number() > VERSION:
        raise version.error(f"this opscope reads version {VERSION}. Upgrade it to read the file.")
    entries = root["cases"].items()
    name = op or _op_name(root)
    return [_case(entry, root, name, f"case {number}") for number, entry in enumerate(entries)]


def _op_name(root: Node) -> str:
    if named := root.get("op"):
        return named.text()
    path = root.file.resolve()
    for sibling in (path.with_name(name) for name in SIBLINGS):
        document = read_json(sibling) if sibling.is_file() else None
        if isinstance(document, dict) and isinstance(document.get("name"), str):
            return str(document["name"])
    stem = path.name.removesuffix(path.suffix).removesuffix("test").rstrip("._-")
    upstream = [path.parents[2].name] if path.parent.parts[-2:] == ("build", "webgpu") else []
    for candidate in (*upstream, stem, path.parent.name):
        if op_named(candidate):
            return candidate
    if upstream or (stem and path.stem.endswith(".test")):
        return upstream[0] if upstream else stem
    guess = near_miss(stem, OPS)
    raise root.error(
        f"the file does not say which op it tests. Pass op={guess or 'reduce_mean'!r}, or --op, with its name."
    )


def _case(entry: Node, root: Node, op_name: str, fallback_name: str) -> Case:
    name = (named.text() if (named := entry.get("name")) else "") or fallback_name
    entry = entry.labelled(name)
    extras = entry.others("name", "inputs", "outputs", "attrs", "tolerance", "relTolerance", "skipGpu")
    if skip := entry.get("skipGpu"):
        extras["skipGpu"] = skip.value
    inputs = {key: _tensor(node, root) for key, node in entry["inputs"].entries().items()}
    attrs = {key: node.value for key, node in given.entries().items()} if (given := entry.get("attrs")) else {}
    details: dict[str, Any] = {"name": name, "file": str(root.file), "extras": extras}
    op = op_named(op_name)
    if op is None:
        return Case(op_name, tuple(inputs.values()), attrs=attrs, **details)

    with entry.blamed():
        variadic = op.inputs[-1].endswith("*")
        names = op.input_names(len(inputs) if variadic else len(op.inputs))
        placed = by_name(list(inputs), names, len(names) if variadic else sum("?" not in n for n in op.inputs))
        constants = [(n, inputs[key]) for n, key in placed.items() if op.attribute(n)]
        attrs = op.given_attrs([*constants, *attrs.items()])
        attrs = as_in_onnx(op, attrs, outputs=len(entry["outputs"].entries()))
    tensors = tuple(inputs[key] for n, key in placed.items() if not op.attribute(n))
    own_waves = any(x.kind == "waves" for x in tensors) and not root.get("opscopeVersion")
    expected, notes = _outputs(entry, root, op, own_waves)
    return Case(op.name, tensors, attrs=attrs, expected=expected, notes=notes, **details)


def _outputs(entry: Node, root: Node, op: Op, own_waves: bool) -> tuple[tuple[Expected | None, ...], tuple[str, ...]]:
    nodes = entry["outputs"].entries()
    repeats = op.outputs[0].endswith("*")
    names = list(nodes) if repeats else list(op.outputs)
    with entry["outputs"].blamed():
        placed = by_name(list(nodes), names, len(names) if repeats else 1)
    expected: list[Expected | None] = [None] * (max(map(names.index, placed), default=-1) + 1)
    notes: tuple[str, ...] = ()
    for name, key in placed.items():
        node = nodes[key]
        node.others("dtype", "shape", "data", "tolerance", "relTolerance", "allowNaN")
        absolute, relative = (node.get(part) or entry.get(part) for part in ("tolerance", "relTolerance"))
        with node.blamed():
            number_format, shape = format_of(node["dtype"].text()), parse_shape(node["shape"].value)
            parts = {part: given.number() for part, given in (("abs", absolute), ("rel", relative)) if given}
            tolerance = Tolerance(**parts) if parts else None
        values = _tensor(node, root) if node.get("data") else None
        in_order = values is None and tolerance == Tolerance() and number_format.is_float
        if values is not None and own_waves:
            values = None
            notes = (
                "The stored output cannot be reproduced, because the weights of fillFloat32 are not published, "
                "so the case is judged by the reference.",
            )
        expected[names.index(name)] = Expected(number_format, shape, values, tolerance, in_order)
    return tuple(expected), notes


def _tensor(node: Node, root: Node) -> Fixture:
    data = _resolved(node["data"], root)
    if isinstance(data.value, list):
        kind, params = "values", {"values": data.value}
    else:
        kind = data["kind"].text()
        params = {key: _resolved(value, root).value for key, value in data.entries().items() if key.lower() != "kind"}
    with node.blamed():
        recipe = fixture(kind, node["shape"].value, dtype=node["dtype"].text(), **params)
        # A recipe's faults show on a single element; only a list of values must be seen whole.
        np.asarray(
            recipe if recipe.kind == "values" else fixture(kind, min(recipe.size, 1), dtype=recipe.format, **params)
        )
    return recipe


def _resolved(node: Node, root: Node) -> Node:
    for _ in range(_MAX_REFERENCES):
        if not isinstance(node.value, dict) or "$ref" not in node.value:
            return node
        pointer = node["$ref"].text()
        arrays = table.entries() if (table := root.get("fixtureArrays")) else {}
        name = pointer.removeprefix("#/fixtureArrays/").replace("~1", "/").replace("~0", "~")
        if not pointer.startswith("#/fixtureArrays/") or name not in arrays:
            guess = near_miss(name, arrays)
            hint = f"Did you mean '#/fixtureArrays/{guess}'?" if guess else "It must be '#/fixtureArrays/NAME'."
            raise node.error(f"$ref {pointer!r} points at nothing in this file. {hint}")
        node = arrays[name]
    raise node.error(f"$ref leads through more than {_MAX_REFERENCES} others, or in a circle.")


def is_sibling(path: Path) -> bool:
    return path.name.lower() in SIBLINGS
