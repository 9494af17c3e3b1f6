{# The bindings and uniforms of one pass, and the functions that read and write its tensors. #}
struct Params {
{% for field in fields %}
  {{ field }}: u32,
{% endfor %}
}
@group(0) @binding({{ bindings }}) var<uniform> params: Params;

{% for name, binding, type in scratch %}
@group(0) @binding({{ binding }}) var<storage, read_write> {{ name }}: array<{{ type }}>;
{% endfor %}

{% for name, rank, dense in walks %}
fn {{ name }}(element: u32) -> u32 {
{% if dense %}
  return params.{{ name }}_offset + element;
{% elif rank < 2 %}
  return params.{{ name }}_offset{% if rank %} + element * params.{{ name }}_stride0{% endif %};
{% else %}
  var rest = element;
  var at = params.{{ name }}_offset;
{% for axis in range(rank - 1, 0, -1) %}
  at += rest % params.{{ name }}_size{{ axis }} * params.{{ name }}_stride{{ axis }};
  rest /= params.{{ name }}_size{{ axis }};
{% endfor %}
  return at + rest * params.{{ name }}_stride0;
{% endif %}
}
{% endfor %}

{% for name, binding, format, writable, vector, run, own_per_word in tensors %}
{% set buffer = "buffer%d" % binding %}
{% set per_word = own_per_word or 4 // format.size %}
{% set word = "u%d" % (8 * format.size * per_word) %}
{% set width = 8 * format.size %}
{% set mask = (2 ** width - 1) | u32 %}
{% set raw = "vec2<u32>" if width == 64 else "u32" %}
{% if vector %}
{% set element = {32: "vec4<u32>", 16: "vec2<u32>", 8: "u32"}[width] %}
{% else %}
{% set element = raw if per_word < 2 else "atomic<u32>" if writable and not own_per_word else word %}
{% endif %}
@group(0) @binding({{ binding }}) var<storage, {{ "read_write" if writable else "read" }}> {{ buffer }}: array<{{ element }}>;

{% if vector %}
fn bits4_{{ name }}(quad: u32) -> vec4<u32> {
{% if width == 32 %}
  return {{ buffer }}[quad];
{% elif width == 16 %}
  return ({{ buffer }}[quad].xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu);
{% else %}
  return (vec4({{ buffer }}[quad]) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
{% endif %}
}
fn put4_{{ name }}(quad: u32, bits: vec4<u32>) {
{% if width == 32 %}
  {{ buffer }}[quad] = bits;
{% elif width == 16 %}
  {{ buffer }}[quad] = bits.xz | (bits.yw << vec2(16u));
{% else %}
  {{ buffer }}[quad] = bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u);
{% endif %}
}
{% elif per_word < 2 %}
fn bits_{{ name }}(at: u32) -> {{ raw }} { return {{ buffer }}[at]; }
fn put_{{ name }}(at: u32, bits: {{ raw }}) { {{ buffer }}[at] = bits; }
{% else %}
fn bits_{{ name }}(at: u32) -> u32 {
  let word = {{ ("atomicLoad(&%s[at / %du])" if "atomic" in element else "%s[at / %du]") % (buffer, per_word) }};
  return u32(word >> (at % {{ per_word }}u * {{ width }}u)) & {{ mask }};
}
// Flips only the bits that change, since the rest of the word holds other elements.
fn put_{{ name }}(at: u32, bits: u32) {
  let flips = {{ word }}(bits_{{ name }}(at) ^ bits) << (at % {{ per_word }}u * {{ width }}u);
  {{ ("atomicXor(&%s[at / %du], flips)" if "atomic" in element else "%s[at / %du] ^= flips") % (buffer, per_word) }};
}
{% endif %}
{% if run %}
fn run_{{ name }}(at: u32) -> array<{{ raw }}, {{ run }}> {
{% if own_per_word > 1 %}
  {% for w in range(run // per_word) %}let word{{ w }} = {{ buffer }}[at / {{ per_word }}u + {{ w }}u]; {% endfor %}

  return array({% for j in range(run) %}u32(word{{ j // per_word }} >> {{ j % per_word * width }}u) & {{ mask }}, {% endfor %});
{% else %}
  return array({% for j in range(run) %}bits_{{ name }}(at + {{ j }}u), {% endfor %});
{% endif %}
}
fn put_run_{{ name }}(at: u32, bits: array<{{ raw }}, {{ run }}>) {
{% for first in range(0, run, own_per_word or 1) %}
{% if own_per_word > 1 %}
  {{ buffer }}[at / {{ per_word }}u + {{ first // per_word }}u] = {% for j in range(per_word) %}{{ " | " if j }}({{ word }}(bits[{{ first + j }}]) << {{ j * width }}u){% endfor %};
{% else %}
  put_{{ name }}(at + {{ first }}u, bits[{{ first }}]);
{% endif %}
{% endfor %}
}
{% endif %}
fn load_{{ name }}(at: u32) -> {{ wgsl_type(format) }} { return decode_{{ format }}(bits_{{ name }}(at)); }
fn store_{{ name }}(at: u32, value: {{ wgsl_type(format) }}) { put_{{ name }}(at, encode_{{ format }}(value)); }
{% endfor %}
