"""Sums, means and maxima of the rows of a matrix, and the sum of a vector."""

import numpy as np

import opscope
from opscope import fixture

from .bug import MAX_TURNS, MAX_WORKGROUPS, Bug, ceil_div, edited

HEAD = """
struct Params { rows: u32, cols: u32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;
"""

VEC4_SUM = (
    HEAD
    + """
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= p.rows) { return; }
  let base = id.x * p.cols;
  var acc = vec4f();
  var c = 0u;
  for (; c + 4u <= p.cols; c += 4u) {
    acc += vec4f(x[base + c], x[base + c + 1u], x[base + c + 2u], x[base + c + 3u]);
  }
  for (; c < p.cols; c++) { acc.x += x[base + c]; }
  y[id.x] = (acc.x + acc.y) + (acc.z + acc.w);
}
"""
)

ROW_MAX = (
    HEAD
    + """
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= p.rows) { return; }
  let base = id.x * p.cols;
  var best = x[base];
  for (var c = 0u; c < p.cols; c++) { best = max(best, x[base + c]); }
  y[id.x] = best;
}
"""
)

TREE = """
var<workgroup> partial: array<f32, 64>;
fn workgroup_sum(lane: u32, value: f32) -> f32 {
  partial[lane] = value;
  workgroupBarrier();
  for (var s = 32u; s > 0u; s >>= 1u) {
    if (lane < s) { partial[lane] += partial[lane + s]; }
    workgroupBarrier();
  }
  let total = partial[0];
  workgroupBarrier();
  return total;
}
"""

TREE_SUM = (
    HEAD
    + TREE
    + """
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  var acc = 0.0;
  for (var c = lane; c < p.cols; c += 64u) { acc += x[group.x * p.cols + c]; }
  let total = workgroup_sum(lane, acc);
  if (lane == 0u) { y[group.x] = total; }
}
"""
)

TREE_MEAN = TREE_SUM.replace("y[group.x] = total;", "y[group.x] = total / f32(max(p.cols, 1u));")

# Several workgroups share a row, 256 columns each.
ATOMIC_SUM = (
    HEAD.replace("y: array<f32>", "y: array<atomic<u32>>")
    + TREE
    + """
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  var acc = 0.0;
  let end = min(p.cols, (group.y + 1u) * 256u);
  for (var c = group.y * 256u + lane; c < end; c += 64u) { acc += x[group.x * p.cols + c]; }
  let total = workgroup_sum(lane, acc);
  if (lane == 0u) {
    var seen = atomicLoad(&y[group.x]);
    loop {
      let swap = atomicCompareExchangeWeak(&y[group.x], seen, bitcast<u32>(bitcast<f32>(seen) + total));
      if (swap.exchanged) { break; }
      seen = swap.old_value;
    }
  }
}
"""
)

INTEGER_SUM = (
    HEAD.replace("x: array<f32>", "x: array<i32>").replace("y: array<f32>", "y: array<atomic<i32>>")
    + """
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  var acc = 0;
  for (var c = lane; c < p.cols; c += 64u) { acc += x[group.x * p.cols + c]; }
  atomicAdd(&y[group.x], acc);
}
"""
)

TWO_PASS_SUM = (
    TREE
    + """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<storage, read_write> blocks: array<f32>;
@group(0) @binding(3) var<uniform> count: u32;

@compute @workgroup_size(64)
fn sum_blocks(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  var acc = 0.0;
  let end = min(count, (group.x + 1u) * 256u);
  for (var i = group.x * 256u + lane; i < end; i += 64u) { acc += x[i]; }
  let total = workgroup_sum(lane, acc);
  if (lane == 0u) { blocks[group.x] = total; }
}

@compute @workgroup_size(64)
fn finish(@builtin(local_invocation_index) lane: u32) {
  var acc = 0.0;
  for (var i = lane; i < (count + 255u) / 256u; i += 64u) { acc += blocks[i]; }
  let total = workgroup_sum(lane, acc);
  if (lane == 0u) { y[0] = total; }
}
"""
)


def _along_rows(x, axes):
    fits = x.ndim == 2 and len(x) <= MAX_WORKGROUPS and x.shape[1] <= MAX_TURNS
    return fits and list(axes or ()) in ([1], [-1])


def _rows(source, workgroups, requires=_along_rows, **options):
    return opscope.wgsl(
        source,
        workgroups=workgroups,
        bind=lambda x: {"p": {"rows": len(x), "cols": x.shape[1]}},
        requires=requires,
        **options,
    )


def thread_per_row(source, **options):
    return _rows(source, lambda x: ceil_div(len(x), 64), **options)


def workgroup_per_row(source, **options):
    return _rows(source, lambda x: len(x), **options)


def row_max(source):
    return thread_per_row(source, requires=lambda x, axes: _along_rows(x, axes) and x.shape[1] and np.isfinite(x))


