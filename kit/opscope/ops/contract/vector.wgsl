{# A thread keeps four rows of four outputs in registers. #}
{% from "wgsl/macros.wgsl" import entry %}
{% include operands %}

{{ entry(64) }}
  let across = params.columns / 4u;
  let down = (params.rows + 3u) / 4u;
  let tile = group * 64u + thread;
  let batch = tile / across / down;
  if (batch >= params.batches) { return; }
  let row = tile / across % down * 4u;
  let column = tile % across * 4u;
{% for i in range(4) %}
  var sums{{ i }} = vec4<T>();
{% endfor %}
  for (var k = 0u; k < params.terms; k++) {
    let columns = right4(batch, k, column);
{% for i in range(4) %}
    sums{{ i }} += left(batch, min(row + {{ i }}u, params.rows - 1u), k) * columns;
{% endfor %}
  }
  for (var j = 0u; j < 4u; j++) {
{% for i in range(4) %}
    if (row + {{ i }}u < params.rows) { emit(batch, row + {{ i }}u, column + j, sums{{ i }}[j]); }
{% endfor %}
  }
}
