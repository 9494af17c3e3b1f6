{# A thread reduces tiling.across neighbouring outputs, or one part of each, so that it reads runs of memory. #}
{% from "wgsl/macros.wgsl" import entry, repeat %}
{% include "reduce/emit.wgsl" %}
{% set width = tiling.across %}

{{ entry(tiling.threads) }}
  let across = (params.inner + {{ width - 1 }}u) / {{ width }}u;
  let runs = params.outputs / params.inner * across;
  let i = group * {{ tiling.threads }}u + thread;
  let part = i / runs;
  if (part >= params.parts) { return; }
  let own = i % runs % across * {{ width }}u;
  // The last run of a row moves back to stay whole, and leaves the overlap to its neighbour.
  let column = min(own, params.inner - {{ width }}u);
  let output = i % runs / across * params.inner + column;
  let first = x_at(output);
  let length = (params.terms + params.parts - 1u) / params.parts;
{% for j in range(width) %}
  var acc{{ j }} = identity();
{% endfor %}
  let end = min(params.terms, (part + 1u) * length);
  var k = part * length;
{% call repeat("k < end", "k++") %}
    let bits = run_x(first + term_at(k));
{% for j in range(width) %}
    acc{{ j }} = merge(acc{{ j }}, lift(bits[{{ j }}], params.first_term + k));
{% endfor %}
{% endcall %}
  // The accumulators pass through acc0 in turn: an array would be indexed in memory.
  var j = 0u;
{% call repeat("j < " ~ width ~ "u", "j++") %}
    if (column + j >= own) { emit(output + j, part, acc0); }
{% for j in range(width - 1) %}
    acc{{ j }} = acc{{ j + 1 }};
{% endfor %}
{% endcall %}
}
