"""The `test.json` files of the Hugging Face WebGPU kernels, and the keys that saved cases add to them."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from .. import limits
from ..cases import LAYOUTS, Case, Expected, Fixture, Input, Shape, Tolerance, ToleranceSpec, check_size, parse_shape
from ..cases.tolerance import PRESETS
from ..errors import near_miss, plain, unknown_name
from ..files import is_within
from ..formats import format_of
from ..ops import OPS, Op, op_named
from ..plans import View
from .document import Node, read_json
from .operands import as_in_onnx, by_name, respelt
from .recipes import SPELT_OUT, stated_recipe
from .references import References

SIBLINGS = ("metadata.json", "manifest.json")
VERSION = 1
# Only a file with a version gives these keys a meaning; in others they are extras.
_OWN_KEYS = ("op", "layout", "inplace", "caseTolerance", "notes", "note", "extras")
_ACTIVE_KEYS = ("layout", "inplace", "caseTolerance")
_OTHER_WORDS_FOR_ATTRS = ("params", "parameters", "kwargs", "options")
NO_EFFECT = "These keys of the file have no effect"
_INPUT_KEYS = ("dtype", "shape", "data", "strides")
_OUTPUT_KEYS = ("dtype", "shape", "data", "tolerance", "relTolerance", "allowNaN", "leftToRight", "loose")


def read(root: Node, op: str | None) -> list[Case]:
    if (version := root.get("opscopeVersion")) and version.whole() > VERSION:
        raise version.error(
            f"the file has version {version.value}; this opscope reads version {VERSION}. Upgrade it to read the file."
        )
    for key in root.others("cases", "usageCase", "fixtureArrays", "op", "opscopeVersion"):
        if plain(key) in ("tolerance", "reltolerance", "attrs"):
            raise root.error(f"{key!r} has no effect here. Put it in each case.")
    references = References(root)
    references.check_total(root["cases"])
    entries = root["cases"].items()
    own_ops = [entry.get("op") if version else None for entry in entries]
    shared = "" if all(own_ops) else op or _op_name(root)
    return [
        _case(entry, root, references, own.text() if own else shared, f"case {number}")
        for number, (entry, own) in enumerate(zip(entries, own_ops, strict=True))
    ]


def _op_name(root: Node) -> str:
    if named := root.get("op"):
        return named.text()
    path = Path(os.path.abspath(root.file))  # noqa: PTH100  A link goes by its own name, as in a download cache.
    for sibling in (path.with_name(name) for name in SIBLINGS):
        document = read_json(sibling) if is_within(sibling, path.parent) and sibling.is_file() else None
        if isinstance(document, dict) and (named := Node(document, sibling).get("name")):
            return named.text()
    stem = re.sub(r"(?i)[._ -]*test$", "", path.stem)
    upstream = [path.parents[2].name] if path.parent.parts[-2:] == ("build", "webgpu") else []
    for candidate in (*upstream, stem, path.parent.name):
        if op_named(candidate):
            return candidate
    if upstream or (stem and path.stem.lower().endswith(".test")):
        return upstream[0] if upstream else stem
    guess = near_miss(stem, OPS)
    hint = f", perhaps {guess!r}" if guess else ""
    raise root.error(f'the file does not say which op it tests. Pass op= or --op, or add an "op" key{hint}.')


def _case(entry: Node, root: Node, references: References, op_name: str, fallback_name: str) -> Case:
    name = (named.text() if (named := entry.get("name")) else "") or fallback_name
    entry = entry.labelled(name)
    own_keys = _OWN_KEYS if root.get("opscopeVersion") else ()
    extras = entry.others("name", "inputs", "outputs", "attrs", "tolerance", "relTolerance", "skipGpu", *own_keys)
    extras |= {key: kept.value for key in ("skipGpu", "note") if (kept := entry.get(key))}
    given = entry["inputs"].entries()
    with entry["inputs"].blamed():
        limits.ITEMS.check(len(given), f"their number, {len(given):,},")
    inputs = {key: _input(node, references) for key, node in given.items()}
    stated = listed.entries() if (listed := entry.get("attrs")) else {}
    attrs = {key: references.resolved(node).value for key, node in stated.items()}
    unused = _unused(entry)
    extras |= unused
    details: dict[str, Any] = {"name": name, "file": str(root.file), "extras": extras}
    if own_keys:
        details |= _own_details(entry, extras)
    op = op_named(op_name)
    if op is None:
        return Case(op_name, tuple(inputs.values()), attrs=attrs, **details)

    _check_extras(entry, op, own_keys)
    with entry.blamed():
        variadic = op.inputs[-1].endswith("*")
        names = op.input_names(len(inputs) if variadic else len(op.inputs))
        placed = by_name(list(inputs), names, len(names) if variadic else sum("?" not in n for n in op.inputs))
        constants = [(n, inputs[key]) for n, key in placed.items() if op.attribute(n)]
        attrs = op.given_attrs([*constants, *respelt(op, attrs.items())])
        if outputs := entry["outputs"].entries():
            attrs = as_in_onnx(op, attrs, len(outputs))
    tensors = tuple(inputs[key] for n, key in placed.items() if not op.attribute(n))
    own_waves = not own_keys and any(isinstance(x, Fixture) and x.kind == "waves" for x in tensors)
    expected, notes = _outputs(entry, root, references, op, own_waves)
    if idle := [*unused, *(key for key in _ACTIVE_KEYS if not own_keys and entry.get(key))]:
        notes += (f"{NO_EFFECT}: {', '.join(map(repr, idle))}.",)
    return Case(
        op.name, tensors, attrs=attrs, expected=expected, **details | {"notes": details.get("notes", ()) + notes}
    )


def _check_extras(entry: Node, op: Op, own_keys: tuple[str, ...]) -> None:
    """A key that was meant to change what runs must not be kept as a mere extra."""
    attributes = {plain(attribute.name) for attribute in op.attributes}
    attributes |= {"axis", "axes"} if attributes & {"axis", "axes"} else set()
    for key, node in entry.entries().items():
        if plain(key) in attributes:
            raise entry.error(f"{key!r} is an attribute of {op.name}. Put it under 'attrs'.")
        if plain(key) in _OTHER_WORDS_FOR_ATTRS and node.value:
            raise entry.error(f"unknown key {key!r}. Did you mean 'attrs'?")
    if not own_keys and (named := entry.get("op")) and op_named(str(named.value)) not in (op, None):
        raise named.error(f'the file tests {op.name}. For an op in each case, add "opscopeVersion": 1 at the top.')


def _unused(entry: Node) -> dict[str, Any]:
    return {
        f"{side}.{name}.{key}": value
        for side, known in (("inputs", _INPUT_KEYS), ("outputs", _OUTPUT_KEYS))
        for name, node in (entry[side].entries() if entry.get(side) else {}).items()
        if isinstance(node.value, dict)
        for key, value in node.others(*known).items()
    }


def _own_details(entry: Node, extras: dict[str, Any]) -> dict[str, Any]:
    layout, inplace, tolerance, notes, more = map(entry.get, ("layout", "inplace", "caseTolerance", "notes", "extras"))
    if layout and plain(layout.text()) not in LAYOUTS:
        raise layout.error(unknown_name("layout", layout.text(), LAYOUTS))
    lines = [] if not notes else [notes] if isinstance(notes.value, str) else notes.items()
    return {
        "layout": layout and plain(layout.text()),
        "inplace": bool(inplace and inplace.flag()),
        "tolerance": tolerance and _tolerance(tolerance),
        "notes": tuple(line.text() for line in lines),
        "extras": extras | ({key: node.value for key, node in more.entries().items()} if more else {}),
    }


def _tolerance(node: Node) -> ToleranceSpec:
    """A number, a preset's name, or an object with any of abs, rel and ulp."""
    names, parts = ["derived", *PRESETS], ("abs", "rel", "ulp")
    with node.blamed():
        if isinstance(node.value, dict):
            for key in node.others(*parts):
                raise node.error(unknown_name("part of a tolerance", key, parts))
            return Tolerance(**{part: given.number() for part in parts if (given := node.get(part))})
        if isinstance(node.value, str) and plain(node.value).isalpha():
            if plain(node.value) not in names:
                raise node.error(unknown_name("tolerance preset", node.value, names))
            return plain(node.value)
        return Tolerance(abs=node.number()).abs


