{# 128-bit two's-complement integers in four words, lowest first. #}
fn int128_add(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
  var sum = a + b;
  let carry0 = u32(sum.x < a.x);
  let carry1 = u32(sum.y < a.y || (carry0 == 1u && sum.y == 0xffffffffu));
  let carry2 = u32(sum.z < a.z || (carry1 == 1u && sum.z == 0xffffffffu));
  return sum + vec4(0u, carry0, carry1, carry2);
}
fn int128_negate(a: vec4<u32>) -> vec4<u32> { return int128_add(~a, vec4(1u, 0u, 0u, 0u)); }
fn int128_is_negative(a: vec4<u32>) -> bool { return a.w >= 0x80000000u; }
fn int128_abs(a: vec4<u32>) -> vec4<u32> { return select(a, int128_negate(a), int128_is_negative(a)); }
fn int128_halve(a: vec4<u32>) -> vec4<u32> { return (a >> vec4(1u)) | (vec4(a.yzw, 0u) << vec4(31u)); }

// The full product of two words, low word first.
fn multiply_words(a: u32, b: u32) -> vec2<u32> {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let cross_a = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let cross_b = (a & 0xffffu) * (b >> 16u) + (cross_a & 0xffffu);
  return vec2(a * b, (a >> 16u) * (b >> 16u) + (cross_a >> 16u) + (cross_b >> 16u));
}

// Long division toward zero, by a divisor under 2^31.
fn int128_divide(a: vec4<u32>, divisor: u32) -> vec4<u32> {
  var digits = int128_abs(a);
  var rest = 0u;
  for (var i = 0; i < 128; i++) {
    rest = 2u * rest + (digits.w >> 31u);
    digits = int128_add(digits, digits);
    if (rest >= divisor) {
      rest -= divisor;
      digits.x |= 1u;
    }
  }
  return select(digits, int128_negate(digits), int128_is_negative(a));
}

// The square root, rounded down, one bit at a time.
fn int128_sqrt(a: vec4<u32>) -> vec4<u32> {
  var rest = a;
  var root = vec4(0u);
  var bit = vec4(0u, 0u, 0u, 1u << 28u);
  for (var i = 0; i < 63; i++) {
    let trial = int128_add(rest, int128_negate(root | bit));
    root = int128_halve(root);
    if (!int128_is_negative(trial)) {
      rest = trial;
      root |= bit;
    }
    bit = int128_halve(int128_halve(bit));
  }
  return root;
}
