{# A workgroup makes tiling.outputs outputs, or one part of each, with tiling.lanes threads on each. #}
{% from "wgsl/macros.wgsl" import entry, tree, repeat %}
{% set stride = tiling.lanes * tiling.unroll %}
{% include "reduce/emit.wgsl" %}

fn term(output: u32, row: u32, k: u32) -> Acc {
{% if combining %}
  return partials[k * params.outputs + output];
{% else %}
  return lift(bits_x(row + term_at(k)), params.first_term + k);
{% endif %}
}

{% if tiling.run > 1 %}
// The terms from `start` up to `end`, in long runs of neighbours and then in short ones.
fn accumulate(output: u32, start: u32, end: u32) -> Acc {
  let row = x_at(output);
  var acc = identity();
  var k = start;
{% for run in (tiling.run, 4, 1) | unique if run <= tiling.run %}
{% call repeat("k + " ~ run ~ "u <= end", "k += " ~ run ~ "u") %}
{% if run == tiling.run %}
    let bits = run_x(row + term_at(k));
    acc = merge(acc, {{ folded("merge", "lift(bits[%(i)d], params.first_term + k + %(i)du)", run) }});
{% else %}
    acc = merge(acc, {{ folded("merge", "term(output, row, k + %(i)du)", run) }});
{% endif %}
{% endcall %}
{% endfor %}
  return acc;
}
{% else %}
// One thread's share of the terms from `start` up to `end`.
fn accumulate(output: u32, start: u32, end: u32) -> Acc {
  let row = x_at(output);
{% for i in range(tiling.unroll) %}
  var acc{{ i }} = {{ "carry[y_at(output)]" if resumes and tiling.ordered else "identity()" }};
{% endfor %}
  var k = start;
{% call repeat("k < end", "k += " ~ stride ~ "u") %}
{% if tiling.vector %}
    let quad = bits4_x((row + k) / 4u);
{% endif %}
{% for i in range(tiling.unroll) %}
{% if tiling.vector %}
    acc{{ i }} = merge(acc{{ i }}, lift(quad[{{ i }}], params.first_term + k + {{ i }}u));
{% elif i %}
    if (k + {{ i * tiling.lanes }}u < end) { acc{{ i }} = merge(acc{{ i }}, term(output, row, k + {{ i * tiling.lanes }}u)); }
{% else %}
    acc0 = merge(acc0, term(output, row, k));
{% endif %}
{% endfor %}
{% endcall %}
  return {{ {1: "acc0", 2: "merge(acc0, acc1)", 4: "merge(merge(acc0, acc1), merge(acc2, acc3))"}[tiling.unroll] }};
}
{% endif %}

var<workgroup> lane_results: array<Acc, {{ threads }}>;

{{ entry(threads) }}
{% if tiling.run > 1 %}
  let i = group * {{ threads }}u + thread;
  let output = {{ "i / params.parts" if splitting else "i" }};
  let part = {{ "i % params.parts" if splitting else "0u" }};
  let lane = 0u;
  // Whole runs, so that only the last part has a remainder.
  let length = (params.terms + params.parts * {{ tiling.run }}u - 1u) / (params.parts * {{ tiling.run }}u) * {{ tiling.run }}u;
{% else %}
  let tiles = (params.outputs + {{ tiling.outputs - 1 }}u) / {{ tiling.outputs }}u;
  let output = group % tiles * {{ tiling.outputs }}u + thread % {{ tiling.outputs }}u;
  let part = group / tiles;
  let lane = thread / {{ tiling.outputs }}u;
  let length = (params.terms + params.parts - 1u) / params.parts;
{% endif %}
  let has_work = output < params.outputs && part < params.parts;
  var acc = identity();
  if (has_work) { acc = accumulate(output, part * length + lane, min(params.terms, (part + 1u) * length)); }
{% if tiling.lanes > 1 %}
{{ tree("lane_results", tiling.lanes, "lane", tiling.outputs) }}
  if (has_work && lane == 0u) { emit(output, part, lane_results[thread]); }
{% else %}
  if (has_work) { emit(output, part, acc); }
{% endif %}
}
