{% from "wgsl/macros.wgsl" import each, number %}
// The coordinate that a padded one reads. The offset keeps the remainders' operands positive.
fn folded(padded: u32, before: u32, size: u32) -> u32 {
{% if mode == "constant" %}
  return padded - before;
{% elif mode == "edge" %}
  return min(max(padded, before) - before, size - 1u);
{% else %}
  let period = {{ "size" if mode == "wrap" else "max(2u * size - 2u, 1u)" }};
  let at = (padded + period - before % period) % period;
  return {{ "at" if mode == "wrap" else "min(at, period - at)" }};
{% endif %}
}

{{ each() }}
  var rest = i;
  var at = x_at(0u);
  var inside = true;
{% for axis in range(rank - 1, -1, -1) %}
  let source{{ axis }} = folded(rest % params.padded{{ axis }}, params.before{{ axis }}, params.size{{ axis }});
  inside = inside && source{{ axis }} < params.size{{ axis }};
  at += source{{ axis }} * params.stride{{ axis }};
  rest /= params.padded{{ axis }};
{% endfor %}
  if (inside) { put_y(i, bits_x(at)); } else { put_y(i, {{ number("fill", formats.y) }}); }
}
