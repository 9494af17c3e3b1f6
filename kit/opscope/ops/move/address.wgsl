{% set index = formats.indices %}
// An index of any width, pinned far out of range if 30 bits cannot hold it.
fn index_at(at: u32) -> i32 {
{% if index.bits == 64 %}
  let bits = bits_indices(at);
  let fits = bits.y == {{ "0u - (bits.x >> 31u)" if index.kind == "int" else "0u && bits.x < 0x40000000u" }};
  return select(0x40000000, clamp(bitcast<i32>(bits.x), -0x40000000, 0x40000000), fits);
{% else %}
  return i32(clamp(load_indices(at), {{ "-0x40000000" if index.kind == "int" else "0u" }}, 0x40000000));
{% endif %}
}

const NOWHERE = 0xffffffffu;

fn position_of(element: u32) -> u32 {
  let first = indices_at(element);
  var position = base(element);
{% for j in range(components) %}
  var at{{ j }} = index_at(first + {{ j }}u * params.index_step) + i32(within{{ j }}(element));
{% if skips %}
  if (bitcast<u32>(at{{ j }}) >= params.size{{ j }}) { return NOWHERE; }
{% else %}
  if (at{{ j }} < 0) { at{{ j }} += i32(params.size{{ j }}); }
{% endif %}
  position += u32(at{{ j }}) * params.stride{{ j }};
{% endfor %}
  return position;
}
