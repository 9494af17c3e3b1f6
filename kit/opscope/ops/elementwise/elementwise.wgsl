{# One expression over the inputs. `walk` says how a thread finds its elements. #}
{% from "wgsl/macros.wgsl" import each, number, repeat %}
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

{{ each(threads) }}
{% if walk == "vec4" %}
{% for name in inputs %}
  var {{ name }} = bits4_{{ name }}(i);
{% endfor %}
  var results: vec4<u32>;
  // The elements pass through the first component in turn: indexing a vector is slow on software drivers.
  var k = 0u;
{% call repeat("k < 4u", "k++") %}
    results = vec4(results.yzw, encode_{{ out }}(apply({% for name in inputs %}{{ operand(name, name ~ ".x") }}, {% endfor %}params.first + 4u * i + k)));
{% for name in inputs %}
    {{ name }} = {{ name }}.yzwx;
{% endfor %}
{% endcall %}
  put4_out(i, results);
{% elif walk in ("rows", "runs") %}
  let pieces = (params.width + {{ run - 1 }}u) / {{ run }}u;
  // A software driver divides integers lane by lane.
  let row = {{ "0u" if is_one_row else "i / pieces" }};
  let start = (i - row * pieces) * {{ run }}u;
{% for name in formats %}
  let {{ name }} = {{ name }}_at(row);
{% endfor %}
{% if walk == "runs" %}
  let first = params.first + row * params.width + start;
  if (start + {{ run }}u <= params.width) {
{% for name in inputs %}
    let {{ name }}_bits = {{ ("bits_%s(%s)" if name in constant else "run_%s(%s + start)") % (name, name) }};
{% endfor %}
{% for j in range(run) %}
    let result{{ j }} = {{ quick or "apply" }}({% for name in inputs %}{{ operand(name, name ~ "_bits" ~ ("" if name in constant else "[%d]" % j)) }}, {% endfor %}{{ "first + %du" % j if not quick }});
{% endfor %}
    if (true{% for j in range(run) if quick %} & result{{ j }}.holds{% endfor %}) {
      put_run_out(out + start, array({% for j in range(run) %}encode_{{ out }}(result{{ j }}{{ ".value" if quick }}), {% endfor %}));
      return;
    }
  }
{% endif %}
  var k = start;
{% call repeat("k < min(params.width, start + " ~ run ~ "u)", "k++") %}
    let result = apply({% for name in inputs %}{{ operand(name, "bits_%s(%s + k * params.%s_step)" % (name, name, name)) }}, {% endfor %}params.first + row * params.width + k);
    store_out(out + k * params.out_step, result);
{% endcall %}
{% else %}
  store_out(out_at(i), apply({% for name in inputs %}{{ operand(name, "bits_%s(%s_at(i))" % (name, name)) }}, {% endfor %}params.first + i));
{% endif %}
}
