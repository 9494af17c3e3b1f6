{# A thread for each output. #}
{% from "wgsl/macros.wgsl" import each %}
{% include "window/tap.wgsl" %}

{{ each() }}
  let image = i / params.positions;
  let start = x_at(image);
  var result = T(0);
  var seen = 0u;
  var winner = 0u;
  for (var offset = 0u; offset < params.taps; offset++) {
    let tap = tap_of(i % params.positions, offset);
    if (tap.inside) {
      let x = load_x(start + tap.at);
{% if average %}
      result += x;
{% else %}
      if (seen == 0u || less(result, x) || (is_nan(x) && !is_nan(result))) {
        result = x;
        winner = select(tap.by_rows, tap.by_columns, params.storage_order == 1u);
      }
{% endif %}
    }
    seen += u32(tap.inside || params.count_include_pad == 1u);
  }
{% if average %}
  store_y(i, safe_div(result, T(max(seen, 1u))));
{% else %}
  store_y(i, result);
  put_indices(i, vec2(image * params.area + winner, 0u));
{% endif %}
}
