; What LLVM may call, and a target's C library and compiler runtime may lack. An object gets those that it needs.

define internal i32 @float_bits_of_half(i32 %half) {
  %sign.bit = and i32 %half, 32768
  %sign = shl i32 %sign.bit, 16
  %size = and i32 %half, 32767
  ; A subnormal moves up until its leading one is the hidden bit, and its exponent goes down by as much.
  %zeros = call i32 @llvm.ctlz.i32(i32 %size, i1 false)
  %below = call i32 @llvm.usub.sat.i32(i32 %zeros, i32 21)
  %normal = shl i32 %size, %below
  %fields = shl i32 %normal, 13
  %is.special = icmp uge i32 %size, 31744
  %rebias.finite = sub i32 112, %below
  %rebias = select i1 %is.special, i32 224, i32 %rebias.finite
  %exponent = shl i32 %rebias, 23
  %nonzero = add i32 %fields, %exponent
  %is.zero = icmp eq i32 %size, 0
  %magnitude = select i1 %is.zero, i32 0, i32 %nonzero
  %bits = or i32 %sign, %magnitude
  ret i32 %bits
}

define internal i32 @half_bits_of_float(i32 %float) {
  %high = lshr i32 %float, 16
  %sign = and i32 %high, 32768
  %size = and i32 %float, u0x7fffffff
  %is.normal = icmp uge i32 %size, u0x38800000
  %rebiased = sub i32 %size, u0x38000000
  %fraction = and i32 %size, u0x7fffff
  %significand = or i32 %fraction, u0x800000
  %exponent = lshr i32 %size, 23
  %far = sub i32 126, %exponent
  %subnormal.shift = call i32 @llvm.umin.i32(i32 %far, i32 25)
  %long = select i1 %is.normal, i32 %rebiased, i32 %significand
  %shift = select i1 %is.normal, i32 13, i32 %subnormal.shift
  ; To nearest, ties to even: add just under half a unit, and one more if the part that stays is odd.
  %kept = lshr i32 %long, %shift
  %odd = and i32 %kept, 1
  %unit = shl i32 1, %shift
  %unit.below = sub i32 %unit, 1
  %half.below = lshr i32 %unit.below, 1
  %nudge = add i32 %half.below, %odd
  %nudged = add i32 %long, %nudge
  %rounded = lshr i32 %nudged, %shift
  %saturated = call i32 @llvm.umin.i32(i32 %rounded, i32 31744)
  %is.nan = icmp ugt i32 %size, u0x7f800000
  %magnitude = select i1 %is.nan, i32 32256, i32 %saturated
  %bits = or i32 %sign, %magnitude
  ret i32 %bits
}

; On 32-bit Arm these take and return integer registers, whatever the float ABI.
define i32 @__aeabi_h2f(i32 %half) {
  %bits = call i32 @float_bits_of_half(i32 %half)
  ret i32 %bits
}

define i32 @__aeabi_f2h(i32 %float) {
  %bits = call i32 @half_bits_of_float(i32 %float)
  ret i32 %bits
}

define float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %half = zext i16 %short to i32
  %bits = call i32 @float_bits_of_half(i32 %half)
  %y = bitcast i32 %bits to float
  ret float %y
}

define half @__truncsfhf2(float %x) {
  %float = bitcast float %x to i32
  %bits = call i32 @half_bits_of_float(i32 %float)
  %short = trunc i32 %bits to i16
  %y = bitcast i16 %short to half
  ret half %y
}

; These came with C23. We never change the rounding mode, so nearbyint rounds ties to even.
define float @roundevenf(float %x) {
  %y = call float @llvm.nearbyint.f32(float %x)
  ret float %y
}

define double @roundeven(double %x) {
  %y = call double @llvm.nearbyint.f64(double %x)
  ret double %y
}

; LLVM calls this on x86 even to move a `bf16` between registers. A NaN keeps its sign, and stays one.
; Its callers look for the bits where a `half` is returned, and without SSE2 a `bfloat` is not returned there.
define half @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %almost_half = add i32 %bits, 32767
  %sum = add i32 %almost_half, %odd
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %is_nan = fcmp uno float %x, %x
  %chosen = select i1 %is_nan, i32 %quiet, i32 %rounded
  %narrow = trunc i32 %chosen to i16
  %result = bitcast i16 %narrow to half
  ret half %result
}
