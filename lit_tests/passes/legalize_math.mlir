// RUN: bufplan-opt %s --legalize-math | FileCheck %s
// RUN: bufplan-run %s --input 3 --input 4 --expect 81

// CHECK: call @__mlir_math_ipowi_i32
func.func @main(%base: i32, %exponent: i32) -> i32 {
  %power = math.ipowi %base, %exponent : i32
  return %power : i32
}
