{# A workgroup makes a 16 x 16 tile of outputs, from tiles of both factors in shared memory. #}
{% from "wgsl/macros.wgsl" import entry %}
{% include operands %}

var<workgroup> left_tile: array<T, 256>;
var<workgroup> right_tile: array<T, 256>;

{{ entry(256) }}
  let across = (params.columns + 15u) / 16u;
  let down = (params.rows + 15u) / 16u;
  let batch = group / across / down;
  let y = thread / 16u;
  let x = thread % 16u;
  let row = group / across % down * 16u + y;
  let column = group % across * 16u + x;
  let has_row = batch < params.batches && row < params.rows;
  let has_column = batch < params.batches && column < params.columns;
  var sum = T(0);
  for (var start = 0u; start < params.terms; start += 16u) {
    left_tile[thread] = T(0);
    right_tile[thread] = T(0);
    if (has_row && start + x < params.terms) { left_tile[thread] = left(batch, row, start + x); }
    if (has_column && start + y < params.terms) { right_tile[thread] = right(batch, start + y, column); }
    workgroupBarrier();
    for (var k = 0u; k < 16u; k++) { sum += left_tile[y * 16u + k] * right_tile[k * 16u + x]; }
    workgroupBarrier();
  }
  if (has_row && has_column) { emit(batch, row, column, sum); }
}
