// The bindings cannot wrap a constant of complex elements.
// RUN: bufplan-run %s --expect '[2,4]'

func.func @main() -> tensor<2xf32> { %a = arith.constant dense<[(1.0,2.0),(3.0,4.0)]> : tensor<2xcomplex<f32>>
 %e = tensor.empty() : tensor<2xf32>
 %r = linalg.map ins(%a : tensor<2xcomplex<f32>>) outs(%e : tensor<2xf32>) (%x: complex<f32>, %o: f32) { %y = complex.im %x : complex<f32>
 linalg.yield %y : f32 }
 return %r : tensor<2xf32> }
