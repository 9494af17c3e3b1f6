{#
  Gathers each row's statistics in phases, and then writes the row. The included template defines,
  for each phase p: p_start(), p_lift(x, stats), p_merge(a, b) and p_end(acc, stats). It also
  defines finish(row, stats), normalised(stats, each of the `inputs`) and report(row, stats). With
  the method "runs", its phase "running" takes runs of neighbours whole, through of_run(...).
#}
{% from "wgsl/macros.wgsl" import entry, tree, repeat %}
{% set rows_a_group = threads // lanes %}
{% macro at(name, k="k") %}{{ name }}_at(row) + {{ name }}_along({{ k }}){% endmacro %}
{% macro run_of(name) -%}
  {% if name in adjoining %}run_{{ name }}({{ at(name) }}){% else %}array({% for j in range(RUN) %}bits_{{ name }}({{ at(name, "k + %du" % j) }}), {% endfor %}){% endif %}
{% endmacro %}
alias Stats = vec4<T>;

{% import statistics as family with context %}
{{ family }}

var<workgroup> lane_results: array<Stats, {{ threads }}>;

{{ entry(threads) }}
{% if method == "runs" %}
  let row = (group * {{ threads }}u + thread) / params.parts;
  let part = (group * {{ threads }}u + thread) % params.parts;
  // Whole runs, so that only the last part has a remainder.
  let length = (params.terms + params.parts * {{ RUN }}u - 1u) / (params.parts * {{ RUN }}u) * {{ RUN }}u;
{% else %}
  let row = group / params.parts * {{ rows_a_group }}u + thread / {{ lanes }}u;
  let part = group % params.parts;
  let length = (params.terms + params.parts - 1u) / params.parts;
{% endif %}
  let lane = thread % {{ lanes }}u;
  let start = part * length + lane;
  let end = select(0u, min(params.terms, (part + 1u) * length), row < params.rows);
  let x_row = x_at(row);
  let runs_end = start + {{ "(max(end, start) - start) / %du * %du" % (RUN, RUN) if method == "runs" else "0u" }};
  var stats = Stats();
  var k: u32;
{% for phase in family.phases %}

  var {{ phase }} = {{ phase }}_start();
{% if stage == "combine and normalise" %}
  for (k = lane; k < select(0u, params.parts, row < params.rows); k += {{ lanes }}u) {
    {{ phase }} = {{ phase }}_merge({{ phase }}, partials[row * params.parts + k]);
  }
{% else %}
{% if method == "runs" %}
  k = start;
{% call repeat("k < runs_end", "k += " ~ RUN ~ "u") %}
    let bits = {{ run_of("x") }};
    running = running_merge(running, of_run({% for j in range(RUN) %}decode_{{ formats.x }}(bits[{{ j }}]), {% endfor %}));
{% endcall %}
{% endif %}
  k = runs_end;
{% call repeat("k < end", "k += " ~ lanes ~ "u") %}
    {{ phase }} = {{ phase }}_merge({{ phase }}, {{ phase }}_lift(load_x(x_row + x_along(k)), stats));
{% endcall %}
{% endif %}
{% if lanes > 1 %}
{{ tree("lane_results", lanes, "lane", 1, phase ~ "_merge", phase) }}
  {{ phase }} = lane_results[0];
  workgroupBarrier();
{% endif %}
{% if stage == "partial statistics" %}
  if (lane == 0u && row < params.rows) { partials[row * params.parts + part] = {{ phase }}; }
{% else %}
  stats = {{ phase }}_end({{ phase }}, stats);
{% endif %}
{% endfor %}
{% if stage != "partial statistics" %}

  if (row >= params.rows) { return; }
  stats = finish(row, stats);
{% if method == "runs" %}
  k = start;
{% call repeat("k < runs_end", "k += " ~ RUN ~ "u") %}
{% for name in inputs %}
    let {{ name }}_bits = {{ run_of(name) }};
{% endfor %}
    let y_bits = array(
{% for j in range(RUN) %}
      encode_{{ formats.y }}(normalised(stats{% for name in inputs %}, T(decode_{{ formats[name] }}({{ name }}_bits[{{ j }}])){% endfor %})),
{% endfor %}
    );
{% if "y" in adjoining %}
    put_run_y({{ at("y") }}, y_bits);
{% else %}
    {% for j in range(RUN) %}put_y({{ at("y", "k + %du" % j) }}, y_bits[{{ j }}]); {% endfor %}

{% endif %}
{% endcall %}
{% endif %}
  k = runs_end;
{% call repeat("k < end", "k += " ~ lanes ~ "u") %}
    store_y({{ at("y") }}, normalised(stats{% for name in inputs %}, T(load_{{ name }}({{ at(name) }})){% endfor %}));
{% endcall %}
  if (start == 0u) { report(row, stats); }
{% endif %}
}
