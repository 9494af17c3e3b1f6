// Measures what drivers differ in: subnormal arithmetic, the rounding of division and of fma, and silent loop caps.
struct Params { subnormal: u32, also_subnormal: u32, steps: u32, near_one: f32, its_square: f32 }
@group(0) @binding(0) var<storage, read_write> seen: array<u32>;
@group(0) @binding(1) var<uniform> params: Params;

@compute @workgroup_size(1)
fn main() {
  seen[0] = bitcast<u32>(bitcast<f32>(params.subnormal) + bitcast<f32>(params.also_subnormal));
  // For 24-bit whole numbers with a quotient from 1 to 2, the remainder shows whether the quotient is the nearest.
  var random = params.subnormal;
  var misses = 0u;
  for (var i = 0u; i < 1024u; i++) {
    random = random * 747796405u + 2891336453u;
    let d = i32(random >> 9u) | 0x800000;
    let n = (d + i32((random * 2654435761u) % u32(d))) & ~1;
    let quotient = bitcast<i32>(f32(n) / f32(d)) - 0x3f000000;
    misses += u32(n >= d && 2 * abs((n << 23u) - quotient * d) > d);
  }
  seen[2] = misses;
  seen[3] = bitcast<u32>(fma(params.near_one, params.near_one, -params.its_square));
  var count = 0.0;
  for (var i = 0u; i < params.steps; i++) { count += 1.0; }
  seen[1] = u32(count);
}
