// RUN: bufplan-opt %s --io-in-arena --split-peak='core=scalar vector-bits=32 slack=1' | FileCheck %s
// RUN: bufplan-opt %s --bufplan-plan='io-in-arena core=scalar vector-bits=32' | FileCheck %s --check-prefix=PLAN
// RUN: %check_results 'bufplan-optimize{io-in-arena core=scalar vector-bits=32}'
!in = tensor<128x64xf32>
!middle = tensor<128x96xf32>

// The result is written over the rows that have been read, and then moves to a buffer of its own size.
// CHECK-LABEL: @smaller
// CHECK-NOT: "bufplan.move"
// CHECK: scf.for
// CHECK: "bufplan.move"({{.*}}) : (memref<6144xf32>, memref<6144xf32>)
// PLAN-LABEL: @smaller
// PLAN: "bufplan.arena"() {{.*}} -> memref<3{{[3-6]...}}xi8>
func.func @smaller(%x: !in) -> tensor<128x48xf32> {
  %v = arith.constant dense<0.5> : tensor<64x96xf32>
  %w = arith.constant dense<0.25> : tensor<96x48xf32>
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !middle
  %f = tensor.empty() : tensor<128x48xf32>
  %a0 = linalg.fill ins(%zero : f32) outs(%e : !middle) -> !middle
  %a = linalg.matmul ins(%x, %v : !in, tensor<64x96xf32>) outs(%a0 : !middle) -> !middle
  %b0 = linalg.fill ins(%zero : f32) outs(%f : tensor<128x48xf32>) -> tensor<128x48xf32>
  %b = linalg.matmul ins(%a, %w : !middle, tensor<96x48xf32>) outs(%b0 : tensor<128x48xf32>) -> tensor<128x48xf32>
  return %b : tensor<128x48xf32>
}

// The input first moves to the end of the result's buffer.
// CHECK-LABEL: @larger
// CHECK: "bufplan.move"({{.*}}) : (memref<8192xf32>, memref<8192xf32, strided<[1], offset: 2048>>)
// CHECK: scf.for
// CHECK-NOT: "bufplan.move"
// PLAN-LABEL: @larger
// PLAN: "bufplan.arena"() {{.*}} -> memref<4{{[1-4]...}}xi8>
func.func @larger(%x: !in) -> tensor<128x80xf32> {
  %v = arith.constant dense<0.5> : tensor<64x96xf32>
  %w = arith.constant dense<0.25> : tensor<96x80xf32>
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !middle
  %f = tensor.empty() : tensor<128x80xf32>
  %a0 = linalg.fill ins(%zero : f32) outs(%e : !middle) -> !middle
  %a = linalg.matmul ins(%x, %v : !in, tensor<64x96xf32>) outs(%a0 : !middle) -> !middle
  %b0 = linalg.fill ins(%zero : f32) outs(%f : tensor<128x80xf32>) -> tensor<128x80xf32>
  %b = linalg.matmul ins(%a, %w : !middle, tensor<96x80xf32>) outs(%b0 : tensor<128x80xf32>) -> tensor<128x80xf32>
  return %b : tensor<128x80xf32>
}
