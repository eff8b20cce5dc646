// The operands of a reduction overlap through two handles on a global.
// RUN: bufplan-run %s --expect '64'

memref.global "private" @g : memref<64xi32> = dense<1>
func.func @main() -> i32 {
 %g = memref.get_global @g : memref<64xi32>
 %h = memref.get_global @g : memref<64xi32>
 %lo = memref.subview %g[0][63][1] : memref<64xi32> to memref<63xi32, strided<[1]>>
 %hi = memref.subview %h[1][63][1] : memref<64xi32> to memref<63xi32, strided<[1], offset: 1>>
 linalg.generic {indexing_maps=[affine_map<(i)->(i)>, affine_map<(i)->(i)>], iterator_types=["reduction"]} ins(%lo : memref<63xi32, strided<[1]>>) outs(%hi : memref<63xi32, strided<[1], offset: 1>>) {
 ^bb0(%x: i32, %o: i32):
  %r = arith.addi %x, %o : i32
  linalg.yield %r : i32 }
 %c = arith.constant 63 : index
 %v = memref.load %g[%c] : memref<64xi32>
 return %v : i32 }
