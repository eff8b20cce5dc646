// Each error is reported.
// RUN: bufplan-opt %s --verify-diagnostics

func.func @f(%a: i32) -> f32 {
  // expected-error @below {{doesn't match function result type}}
  return %a : i32
}
func.func @g(%a: i32) -> f32 {
  // expected-error @below {{doesn't match function result type}}
  return %a : i32
}
