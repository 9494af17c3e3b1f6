{# A polynomial in Horner's form. The caller gives coefficient k. #}
{% macro series(name, terms) %}
fn {{ name }}(z: T) -> T {
  var sum = T({{ caller(terms - 1) }});
{% for k in range(terms - 2, -1, -1) %}
  sum = fma(sum, z, {{ caller(k) }});
{% endfor %}
  return opaque(sum);
}
{% endmacro %}

{# The header of an entry point that knows its workgroup's number and its place in it. #}
{% macro entry(size, more="") %}
@compute @workgroup_size({{ size }})
fn main(
  @builtin(workgroup_id) group_id: vec3<u32>,
  @builtin(num_workgroups) group_count: vec3<u32>,
  @builtin(local_invocation_index) thread: u32,
{% if more %}
  {{ more }}
{% endif %}
) {
  let group = params.first_group + group_number(group_id, group_count);
{%- endmacro %}

{# Merges `acc` over each set of `lanes` threads that lie `pitch` apart, through `shared`. #}
{% macro tree(shared, lanes, lane, pitch=1, merge="merge", acc="acc") %}
  {{ shared }}[thread] = {{ acc }};
  workgroupBarrier();
  for (var reach = {{ lanes // 2 }}u; reach > 0u; reach /= 2u) {
    if ({{ lane }} < reach) { {{ shared }}[thread] = {{ merge }}({{ shared }}[thread], {{ shared }}[thread + reach * {{ pitch }}u]); }
    workgroupBarrier();
  }
{%- endmacro %}


{# The same, with coefficients and sums as pairs. #}
{% macro pair_series(name, terms, F) %}
fn {{ name }}(z: Pair) -> Pair {
  var coefficients = array(
{% for k in range(terms - 1, -1, -1) %}
    {{ pair(caller(k) | float, F) }},
{% endfor %}
  );
  var sum = Pair(0.0);
  for (var k = 0; k < {{ terms }}; k++) { sum = pair_add(pair_mul(sum, z), coefficients[k]); }
  return sum;
}
{% endmacro %}

{# The bits of a number that `words_of` put into the uniforms. #}
{% macro number(name, format) %}{{ "vec2(params.%s, params.%s_high)" % (name, name) if format.bits == 64 else "params." ~ name }}{% endmacro %}

{# An entry point with a thread for each `i` under params.count. #}
{% macro each(size=64) %}
{{ entry(size) }}
  let i = group * {{ size }}u + thread;
  if (i >= params.count) { return; }
{%- endmacro %}


{#
  A `for` loop over an existing `var`. A software driver runs a body once more after its last turn, with
  every lane masked off, unless the test comes at the end.
#}
{% macro repeat(condition, advance) %}
  if ({{ condition }}) { loop {
{{ caller() | trim("\n") }}
    continuing { {{ advance }}; break if !({{ condition }}); }
  } }
{% endmacro %}
