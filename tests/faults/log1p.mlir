// It keeps its precision near zero.
// RUN: bufplan-run %s --strict-fp --input 1e-8 --expect '1e-8'

func.func @main(%x: f32) -> f32 { %y = math.log1p %x : f32
 return %y : f32 }
