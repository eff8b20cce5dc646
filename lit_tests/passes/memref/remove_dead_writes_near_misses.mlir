// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --remove-dead-writes | diff - %t
!buf = memref<16xf32>
func.func private @anything()

func.func @calls_and_assertions(%c: i1, %cell: memref<!buf>) {
  %a = memref.alloc() : !buf
  call @anything() : () -> ()
  cf.assert %c, "must hold"
  memref.store %a, %cell[] : memref<!buf>
  return
}

func.func @a_loop_that_may_never_end(%c: i1) -> !buf {
  %a = memref.alloc() : !buf
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    scf.yield
  }
  return %a : !buf
}

func.func @branches(%c: i1, %x: f32) -> !buf {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  scf.execute_region {
    cf.br ^again
  ^again:
    cf.cond_br %c, ^again, ^done
  ^done:
    scf.yield
  }
  return %a : !buf
}

func.func @frees_an_argument(%old: !buf) -> !buf {
  %a = memref.alloc() : !buf
  memref.dealloc %old : !buf
  return %a : !buf
}
