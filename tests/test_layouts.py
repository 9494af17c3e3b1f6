import copy

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import basic_indices

import opscope
from opscope.tensors import View, fuse, storage_of
from support import by_every_route


def fastest_first(shape, strides):
    return View(tuple(shape[::-1]), tuple(strides[::-1]))


def test_axes_fuse_only_where_source_and_destination_are_both_contiguous(best_adapter):
    compact = fastest_first([2, 3, 4], [1, 2, 6])
    assert fuse(compact, compact)[0].shape == (24,)
    assert fuse(fastest_first([2, 3], [1, -2]), fastest_first([2, 3], [1, 2]))[0].shape == (3, 2)
    x = np.ones((4, 3, 2), np.float32)
    assert "the axes [4, 3, 2] fuse into [24]" in opscope.list_routes("neg", x).set_index("route").reason["strided"]
    assert "no axes of [3, 2] fuse" in opscope.list_routes("identity", x[0, ::-1]).set_index("route").reason["strided"]


def chosen(op, *inputs, **attrs):
    return opscope.list_routes(op, *inputs, device="wgpu", **attrs).query("chosen").route.item()


def test_scatter_has_a_fast_path_only_for_scalar_updates_into_rank_one(best_adapter):
    assert chosen("scatter", np.ones(16), np.zeros((16, 1), int), np.ones(16), dtype="float32") == "rank_one"
    assert (
        chosen(
            "scatter", np.ones((4, 2)), np.zeros((4, 1), int), np.ones((4, 2)), update_window_dims=[1], dtype="float32"
        )
        == "linked_lists"
    )


def test_scatter_adds_duplicates_and_skips_what_is_out_of_range(device):
    result = opscope.run(
        "scatter", [0.0, 0, 0], np.int64([[2], [0], [2], [3], [-1], [2**32]]), [1.0, 10, 100, 7, 7, 7], device=device
    )
    assert result.passed and result.output.tolist() == [10, 0, 101]


def test_scatter_on_the_example_of_stablehlos_specification(device):
    operand, updates = np.arange(1, 25, dtype=np.int32).reshape(3, 4, 2), np.ones((2, 3, 2, 2), np.int32)
    indices = [[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [2, 0]]]
    numbers = {"update_window_dims": [2, 3], "scatter_dims_to_operand_dims": [1, 0], "index_vector_dim": 2}
    result = opscope.run("scatter", operand, indices, updates, device=device, **numbers)
    assert result.passed and (result.output - operand)[..., 0].tolist() == [[0, 2, 3, 1], [1, 1, 1, 1], [1, 1, 0, 0]]


def test_dynamic_slices_have_a_fast_path_only_for_rank_one_with_stride_one(best_adapter):
    line, square = np.ones(32, np.float32), np.ones((4, 4), np.float32)
    assert chosen("dynamic_slice", line[:16], [0], slice_sizes=[8]) == "contiguous"
    assert chosen("dynamic_slice", line[::2], [0], slice_sizes=[8]) == "strided"
    assert chosen("dynamic_slice", square, [0, 0], slice_sizes=[2, 2]) == "strided"
    assert chosen("dynamic_update_slice", line[:16], line[:8], [0]) == "contiguous"
    assert chosen("dynamic_update_slice", line[::2], line[:16:2], [0]) == "strided"
    assert chosen("dynamic_update_slice", square, square[:2, :2], [0, 0]) == "strided"


def test_dynamic_slices_clamp_their_starts(device):
    assert opscope.run("dynamic_slice", [0, 1, 2, 3], [9], slice_sizes=[2], device=device).output.tolist() == [2, 3]
    assert opscope.run("dynamic_update_slice", [0, 1, 2, 3], [7, 8], [-5], device=device).output.tolist() == [
        7,
        8,
        2,
        3,
    ]


@given(index=basic_indices((5, 6, 7), allow_newaxis=True, max_dims=5), order=st.permutations(range(3)))
def test_a_view_finds_every_element_in_its_storage(index, order):
    x = np.asarray(np.arange(210).reshape([(5, 6, 7)[order.index(i)] for i in range(3)]).transpose(order)[index])
    assert np.array_equal(View.of(x).over(storage_of(x)), x)
    assert not x.size or np.shares_memory(storage_of(x), x)


def test_the_shader_reads_the_strides_of_a_users_view(adapter):
    x = np.arange(60, dtype=np.float16).reshape(6, 10)[::-2, 1::3]
    result = opscope.run("neg", x, device=adapter)
    assert result.route == "strided" and (result.output == -x).all() and result.case.inputs[0].strides == x.strides


def test_a_write_between_the_elements_of_the_view_is_found():
    from opscope.devices import HostDevice

    class Careless(HostDevice):
        def execute(self, program, inputs, outputs):
            outputs[0].storage[1] = 0
            return super().execute(program, inputs, outputs)

    result = opscope.run("neg", [1.0, 2, 3], layout="sliced", inplace=True, device=Careless("careless", "", False))
    assert (result.verdict, result.findings[0].cause) == ("wrong", "out_of_bounds_write")


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("add", [(70, 90), (90,)], {}),
        ("rrelu", [(6301,)], {}),
        ("cast", [(6301,)], {"to": "float16"}),
        ("concat", [(30, 90), (40, 90)], {"axis": 0}),
    ],
)
def test_elementwise_work_is_split_across_bindings(adapter, op, shapes, attrs):
    small = copy.copy(adapter)
    small._device, small.max_binding_bytes = adapter._device, 4096
    results = by_every_route(op, *(opscope.fixture("normal", shape) for shape in shapes), device=small, **attrs)
    assert results and all(result.passed for _, result in results)


@pytest.mark.thorough(always=True)
@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("softmax", [(1, 200_000)]),
        ("layer_norm", [(1, 200_000)]),
        ("cumsum", [(200_000,)]),
        ("matmul", [(1, 200_000), (200_000, 4)]),
    ],
)
def test_no_eligible_route_runs_into_a_loop_cap(adapter, op, shapes):
    results = by_every_route(op, *(opscope.fixture("uniform", shape) for shape in shapes), device=adapter)
    assert results and all(result.passed for _, result in results), results
