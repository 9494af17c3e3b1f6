"""WGSL's builtins, called plainly in a user's shader, are never `wrong` within the specification's limits."""

import numpy as np
import pytest

import opscope
from opscope import fixture
from opscope.ops import OPS
from opscope.ops.elementwise.wgsl_accuracy import wgsl_bound

BUILTINS = [name for name, op in OPS.items() if wgsl_bound(op) and name != "sigmoid"]


def shader(expression, names, kind):
    inputs = "".join(f"@group(0) @binding({i}) var<storage, read> in{i}: array<{kind}>;" for i in range(len(names)))
    return opscope.wgsl(f"""{"enable f16;" if kind == "f16" else ""} {inputs}
        @group(0) @binding(9) var<storage, read_write> out: array<{kind}>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if (id.x >= arrayLength(&out)) {{ return; }}
            {" ".join(f"let {name} = in{i}[id.x];" for i, name in enumerate(names))}
            out[id.x] = {expression};
        }}""")


@pytest.mark.parametrize("kind", ["f32", "f16"])
@pytest.mark.parametrize("name", BUILTINS)
def test_a_plain_builtin_is_not_wrong(adapter, name, kind):
    if kind == "f16" and "shader-f16" not in adapter.features:
        pytest.skip("the adapter has no shader-f16")
    op, record, attrs = OPS[name], OPS[name].structure, {"fmod": 1} if name == "mod" else {}
    route, (low, high) = (
        shader(record.choose(record.builtin, attrs), record.inputs, kind),
        np.clip(record.domain, -10, 10),
    )
    for values, options in (("special", {}), ("log_uniform", {}), ("uniform", {"low": low, "high": high})):
        inputs = [fixture(values, 2048, dtype=kind, seed=i, **options) for i in range(len(record.inputs))]
        result = opscope.run(name, *inputs, route=route, device=adapter, attrs=attrs)
        assert result.verdict != "wrong", result
    result = opscope.run(lambda *xs: op.reference(*xs, **attrs), *inputs, route=route, device=adapter)
    assert result.verdict != "wrong", result


@pytest.mark.parametrize(
    ("op", "expression"), [("atan", "atan(x) * 1.0001"), (np.arctan, "atan(x * 1.0001)"), ("sin", "sin(x) + 1e-4")]
)
def test_a_bug_inside_the_allowance_is_still_wrong(best_adapter, op, expression):
    assert opscope.run(op, fixture("uniform", 2048), route=shader(expression, "x", "f32")).verdict == "wrong"
