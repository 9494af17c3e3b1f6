{# A pitfall: the plain accumulator, with each term and each partial sum rounded to float16. #}
{% include "reduce/algebras/plain.wgsl" %}

fn as_float16(x: f32) -> f32 { return decode_float16(encode_float16(x)); }
fn merge(a: Acc, b: Acc) -> Acc { return as_float16(a + as_float16(b)); }