def split_rows(source, **options):
    return _rows(source, lambda x: (len(x), ceil_div(x.shape[1], 256)), **options)


def two_passes(source):
    first = opscope.wgsl(
        source,
        entry="sum_blocks",
        workgroups=lambda x: ceil_div(x.size, 256),
        bind=lambda x: {"count": x.size, "blocks": np.zeros(x.size // 256 + 1, np.float32)},
        requires=lambda x: x.ndim == 1 and x.size <= 256 * MAX_WORKGROUPS,
    )
    return first.then(entry="finish", workgroups=1)


def _running_sum(x, accumulator):
    total = np.zeros((len(x), 1), accumulator)
    for column in x.T:
        total += column[:, None]
    return total


def sum_in_own_dtype(x):
    return _running_sum(x, x.dtype)


def sum_in_float32(x):
    return _running_sum(x, np.promote_types(x.dtype, np.float32)).astype(x.dtype)


def _integer_mean(x, accumulator):
    total = x.sum(axis=1, keepdims=True, dtype=accumulator)
    return np.trunc(total / max(x.shape[1], 1)).astype(x.dtype)


def mean_in_int32(x):
    return _integer_mean(x, np.int32)


def mean_in_int64(x):
    return _integer_mean(x, np.int64)


ROWS = {"axes": [1]}

BUGS = [
    Bug(
        "sum_vec4_without_remainder",
        "reduce_sum",
        (fixture("normal", (37, 259)),),
        attrs=ROWS,
        cause="dropped_tail",
        **edited(thread_per_row, VEC4_SUM, "for (; c < p.cols; c++) { acc.x += x[base + c]; }", ""),
    ),
    Bug(
        "sum_with_inclusive_bound",
        "reduce_sum",
        (fixture("normal", (45, 301), seed=1),),
        attrs=ROWS,
        cause="extra_terms",
        also=("out_of_bounds_read",),
        **edited(workgroup_per_row, TREE_SUM, "c < p.cols", "c <= p.cols"),
    ),
    Bug(
        "sum_tree_stops_a_step_early",
        "reduce_sum",
        (fixture("normal", (23, 517), seed=2),),
        attrs=ROWS,
        cause="lane_error",
        **edited(workgroup_per_row, TREE_SUM, "s > 0u", "s > 1u"),
    ),
    Bug(
        "mean_over_padded_length",
        "reduce_mean",
        (fixture("uniform", (41, 197)),),
        attrs=ROWS,
        cause="wrong_scale",
        **edited(workgroup_per_row, TREE_MEAN, "max(p.cols, 1u)", "max((p.cols + 63u) / 64u * 64u, 1u)"),
    ),
    Bug(
        "max_starts_at_zero",
        "reduce_max",
        (fixture("normal", (131, 77), mean=-2.5),),
        attrs=ROWS,
        cause="wrong_start",
        **edited(row_max, ROW_MAX, "var best = x[base];", "var best = 0.0;"),
    ),
    Bug(
        "atomic_sum_into_uncleared_output",
        "reduce_sum",
        (fixture("normal", (19, 1031), seed=3),),
        attrs=ROWS,
        cause="reads_output",
        buggy=split_rows(ATOMIC_SUM),
        twin=split_rows(ATOMIC_SUM, initial=0),
    ),
    Bug(
        "integer_sum_from_lane_zero_alone",
        "reduce_sum",
        (fixture("uniform", (29, 333), dtype="int32"),),
        attrs=ROWS,
        cause="lane_error",
        **edited(
            lambda source: workgroup_per_row(source, initial=0),
            INTEGER_SUM,
            "atomicAdd(&y[group.x], acc);",
            "if (lane == 0u) { atomicAdd(&y[group.x], acc); }",
        ),
    ),
    Bug(
        "two_pass_sum_of_the_first_64_blocks",
        "reduce_sum",
        (fixture("uniform", (20_011,), seed=4),),
        attrs={"axes": [0]},
        cause="workgroup_error",
        also=("dropped_tail",),
        **edited(
            two_passes,
            TWO_PASS_SUM,
            "for (var i = lane; i < (count + 255u) / 256u; i += 64u) { acc += blocks[i]; }",
            "if (lane < (count + 255u) / 256u) { acc = blocks[lane]; }",
        ),
    ),
    Bug(
        "sum_in_a_float16_accumulator",
        "reduce_sum",
        (fixture("uniform", (7, 3001), dtype="float16"),),
        attrs=ROWS,
        cause="low_precision_accumulator",
        buggy=sum_in_own_dtype,
        twin=sum_in_float32,
    ),
    Bug(
        "mean_in_an_int32_accumulator",
        "reduce_mean",
        (fixture("uniform", (13, 1009), dtype="int32", high=2**24),),
        attrs=ROWS,
        cause="integer_wrap",
        buggy=mean_in_int32,
        twin=mean_in_int64,
    ),
]
