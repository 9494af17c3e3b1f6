// Each thread follows a chain of loads, in which each one gives the place of the next.
struct Params { steps: u32, stride: u32 }
@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
@group(0) @binding(1) var<storage, read_write> seen: u32;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  var at = id.x;
  for (var i = 0u; i < params.steps; i++) { at = (at + params.stride + cells[at]) & 0xfffffu; }
  if (at == 0u) { seen = id.x; }
}
