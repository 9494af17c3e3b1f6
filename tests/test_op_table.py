"""Every op's samples, by every sound route, in each dtype and layout."""

import os

import numpy as np
import pytest

import opscope
from opscope.errors import UnsupportedError
from opscope.ops import OPS
from opscope.ops.calls import make_call
from opscope.runner.request import make_case
from opscope.tensors import FORMATS, LAYOUTS
from selection import SEED
from support import assert_sound, by_every_route, causes, error_of

NUMPY_ONLY = {"right_divide", "matrix_sqrt"}
# Compiling a shader for each combination takes hours, so by default each op takes its turn among them.
# Loading and storing a dtype is the same code in every op, so these few meet all dtypes on every device.
IN_EVERY_DTYPE = {"add", "arg_max", "cumsum", "transpose"}
EVERYTHING = bool(os.environ.get("OPSCOPE_TEST_EVERYTHING"))


def combinations(op, device):
    """Each sample as it is; then dtypes and layouts paired, so that every layout and kind of dtype is met."""
    dtypes = [name for name, entry in FORMATS.items() if entry.kind in op.kinds]
    layouts = [name for name in LAYOUTS if name != "contiguous"]
    if op.name in NUMPY_ONLY:  # Their samples are well conditioned only as they are.
        dtypes, layouts = ["float64", "float16", "bfloat16"], [name for name in layouts if name != "broadcast"]
    yield from ((case, None, None) for case in op.samples)
    if EVERYTHING:
        yield from ((case, dtype, layout) for case in op.samples for dtype in dtypes for layout in [None, *layouts])
        return
    turn = list(OPS).index(op.name) + SEED
    if device.name != "numpy" and op.name not in IN_EVERY_DTYPE:
        common = [name for name in ("float16", "float64", "int32") if name in dtypes] or dtypes
        dtypes = [common[turn % len(common)], dtypes[turn * 7 % len(dtypes)]]
        layouts = [layouts[turn % len(layouts)], None]
    samples = [case for case in op.samples if case.inputs[0].size > 1]
    for i in range(max(len(dtypes), len(layouts))):
        yield samples[(turn + i) % len(samples)], dtypes[i % len(dtypes)], layouts[(turn + i) % len(layouts)]


@pytest.mark.parametrize("name", OPS)
def test_samples_by_dtypes_layouts_and_sound_routes(device, name):
    op = OPS[name]
    for case, dtype, layout in combinations(op, device):
        try:
            results = by_every_route(case, dtype=dtype, layout=layout, device=device)
        except opscope.OpscopeError as refusal:
            # A sample may hold values, such as -inf, or attributes that this dtype cannot take.
            assert dtype and refusal.field in ("kind", "dtype", "attrs.reduction"), refusal
            continue
        wide = dtype and FORMATS[dtype].bits == 64
        assert results or (device.backend == "wgpu" and (wide or name in NUMPY_ONLY)), (case, dtype, layout)
        for route, result in results:
            assert_sound(route, result)
            assert (
                dtype
                or result.passed
                or case.name in ("special values", "every magnitude", "scalars", "large logits", "large values")
            ), result


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.inplace])
def test_in_place_equals_on_a_copy_and_touches_nothing_else(device, name):
    op, turn = OPS[name], list(OPS).index(name) + SEED
    case = next((case for case in op.samples if case.name == "random values"), op.samples[0])
    dtype = "float16" if "float" in op.kinds else None
    call = make_call(*make_case(case, dtype=dtype))
    if op.is_composite and call.specs[0] != call.outputs[0]:
        assert "must have the dtype and shape" in error_of(opscope.run, case, dtype=dtype, inplace=True, device=device)
        return
    layouts = ["sliced", "transposed", "reversed", "offset", "contiguous"]
    for layout in layouts if device.backend == "numpy" else [layouts[turn % 5]]:
        for route, result in by_every_route(case, dtype=dtype, layout=layout, inplace=True, device=device):
            assert "out_of_bounds_write" not in causes(result)
            assert_sound(route, result)


def test_a_destination_that_overlaps_itself_is_refused():
    with pytest.raises(UnsupportedError, match="overlaps itself"):
        opscope.run("neg", np.ones((3, 4), np.float32), layout="broadcast", inplace=True, device="numpy")


def test_each_op_runs_on_both_backends():
    lacking = {name for name, op in OPS.items() if {"numpy", "wgpu"} - {route.backend for route in op.routes}}
    assert lacking == NUMPY_ONLY


def test_terms_whose_magnitudes_add_up_past_float64_still_have_a_tolerance():
    largest = np.finfo(float).max
    a, b = np.array([[-1.25, largest]]), np.array([[-largest], [-0.5]])
    assert opscope.run("outer_sum", a, b, equation="ik,kj->ij", device="numpy")