def _output_tolerance(node: Node, entry: Node) -> ToleranceSpec:
    stated, relative = (node.get(part) or entry.get(part) for part in ("tolerance", "relTolerance"))
    spec = _tolerance(stated) if stated else None
    if isinstance(spec, str | Tolerance):
        if relative:
            raise relative.error('it goes only with a tolerance that is a number. Write {"abs": ..., "rel": ...}.')
        return spec
    if spec is None and not relative:
        return None
    return Tolerance(abs=0 if spec is None else spec, rel=relative.number() if relative else 0)


def _outputs(
    entry: Node, root: Node, references: References, op: Op, own_waves: bool
) -> tuple[tuple[Expected | None, ...], tuple[str, ...]]:
    nodes = entry["outputs"].entries()
    repeats = op.outputs[0].endswith("*")
    names = list(nodes) if repeats else list(op.outputs)
    with entry["outputs"].blamed():
        placed = by_name(list(nodes), names, len(names) if repeats else 1)
    expected: list[Expected | None] = [None] * (max(map(names.index, placed), default=-1) + 1)
    notes: tuple[str, ...] = ()
    for name, key in placed.items():
        node = nodes[key]
        if node.value is None and root.get("opscopeVersion"):
            continue
        with node.blamed():
            number_format, shape = format_of(node["dtype"].text()), parse_shape(node["shape"].value)
            tolerance = _output_tolerance(node, entry)
        values = _tensor(node, references, shape) if node.get("data") else None
        order, loose = node.get("leftToRight"), node.get("loose")
        in_order = order.flag() if order else values is None and tolerance == Tolerance() and number_format.is_float
        if values is not None and own_waves:
            values = None
            notes = (
                "The stored output cannot be reproduced, because the weights of fillFloat32 are not published, "
                "so the case is judged by the reference.",
            )
        expected[names.index(name)] = Expected(
            number_format, shape, values, tolerance, in_order, bool(loose and loose.flag())
        )
    return tuple(expected), notes


