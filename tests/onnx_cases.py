"""Writes ONNX's own node tests as test folders, and checks opscope on them: `python tests/onnx_cases.py DEVICE...`."""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import opscope
from opscope.ops import op_named


def write_case(folder, case):
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    for number, sides in enumerate(case.data_sets):
        (folder / f"test_data_set_{number}").mkdir()
        for side, tensors in zip(("input", "output"), sides, strict=True):
            for i, tensor in enumerate(tensors):
                proto = (
                    tensor if isinstance(tensor, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(tensor))
                )
                (folder / f"test_data_set_{number}" / f"{side}_{i}.pb").write_bytes(proto.SerializeToString())


def write_all(root):
    """The single-node cases over numeric tensors, for the ops that opscope has."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        numeric = all(
            v.type.HasField("tensor_type") and v.type.tensor_type.elem_type != onnx.TensorProto.STRING
            for v in graph.input
        )
        # An "expanded" case is another op's function body, even where that is a single node.
        if len(graph.node) == 1 and numeric and "_expanded" not in case.name and op_named(graph.node[0].op_type):
            write_case(root / case.name, case)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_all(Path(temporary))
        cases = opscope.load(temporary)
    worst = 0
    for device in sys.argv[1:]:
        table = opscope.check(cases, device=device)
        counts = table.status.value_counts().to_dict()
        print(f"{len(table)} ONNX cases of {table.op.nunique()} ops on {device}: {counts}")
        for row in table[table.status.isin(["fail", "error"])].itertuples():
            print(f"  {row.case}: {row.reason}")
            worst = 1
        # SwiftShader has no 64-bit types, which about a tenth of the cases use.
        least = 0.99 if device.startswith("numpy") else 0.85 if "swiftshader" in device.lower() else 0.95
        worst |= counts.get("pass", 0) < least * len(table)
    sys.exit(worst)
