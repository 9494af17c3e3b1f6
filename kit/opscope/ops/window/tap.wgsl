// What one kernel offset sees from one output position: its place in x, if it is inside.
struct Tap { inside: bool, at: u32, by_rows: u32, by_columns: u32 }

fn tap_of(position: u32, offset: u32) -> Tap {
  var tap = Tap(true, 0u, 0u, 0u);
  var rest = vec2(position, offset);
  var weight = 1u;
{% for axis in range(rank - 1, -1, -1) %}
  let counts{{ axis }} = vec2(params.outputs{{ axis }}, params.kernel{{ axis }});
  let padded{{ axis }} = dot(rest % counts{{ axis }}, vec2(params.stride{{ axis }}, params.dilation{{ axis }}));
  let at{{ axis }} = padded{{ axis }} - params.before{{ axis }};
  rest /= counts{{ axis }};
  tap.inside = tap.inside && at{{ axis }} < params.size{{ axis }};
  tap.at += at{{ axis }} * params.pitch{{ axis }};
  tap.by_rows += at{{ axis }} * weight;
  tap.by_columns = tap.by_columns * params.size{{ axis }} + at{{ axis }};
  weight *= params.size{{ axis }};
{% endfor %}
  return tap;
}
