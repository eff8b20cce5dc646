// A broadcast is not repeated onto a destination of another shape.
// RUN: bufplan-run %s --expect '[[1,1,1,1,1,1,1,1]]'

memref.global "private" constant @g : memref<4xi32> = dense<[1,2,3,4]>
func.func @main() -> memref<1x8xi32> {
 %g = memref.get_global @g : memref<4xi32>
 %a = memref.alloc() : memref<4x8xi32>
 linalg.broadcast ins(%g : memref<4xi32>) outs(%a : memref<4x8xi32>) dimensions = [1]
 %b = memref.alloc() : memref<1x8xi32>
 linalg.generic {indexing_maps=[affine_map<(j)->(0,j)>, affine_map<(j)->(0,j)>], iterator_types=["parallel"]} ins(%a : memref<4x8xi32>) outs(%b : memref<1x8xi32>) {
 ^bb0(%x: i32, %o: i32):
  linalg.yield %x : i32 }
 memref.dealloc %a : memref<4x8xi32>
 return %b : memref<1x8xi32> }
