// +0.0 is greater than -0.0.
// RUN: bufplan-run %s -e mx --strict-fp --input 0.0 --input=-0.0 | grep 'result 0: 0.0'

func.func @mx(%a: f32, %b: f32) -> f32 { %m = arith.maximumf %a, %b : f32
 return %m : f32 }
func.func @main() -> f32 { %p = arith.constant 0.0 : f32
 %n = arith.constant -0.0 : f32
 %r = call @mx(%p, %n) : (f32, f32) -> f32
 return %r : f32 }
