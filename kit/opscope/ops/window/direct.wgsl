{# A thread for each output. It places each tap once, and runs through the channels there. #}
{% from "wgsl/macros.wgsl" import each %}
{% include "window/conv.wgsl" %}

{{ each() }}
  let column = i % params.columns;
  let row = i / params.columns % params.rows;
  let batch = i / params.columns / params.rows;
  var sum = T(0);
  for (var offset = 0u; offset < params.taps; offset++) {
    let tap = tap_of(column, offset);
    for (var channel = 0u; channel < params.channels; channel++) {
      sum += weight(batch, row, channel, offset) * pixel(batch, channel, tap);
    }
  }
  emit(batch, row, column, sum);
}
