// RUN: bufplan-opt %s --plan-memory=workers=4 --verify-plan | FileCheck %s
// RUN: bufplan-opt %s --plan-memory=workers=4 --lower-plan | FileCheck %s --check-prefix=LOWERED --implicit-check-not=bufplan.s
// RUN: %check_results 'plan-memory{workers=4}'
!buf = memref<16xf32>

// CHECK-LABEL: @scratch
// CHECK: %[[BLOCK:.*]] = "bufplan.slot"{{.*}} -> memref<256xi8>
// CHECK: scf.parallel (%[[WORKER:.*]]) = (%c0{{.*}}) to (%c4{{.*}})
// CHECK-NEXT: %[[OWN:.*]] = "bufplan.share"(%[[BLOCK]], %[[WORKER]]) {{.*}}workers = 4{{.*}} -> memref<64xi8>
// CHECK: scf.for
// CHECK: "bufplan.slot"(%[[OWN]])
// CHECK-NOT: memref.dealloc
// LOWERED: scf.parallel (%[[WORKER:.*]]) =
// LOWERED: %[[START:.*]] = arith.muli %[[WORKER]], %c64
// LOWERED-NEXT: memref.view %{{.*}}[%[[START]]][] : memref<256xi8> to memref<64xi8>
func.func @scratch(%in: !buf, %out: !buf) {
  scf.forall (%i) in (16) {
    %own = memref.alloc() : !buf
    linalg.square ins(%in : !buf) outs(%own : !buf)
    %x = memref.load %own[%i] : !buf
    memref.store %x, %out[%i] : !buf
    memref.dealloc %own : !buf
  }
  return
}

// Two iterations need no more than two shares.
// CHECK-LABEL: @few
// CHECK: "bufplan.share"{{.*}}workers = 2
func.func @few(%in: !buf, %out: !buf) {
  scf.forall (%i) in (2) {
    %own = memref.alloc() : !buf
    linalg.square ins(%in : !buf) outs(%own : !buf)
    %x = memref.load %own[%i] : !buf
    memref.store %x, %out[%i] : !buf
    memref.dealloc %own : !buf
  }
  return
}

// A device's threads are not our workers.
// CHECK-LABEL: @mapped
// CHECK: scf.forall
// CHECK-NEXT: memref.alloc() {{.*}}may run its alloc several times at once"
func.func private @mapped(%in: !buf) {
  scf.forall (%i) in (16) {
    %own = memref.alloc() : !buf
    linalg.square ins(%in : !buf) outs(%own : !buf)
    memref.dealloc %own : !buf
  } {mapping = [#gpu.thread<x>]}
  return
}
