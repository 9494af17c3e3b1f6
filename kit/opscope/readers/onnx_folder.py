"""ONNX backend tests: a folder with `model.onnx` and `test_data_set_N/{input,output}_K.pb`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import OpscopeError, UnsupportedError
from ..files import check_within, read_whole
from ..ops import op_named
from ..tensors import Array, Case, Expected, Tolerance, as_array, format_of, parse_shape
from ..tensors.tolerance import onnx_tolerance
from .document import Entry, Node, attempt, read_json
from .operands import NEWEST_OPSET, onnx_case

MODEL = "model.onnx"


def read(path: Path) -> list[Entry]:
    try:
        import onnx
    except ImportError:
        raise UnsupportedError(
            f"{path}: reading ONNX needs the package onnx. Install opscope's extra `onnx`."
        ) from None
    with _reading(path):
        model = onnx.load_model_from_string(read_whole(path, limits.ARRAY_BYTES))
        if not (sets := sorted(path.parent.glob("test_data_set_*"))):
            raise OpscopeError("there is no test_data_set_0 folder beside it.")

    def case(folder: Path, name: str) -> Case:
        with _reading(path):
            return _case(onnx, model, check_within(folder, path.parent), name, path)

    names = [path.parent.resolve().name + (f"/{folder.name}" if len(sets) > 1 else "") for folder in sets]
    return [attempt(path, name, partial(case, folder, name)) for folder, name in zip(sets, names, strict=True)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from google.protobuf.message import DecodeError

    try:
        with Node(None, path).blamed():
            yield
    except (DecodeError, ValueError, KeyError, TypeError) as problem:
        raise OpscopeError(f"{path}: it or its data is not valid ONNX: {problem}") from None


def _array(onnx: Any, tensor: Any) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise UnsupportedError("tensors stored in other files are not read.")
    if tensor.data_type == onnx.TensorProto.STRING:
        raise UnsupportedError("string tensors are not supported.")
    parse_shape(list(tensor.dims))
    return as_array(onnx.numpy_helper.to_array(tensor))


def _file_within(path: Path, root: Path) -> Path:
    """For a file whose folder is known to be within."""
    return check_within(path, root) if path.is_symlink() else path


def _numbered(onnx: Any, folder: Path, side: str, names: list[str]) -> dict[str, Array]:
    files = {
        int(match[1]): path for path in folder.iterdir() if (match := re.fullmatch(rf"{side}_(\d+)\.pb", path.name))
    }
    if missing := set(range(len(names))) - files.keys():
        raise OpscopeError(f"{folder.name}/{side}_{min(missing)}.pb is missing.")
    contents = (read_whole(_file_within(files[i], folder.parent), limits.ARRAY_BYTES) for i in range(len(names)))
    return {name: _array(onnx, onnx.load_tensor_from_string(raw)) for name, raw in zip(names, contents, strict=True)}


def _stated_limits(folder: Path) -> dict[str, float]:
    """Those of a data.json beside the model."""
    path = _file_within(folder / "data.json", folder)
    stated = Node(read_json(path) if path.is_file() else {}, path)
    stated.others("atol", "rtol")
    return {key: limit.number() for key in ("atol", "rtol") if (limit := stated.get(key))}


def _case(onnx: Any, model: Any, folder: Path, name: str, path: Path) -> Case:
    graph = model.graph
    if len(graph.node) != 1:
        raise UnsupportedError(f"the model has {len(graph.node)} nodes; opscope runs one op at a time.")
    if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
        raise UnsupportedError("sequences and optionals are not supported.")
    node = graph.node[0]
    op = op_named(f"{node.domain or 'ai.onnx'}.{node.op_type}")
    if op is None:
        return Case(f"{node.domain}.{node.op_type}".lstrip("."), (), name=name, file=str(path))
    values = {tensor.name: _array(onnx, tensor) for tensor in graph.initializer}
    values |= _numbered(onnx, folder, "input", [value.name for value in graph.input if value.name not in values])
    outputs = _numbered(onnx, folder, "output", [value.name for value in graph.output])
    versions = (entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    stated = _stated_limits(folder.parent)
    return onnx_case(
        op,
        [values[key] if key else None for key in node.input],
        [(a.name, a.s.decode() if a.type == a.STRING else onnx.helper.get_attribute_value(a)) for a in node.attribute],
        [None if y is None else _expected(y, stated) for y in map(outputs.get, node.output)],
        max(versions, default=NEWEST_OPSET),
        name=name,
        file=str(path),
    )


def _expected(y: Array, stated: dict[str, float]) -> Expected:
    """ONNX's runner lets an integer be off by `rtol` too, which would pass a wrong index."""
    output = format_of(y)
    return Expected(output, y.shape, y, onnx_tolerance(output, stated) if output.is_float else Tolerance())
