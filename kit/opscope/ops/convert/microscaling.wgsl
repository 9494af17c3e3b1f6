{# A thread for each block: it finds the largest magnitude, and then scales the block by its exponent. #}
{% from "wgsl/macros.wgsl" import each %}
{{ each() }}
  let start = i / params.inner % params.blocks * params.block;
  let count = min(params.block, params.length - start);
  let first = (i / params.inner / params.blocks * params.length + start) * params.inner + i % params.inner;
  var peak = 0u;
  for (var k = 0u; k < count; k++) { peak = max(peak, magnitude_bits(load_x(x_at(first + k * params.inner)))); }
  let exponent = clamp(split(bitcast<f32>(peak)).e - {{ math.frexp(formats.y.max)[1] - 1 }}, -127, 127);
  put_scales(i, select(u32(exponent + 127), 0xffu, peak >= INFINITY));
  for (var k = 0u; k < count; k++) {
    let element = first + k * params.inner;
    var parts = parts_of_f32(select(load_x(x_at(element)), 0.0, peak >= INFINITY));
    parts.exponent -= exponent;
    put_y(element, round_to_{{ formats.y }}(parts, NEAREST_EVEN, true, 0u));
  }
}
