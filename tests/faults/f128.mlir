// An f128 has a size.
// RUN: bufplan-compile %s --out-dir .
// RUN: bufplan-run %s --input 1.5 --input 3 --expect 1.5

func.func @main(%x: f32, %n: index) -> f32 {
 %a = memref.alloc() : memref<4xf128>
 %e = arith.extf %x : f32 to f128
 memref.store %e, %a[%n] : memref<4xf128>
 %v = memref.load %a[%n] : memref<4xf128>
 memref.dealloc %a : memref<4xf128>
 %r = arith.truncf %v : f128 to f32
 return %r : f32 }