def _input(node: Node, references: References) -> Input:
    """With `strides`, the data is the memory under the tensor, from its lowest element to its highest."""
    with node.blamed():
        shape = parse_shape(node["shape"].value)
        if not (strides := node.get("strides")):
            return _tensor(node, references, shape)
        if len(strides.items()) != len(shape):
            raise strides.error(f"expected {len(shape)} whole numbers, one for each axis, that count elements.")
        view = View(shape, tuple(step.whole() for step in strides.items())).rebased()
        memory = _tensor(node, references, check_size((view.span.stop,), "The memory under it, of length"))
        if memory.kind not in SPELT_OUT:  # It is expanded here and now, so the file must be as large as it is.
            raise strides.error("it goes only with data of the kind 'values' or 'bits'.")
        return view.over(np.asarray(memory))


def _tensor(node: Node, references: References, shape: Shape) -> Fixture:
    data = references.resolved(node["data"])
    if isinstance(data.value, dict):
        kind = data["kind"].text()
        params = {key: references.resolved(one).value for key, one in data.entries().items() if plain(key) != "kind"}
    else:
        kind, params = "values", {"values": data.value}
    with node.blamed():
        return stated_recipe(kind, shape, node["dtype"].text(), params)


def is_sibling(path: Path) -> bool:
    return path.name.lower() in SIBLINGS
