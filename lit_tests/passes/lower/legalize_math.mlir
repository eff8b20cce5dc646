// RUN: bufplan-opt %s --legalize-math | FileCheck %s
// RUN: bufplan-run %s --input 3 --input 4 --expect 81

// CHECK: call @__mlir_math_ipowi_i32
func.func @main(%base: i32, %exponent: i32) -> i32 {
  %power = math.ipowi %base, %exponent : i32
  return %power : i32
}

// CHECK-LABEL: @near_zero
// CHECK-COUNT-2: call @expm1f
// CHECK: call @log1p(
func.func @near_zero(%v: vector<2xf32>, %x: f64) -> (vector<2xf32>, f64) {
  %a = math.expm1 %v : vector<2xf32>
  %b = math.log1p %x : f64
  return %a, %b : vector<2xf32>, f64
}

// CHECK-LABEL: @narrow
// CHECK: arith.truncf %arg0 : f64 to f32
// CHECK: arith.truncf {{.*}} : f32 to f16
// CHECK-NOT: arith.truncf {{.*}} to bf16
func.func @narrow(%x: f64) -> (f16, bf16) {
  %a = arith.truncf %x : f64 to f16
  %b = arith.truncf %x : f64 to bf16
  return %a, %b : f16, bf16
}
