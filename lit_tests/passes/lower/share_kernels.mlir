// RUN: bufplan-opt %s --emit-kernels | FileCheck %s
// RUN: %check_results emit-kernels

// The depth differs, and with it the stride of the rows. The other numbers stay constants.
// CHECK-LABEL: @other_depths
// CHECK: call @[[PRODUCT:matmul_kernel[0-9]+]]({{.*}}%c30{{[^,]*}}, %c30{{[^,]*}}) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, index, index)
// CHECK: call @[[PRODUCT]]({{.*}}%c33{{[^,]*}}, %c33{{[^,]*}}) :
func.func @other_depths(%a: memref<8x30xf32>, %b: memref<30x24xf32>, %c: memref<8x33xf32>, %d: memref<33x24xf32>) -> memref<8x24xf32> {
  %out = memref.alloc() : memref<8x24xf32>
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%out : memref<8x24xf32>)
  linalg.matmul ins(%c, %d : memref<8x33xf32>, memref<33x24xf32>) outs(%out : memref<8x24xf32>)  // It takes in the fill.
  linalg.matmul ins(%a, %b : memref<8x30xf32>, memref<30x24xf32>) outs(%out : memref<8x24xf32>)
  linalg.matmul ins(%c, %d : memref<8x33xf32>, memref<33x24xf32>) outs(%out : memref<8x24xf32>)
  return %out : memref<8x24xf32>
}

// 19 and 43 leave three lanes. 20 leaves four, and 11 has no loop.
// CHECK-LABEL: @rests
// CHECK: call @[[THREE:square_kernel[0-9]+]]({{.*}}%c19
// CHECK: call @[[THREE]]({{.*}}%c43
// CHECK-COUNT-2: call @square_kernel{{.*}} : (!llvm.ptr, !llvm.ptr) ->
func.func @rests(%a: memref<19xf32>, %b: memref<43xf32>, %c: memref<20xf32>, %d: memref<11xf32>) {
  linalg.square ins(%a : memref<19xf32>) outs(%a : memref<19xf32>)
  linalg.square ins(%b : memref<43xf32>) outs(%b : memref<43xf32>)
  linalg.square ins(%c : memref<20xf32>) outs(%c : memref<20xf32>)
  linalg.square ins(%d : memref<11xf32>) outs(%d : memref<11xf32>)
  return
}

// The stride of the lanes decides how they are loaded.
// CHECK-LABEL: @lane_strides
// CHECK-COUNT-2: call @negf_kernel{{.*}} : (!llvm.ptr, !llvm.ptr) ->
!every_other = memref<32xf32, strided<[2]>>
func.func @lane_strides(%a: memref<64xf32>) {
  %half = memref.subview %a[0] [32] [2] : memref<64xf32> to !every_other
  linalg.negf ins(%a : memref<64xf32>) outs(%a : memref<64xf32>)
  linalg.negf ins(%half : !every_other) outs(%half : !every_other)
  return
}
