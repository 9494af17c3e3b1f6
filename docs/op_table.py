"""Writes op-table.md from the registry of ops."""

from itertools import groupby
from pathlib import Path

from opscope.ops import OPS, Op
from opscope.ops.attributes import REQUIRED
from opscope.ops.pytorch.kernels import KERNELS

PAGE = Path(__file__).with_name("op-table.md")
_HEAD = """# The op table

`python docs/op_table.py` writes this page. [Ops](ops.md) has the conventions. An input marked `?` is optional, and one
marked `*` repeats. Every op runs on NumPy; *WGSL* counts its sound routes for WebGPU, *PyTorch* marks a kernel on the
`torch` devices, and *∂* marks a derivative rule.
"""
_COLUMNS = (
    "| Op | Computes | Inputs | Attributes | WGSL | PyTorch | ∂ | Pitfall routes |\n|---|---|---|---|---|---|---|---|"
)


def _row(op: Op) -> str:
    attributes = [
        one.name if one.default is None or one.default is REQUIRED else f"{one.name}={one.default}"
        for one in op.attributes
    ]
    sound = [route for route in op.routes if route.backend == "wgpu" and not route.pitfall]
    pitfalls = dict.fromkeys(route.name for route in op.routes if route.pitfall and route.backend != "torch")
    cells = [
        f"`{op.name}`",
        f"`{op.formula}`" if op.formula else op.summary,
        ", ".join(name.replace("*", r"\*") for name in op.inputs if not op.attribute(name.rstrip("?"))),
        ", ".join(attributes),
        str(len(sound) or ""),
        "✓" if op.name in KERNELS else "",
        "✓" if op.derivative else "",
        ", ".join(pitfalls),
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def text() -> str:
    families = list(dict.fromkeys(op.family for op in OPS.values()))
    ops = sorted(OPS.values(), key=lambda op: (families.index(op.family), op.name))
    sections = [
        "\n".join([f"## {family.capitalize()}\n", _COLUMNS, *map(_row, members)])
        for family, members in groupby(ops, lambda op: op.family)
    ]
    return "\n".join([_HEAD, "\n\n".join(sections)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
