// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --lift-results | diff - %t
!buf = memref<16xf32>
!spaced = memref<16xf32, strided<[2]>>
func.func private @keep(!buf)

func.func private @one_of_two(%c: i1) -> !buf {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %either = arith.select %c, %a, %b : !buf
  return %either : !buf
}

func.func private @its_argument(%a: !buf) -> !buf {
  return %a : !buf
}

func.func private @captured() -> !buf {
  %a = memref.alloc() : !buf
  call @keep(%a) : (!buf) -> ()
  return %a : !buf
}

func.func private @freed_on_one_path(%c: i1) -> !buf {
  %a = memref.alloc() : !buf
  scf.if %c {
    memref.dealloc %a : !buf
  }
  return %a : !buf
}

func.func private @two_instances_at_once(%c: i1) -> !buf {
  %none = ub.poison : !buf
  cf.br ^again(%none : !buf)
^again(%old: !buf):
  %a = memref.alloc() : !buf
  memref.copy %old, %a : !buf to !buf
  cf.cond_br %c, ^again(%a : !buf), ^done
^done:
  return %a : !buf
}

func.func private @strided() -> !spaced {
  %a = memref.alloc() : !spaced
  return %a : !spaced
}

func.func private @pinned() -> !buf {
  %a = memref.alloc() {bufplan.offset = 0} : !buf
  return %a : !buf
}

func.func private @sized_by_data(%size: memref<index>) -> memref<?xf32> {
  %n = memref.load %size[] : memref<index>
  %a = memref.alloc(%n) : memref<?xf32>
  return %a : memref<?xf32>
}

func.func @main(%c: i1, %size: memref<index>) {
  %0 = call @one_of_two(%c) : (i1) -> !buf
  %1 = call @its_argument(%0) : (!buf) -> !buf
  %2 = call @captured() : () -> !buf
  %3 = call @freed_on_one_path(%c) : (i1) -> !buf
  %4 = call @two_instances_at_once(%c) : (i1) -> !buf
  %5 = call @strided() : () -> !spaced
  %6 = call @pinned() : () -> !buf
  %7 = call @sized_by_data(%size) : (memref<index>) -> memref<?xf32>
  return
}
