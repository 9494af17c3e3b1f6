{#
  Gathers each row's statistics in phases, and then writes the row. The included template defines,
  for each phase p: p_start(), p_lift(x, stats), p_merge(a, b) and p_end(acc, stats). It also
  defines finish(row, stats), normalised(row, k, x, stats) and report(row, stats).
#}
{% from "wgsl/macros.wgsl" import entry, tree %}
{% set rows_a_group = 64 // lanes %}
alias Stats = vec4<T>;

{% import statistics as family with context %}
{{ family }}

var<workgroup> lane_results: array<Stats, 64>;

{{ entry(64) }}
  let row = group / params.parts * {{ rows_a_group }}u + thread / {{ lanes }}u;
  let part = group % params.parts;
  let lane = thread % {{ lanes }}u;
  let length = (params.terms + params.parts - 1u) / params.parts;
  let start = part * length + lane;
  let end = select(0u, min(params.terms, (part + 1u) * length), row < params.rows);
  let x_row = x_at(row);
  var stats = Stats();
{% for phase in family.phases %}

  var {{ phase }} = {{ phase }}_start();
{% if stage == "combine and normalise" %}
  for (var k = lane; k < select(0u, params.parts, row < params.rows); k += {{ lanes }}u) {
    {{ phase }} = {{ phase }}_merge({{ phase }}, partials[row * params.parts + k]);
  }
{% else %}
  for (var k = start; k < end; k += {{ lanes }}u) {
    {{ phase }} = {{ phase }}_merge({{ phase }}, {{ phase }}_lift(load_x(x_row + x_along(k)), stats));
  }
{% endif %}
{% if lanes > 1 %}
{{ tree("lane_results", lanes, "lane", 1, phase ~ "_merge", phase) }}
  {{ phase }} = lane_results[0];
  workgroupBarrier();
{% endif %}
{% if stage == "partial statistics" %}
  if (lane == 0u && row < params.rows) { partials[group] = {{ phase }}; }
{% else %}
  stats = {{ phase }}_end({{ phase }}, stats);
{% endif %}
{% endfor %}
{% if stage != "partial statistics" %}

  if (row >= params.rows) { return; }
  stats = finish(row, stats);
  for (var k = start; k < end; k += {{ lanes }}u) {
    store_y(y_at(row) + y_along(k), normalised(row, k, load_x(x_row + x_along(k)), stats));
  }
  if (start == 0u) { report(row, stats); }
{% endif %}
}
