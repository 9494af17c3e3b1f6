{# A convolution's operands as a matrix product sees them: a batch is one group of one sample. #}
{% include "window/tap.wgsl" %}

fn weight(batch: u32, row: u32, channel: u32, offset: u32) -> T {
  return load_w(w_at((batch % params.groups * params.rows + row) * params.channels + channel) + w_tap(offset));
}
fn pixel(batch: u32, channel: u32, tap: Tap) -> T {
  if (!tap.inside) { return opaque(T(0)); }
  return load_x(x_at(batch * params.channels + channel) + tap.at);
}

fn left(batch: u32, row: u32, k: u32) -> T { return weight(batch, row, k / params.taps, k % params.taps); }
fn right(batch: u32, k: u32, column: u32) -> T { return pixel(batch, k / params.taps, tap_of(column, k % params.taps)); }
fn term(batch: u32, row: u32, column: u32, k: u32) -> T { return left(batch, row, k) * right(batch, k, column); }
fn emit(batch: u32, row: u32, column: u32, sum: T) {
  store_y((batch * params.rows + row) * params.columns + column, sum{{ " + load_b(b_at(batch % params.groups * params.rows + row))" if "b" in formats }});
}
