// RUN: bufplan-opt %s --plan-memory --allow-unregistered-dialect | FileCheck %s --implicit-check-not=bufplan.slot
!buf = memref<16xf32>
func.func private @external(!buf)

// CHECK: skipped = "'func.call' at {{.*}} may keep a pointer to it"
// CHECK: skipped = "'async.execute' at {{.*}} may keep a pointer to it"
// CHECK: skipped = "'omp.task' at {{.*}} may keep a pointer to it"
// CHECK: skipped = "'memref.dma_start' at {{.*}} may keep a pointer to it"
// CHECK: skipped = "'gpu.memset' at {{.*}} may keep a pointer to it"
// CHECK: skipped = "'mine.op' at {{.*}} may keep a pointer to it"
func.func @f(%x: f32, %i: index, %far: memref<16xf32, 1>, %tag: memref<1xi32>) {
  %a = memref.alloc() : !buf
  call @external(%a) : (!buf) -> ()
  %b = memref.alloc() : !buf
  %token = async.execute {
    linalg.fill ins(%x : f32) outs(%b : !buf)
    async.yield
  }
  %c = memref.alloc() : !buf
  omp.task {
    linalg.fill ins(%x : f32) outs(%c : !buf)
    omp.terminator
  }
  %d = memref.alloc() : !buf
  memref.dma_start %d[%i], %far[%i], %i, %tag[%i] : !buf, memref<16xf32, 1>, memref<1xi32>
  %e = memref.alloc() : !buf
  %done = gpu.memset async %e, %x : !buf, f32
  %f = memref.alloc() : !buf
  "mine.op"(%f) : (!buf) -> ()
  return
}
