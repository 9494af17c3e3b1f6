{% from "wgsl/macros.wgsl" import each %}
{% macro words(n) %}vec2({{ (n % 2 ** 32) | u32 }}, {{ (n // 2 ** 32) | u32 }}){% endmacro %}
{% set to = formats.y %}
{% include "convert/number.wgsl" %}

{{ each() }}
  let x = number_of(bits_x(x_at(i)));
  let saturating = params.saturating == 1u;
  let random = random_bits(params.seed, params.first + i);
{% if twice %}
  let halfway = decode_float16(round_to_float16(parts_of(x), NEAREST_EVEN, false, 0u));
  put_y(y_at(i), round_to_{{ to }}(parts_of_f32(halfway), params.mode, saturating, random));
{% elif to.name == "float64" %}
  put_y(y_at(i), float64_of(x, params.mode, saturating, random));
{% elif to.is_float %}
  put_y(y_at(i), round_to_{{ to }}(parts_of(x), params.mode, saturating, random));
{% elif to.kind == "bool" %}
  put_y(y_at(i), u32(any(x.magnitude != vec2(0u))));
{% else %}
  let whole = integer_of(x, saturating, {{ words(-to.min) }}, {{ words(to.max) }});
  put_y(y_at(i), whole{{ ".x & " ~ (2 ** to.bits - 1) | u32 if to.bits < 64 }});
{% endif %}
}
