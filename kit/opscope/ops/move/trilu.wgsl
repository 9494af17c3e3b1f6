{% from "wgsl/macros.wgsl" import each, number %}
{{ each() }}
  let above = i32(i % params.columns) - i32(i / params.columns % params.rows) - bitcast<i32>(params.k);
  put_y(y_at(i), select({{ number("fill", formats.y) }}, bits_x(x_at(i)), above {{ ">=" if upper else "<=" }} 0));
}
