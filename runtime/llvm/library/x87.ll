; IEEE arithmetic on the x87, which keeps 64 bits of every result in its registers.

define float @bufplan.x87.round.f32(float %x) {
  %cell = alloca float
  store volatile float %x, ptr %cell
  %y = load volatile float, ptr %cell
  ret float %y
}

define double @bufplan.x87.round.f64(double %x) {
  %cell = alloca double
  store volatile double %x, ptr %cell
  %y = load volatile double, ptr %cell
  ret double %y
}

; For a double that is not enough: rounding to 64 bits can make a tie that the exact result is not.
; So a result that may be a tie first moves a little towards the exact one. %error has the sign of what was lost.
define internal double @round_once(x86_fp80 %r, x86_fp80 %error) {
  %bits = bitcast x86_fp80 %r to i80
  %low = and i80 %bits, 1023
  %may.tie = icmp eq i80 %low, 0
  %inexact = fcmp one x86_fp80 %error, 0xK00000000000000000000
  %moves = and i1 %may.tie, %inexact
  %little = fmul x86_fp80 %r, 0xK3FC18000000000000000 ; 2 ** -62
  %step = call x86_fp80 @llvm.copysign.f80(x86_fp80 %little, x86_fp80 %error)
  %moved = fadd x86_fp80 %r, %step
  %chosen = select i1 %moves, x86_fp80 %moved, x86_fp80 %r
  %y = fptrunc x86_fp80 %chosen to double
  ret double %y
}

define internal x86_fp80 @high_half(x86_fp80 %x) {
  %scaled = fmul x86_fp80 %x, 0xK401F8000000080000000 ; 2 ** 32 + 1
  %gap = fsub x86_fp80 %scaled, %x
  %high = fsub x86_fp80 %scaled, %gap
  ret x86_fp80 %high
}

; Dekker's exact x * y - z, where z is close to the product.
define internal x86_fp80 @product_minus(x86_fp80 %x, x86_fp80 %y, x86_fp80 %z) {
  %xh = call x86_fp80 @high_half(x86_fp80 %x)
  %yh = call x86_fp80 @high_half(x86_fp80 %y)
  %xl = fsub x86_fp80 %x, %xh
  %yl = fsub x86_fp80 %y, %yh
  %hh = fmul x86_fp80 %xh, %yh
  %hl = fmul x86_fp80 %xh, %yl
  %lh = fmul x86_fp80 %xl, %yh
  %ll = fmul x86_fp80 %xl, %yl
  %product = fmul x86_fp80 %x, %y
  %e0 = fsub x86_fp80 %hh, %product
  %e1 = fadd x86_fp80 %e0, %hl
  %e2 = fadd x86_fp80 %e1, %lh
  %lost = fadd x86_fp80 %e2, %ll
  %gap = fsub x86_fp80 %product, %z
  %difference = fadd x86_fp80 %gap, %lost
  ret x86_fp80 %difference
}

; With Knuth's two-sum.
define double @bufplan.x87.fadd(double %a, double %b) {
  %x = fpext double %a to x86_fp80
  %y = fpext double %b to x86_fp80
  %r = fadd x86_fp80 %x, %y
  %y.taken = fsub x86_fp80 %r, %x
  %x.taken = fsub x86_fp80 %r, %y.taken
  %x.lost = fsub x86_fp80 %x, %x.taken
  %y.lost = fsub x86_fp80 %y, %y.taken
  %error = fadd x86_fp80 %x.lost, %y.lost
  %result = call double @round_once(x86_fp80 %r, x86_fp80 %error)
  ret double %result
}

define double @bufplan.x87.fsub(double %a, double %b) {
  %minus.b = fneg double %b
  %result = call double @bufplan.x87.fadd(double %a, double %minus.b)
  ret double %result
}

define double @bufplan.x87.fmul(double %a, double %b) {
  %x = fpext double %a to x86_fp80
  %y = fpext double %b to x86_fp80
  %r = fmul x86_fp80 %x, %y
  %error = call x86_fp80 @product_minus(x86_fp80 %x, x86_fp80 %y, x86_fp80 %r)
  %result = call double @round_once(x86_fp80 %r, x86_fp80 %error)
  ret double %result
}

define double @bufplan.x87.fdiv(double %a, double %b) {
  %x = fpext double %a to x86_fp80
  %y = fpext double %b to x86_fp80
  %r = fdiv x86_fp80 %x, %y
  %excess = call x86_fp80 @product_minus(x86_fp80 %r, x86_fp80 %y, x86_fp80 %x)
  %minus.y = fneg x86_fp80 %y
  %error = fmul x86_fp80 %excess, %minus.y
  %result = call double @round_once(x86_fp80 %r, x86_fp80 %error)
  ret double %result
}

define double @bufplan.x87.sqrt(double %a) {
  %x = fpext double %a to x86_fp80
  %r = call x86_fp80 @llvm.sqrt.f80(x86_fp80 %x)
  %excess = call x86_fp80 @product_minus(x86_fp80 %r, x86_fp80 %r, x86_fp80 %x)
  %error = fneg x86_fp80 %excess
  %result = call double @round_once(x86_fp80 %r, x86_fp80 %error)
  ret double %result
}
