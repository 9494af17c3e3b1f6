"""ONNX backend tests: a folder with `model.onnx` and `test_data_set_N/{input,output}_K.pb`."""

import re
from pathlib import Path
from typing import Any

from .. import limits
from ..cases import Case, Expected, Tolerance, as_array, parse_shape
from ..errors import OpscopeError, UnsupportedError
from ..files import check_within, read_whole
from ..formats import Array, format_of
from ..ops import op_named
from .document import Node, read_json
from .operands import as_in_onnx, by_position, from_old_opset

MODEL = "model.onnx"


def read(path: Path) -> list[Case]:
    try:
        import onnx
    except ImportError:
        raise UnsupportedError(
            f"{path}: reading ONNX needs the package onnx. Install opscope's extra `onnx`."
        ) from None
    from google.protobuf.message import DecodeError

    try:
        with Node(None, path).blamed():
            model = onnx.load_model_from_string(read_whole(path, limits.ARRAY_BYTES))
            sets = [check_within(folder, path.parent) for folder in sorted(path.parent.glob("test_data_set_*"))]
            if not sets:
                raise OpscopeError("there is no test_data_set_0 folder beside it.")
            names = [path.parent.resolve().name + (f"/{folder.name}" if len(sets) > 1 else "") for folder in sets]
            return [_case(onnx, model, folder, name, path) for folder, name in zip(sets, names, strict=True)]
    except (DecodeError, ValueError, KeyError, TypeError) as problem:
        raise OpscopeError(f"{path}: it or its data is not valid ONNX: {problem}") from None


def _array(onnx: Any, tensor: Any) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise UnsupportedError("tensors stored in other files are not read.")
    if tensor.data_type == onnx.TensorProto.STRING:
        raise UnsupportedError("string tensors are not supported.")
    parse_shape(list(tensor.dims))
    return as_array(onnx.numpy_helper.to_array(tensor))


def _numbered(onnx: Any, folder: Path, side: str, names: list[str]) -> dict[str, Array]:
    files = {
        int(match[1]): path for path in folder.iterdir() if (match := re.fullmatch(rf"{side}_(\d+)\.pb", path.name))
    }
    if missing := set(range(len(names))) - files.keys():
        raise OpscopeError(f"{folder.name}/{side}_{min(missing)}.pb is missing.")
    contents = (read_whole(check_within(files[i], folder.parent), limits.ARRAY_BYTES) for i in range(len(names)))
    return {name: _array(onnx, onnx.load_tensor_from_string(raw)) for name, raw in zip(names, contents, strict=True)}


def _tolerance(folder: Path) -> Tolerance:
    """ONNX's default, unless a data.json beside the model states another."""
    path = check_within(folder / "data.json", folder)
    stated = Node(read_json(path) if path.is_file() else {}, path)
    stated.others("atol", "rtol")
    absolute, relative = stated.get("atol"), stated.get("rtol")
    return Tolerance(abs=absolute.number() if absolute else 1e-7, rel=relative.number() if relative else 1e-3)


def _case(onnx: Any, model: Any, folder: Path, name: str, path: Path) -> Case:
    graph = model.graph
    if len(graph.node) != 1:
        raise UnsupportedError(f"the model has {len(graph.node)} nodes; opscope runs one op at a time.")
    if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
        raise UnsupportedError("sequences and optionals are not supported.")
    node = graph.node[0]
    op = op_named(node.op_type) if node.domain in ("", "ai.onnx") else None
    if op is None:
        return Case(f"{node.domain}.{node.op_type}".lstrip("."), (), name=name, file=str(path))
    values = {tensor.name: _array(onnx, tensor) for tensor in graph.initializer}
    values |= _numbered(onnx, folder, "input", [value.name for value in graph.input if value.name not in values])
    outputs = _numbered(onnx, folder, "output", [value.name for value in graph.output])
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=99)
    given = from_old_opset(op, {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}, opset)
    tensors, attrs = by_position(op, [values[key] if key else None for key in node.input], given)
    tolerance = _tolerance(folder.parent)
    expected = tuple(
        None if y is None else Expected(format_of(y), y.shape, y, _for(y, tolerance))
        for y in map(outputs.get, node.output)
    )
    return Case(
        op.name, tensors, attrs=as_in_onnx(op, attrs, len(node.output)), expected=expected, name=name, file=str(path)
    )


def _for(output: Array, tolerance: Tolerance) -> Tolerance:
    """As ONNX's own runner compares: two bfloat16 ULP at least, and integers exactly."""
    if format_of(output).name == "bfloat16":
        return Tolerance(abs=tolerance.abs, rel=max(tolerance.rel, 2.0**-6))
    return tolerance if format_of(output).is_float else Tolerance()
