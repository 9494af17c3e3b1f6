// As plain a stream through memory as there is. The host declares Vector, of 16 bytes.
@group(0) @binding(0) var<storage, read> x: array<Vector>;
@group(0) @binding(1) var<storage, read_write> y: array<Vector>;
// 1 or 4.
override EACH: u32;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x * EACH;
  if (EACH == 1u) {
    y[i] = x[i];
  } else {
    let run = array(x[i], x[i + 1u], x[i + 2u], x[i + 3u]);
    y[i] = run[0];
    y[i + 1u] = run[1];
    y[i + 2u] = run[2];
    y[i + 3u] = run[3];
  }
}
