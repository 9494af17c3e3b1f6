{# One expression over the inputs. `walk` says how a thread finds its elements. #}
{% from "wgsl/macros.wgsl" import each, number %}
{% set inputs = formats | reject("eq", "out") | list %}
{% set out = formats.out %}
{% macro operand(name, bits) %}{{ "T" if name != "condition" }}(decode_{{ formats[name] }}({{ bits }})){% endmacro %}
{% if folds %}
fn combine(a: T, b: T) -> T { return {{ expression }}; }
{% endif %}

fn apply({% for name in inputs %}{{ name }}: {{ "u32" if name == "condition" else "T" }}, {% endfor %}element: u32) -> {{ wgsl_type(out) }} {
{% for attribute in attributes if attribute.kind in ("float", "number") %}
  let {{ {"min": "low", "max": "high"}.get(attribute.name, attribute.name) }} = decode_{{ F }}({{ number(attribute.name, F) }});
{% endfor %}
{% if folds %}
  var result = x0;
{% for name in inputs[1:] %}
  result = combine(result, {{ name }});
{% endfor %}
  return {{ "safe_div(result, T(%d))" % inputs | length if averages else "result" }};
{% else %}
  return {{ wgsl_type(out) }}({{ expression }});
{% endif %}
}

{{ each() }}
{% if walk == "vec4" %}
{% for name in inputs %}
  let {{ name }} = bits4_{{ name }}(i);
{% endfor %}
  var results: vec4<u32>;
  for (var k = 0u; k < 4u; k++) {
    results[k] = encode_{{ out }}(apply({% for name in inputs %}{{ operand(name, name ~ "[k]") }}, {% endfor %}params.first + 4u * i + k));
  }
  put4_out(i, results);
{% elif walk == "rows" %}
  let quads = (params.width + 3u) / 4u;
  let row = i / quads;
{% for name in formats %}
  let {{ name }} = {{ name }}_at(row);
{% endfor %}
  for (var k = i % quads * 4u; k < min(params.width, i % quads * 4u + 4u); k++) {
    let result = apply({% for name in inputs %}{{ operand(name, "bits_%s(%s + k * params.%s_step)" % (name, name, name)) }}, {% endfor %}params.first + row * params.width + k);
    store_out(out + k * params.out_step, result);
  }
{% else %}
  store_out(out_at(i), apply({% for name in inputs %}{{ operand(name, "bits_%s(%s_at(i))" % (name, name)) }}, {% endfor %}params.first + i));
{% endif %}
}
