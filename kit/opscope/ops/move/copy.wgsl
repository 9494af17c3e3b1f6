{% from "wgsl/macros.wgsl" import each %}
{{ each() }}
{% if vector %}
  put4_y(y_at(4u * i) / 4u, bits4_x(x_at(4u * i) / 4u));
{% else %}
  put_y(y_at(i), bits_x(x_at(i)));
{% endif %}
}
