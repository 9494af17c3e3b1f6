{# QuantizeLinear or DequantizeLinear. One scale serves a block of elements along the axis. #}
{% from "wgsl/macros.wgsl" import each %}
{% set to = formats.y %}
{{ each() }}
  let element = i / params.inner % params.length;
  let block = (i / params.inner / params.length * params.blocks + element / params.block) * params.inner + i % params.inner;
  let x = load_x(x_at(i));
  let scale = f32(load_scale(scale_at(block)));
  let zero_point = {{ "load_zero_point(zero_point_at(block))" if "zero_point" in formats else wgsl_type(to if quantizes else formats.x) ~ "(0)" }};
{% if not quantizes %}
{% if formats.x.is_float %}
  let steps = scaled_add(split(x), split(negate(zero_point)));
{% else %}
  let distance = f32(bitcast<u32>(max(x, zero_point) - min(x, zero_point)));
  let steps = split(with_sign(distance, x < zero_point));
{% endif %}
  store_y(i, join(scaled_mul(steps, split(scale))));
{% else %}
  let quotient = decode_{{ precision }}(encode_{{ precision }}(safe_div(f32(x), scale)));
{% if to.is_float %}
  let shifted = select(quotient + zero_point, quotient, is_zero(zero_point));
  put_y(i, round_to_{{ to }}(parts_of_f32(shifted), NEAREST_EVEN, params.saturate == 1u, 0u));
{% else %}
  let steps = select(opaque(safe_round(quotient)), 0.0, is_nan(quotient));
  store_y(i, {{ wgsl_type(to) }}(clamp(steps + f32(zero_point), {{ to.min }}.0, {{ to.max }}.0)));
{% endif %}
{% endif %}
}
