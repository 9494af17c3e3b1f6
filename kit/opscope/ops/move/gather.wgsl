{% from "wgsl/macros.wgsl" import each %}
{% include "move/address.wgsl" %}

{{ each() }}
  put_y(i, bits_x(position_of(i)));
}
