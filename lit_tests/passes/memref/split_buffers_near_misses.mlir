// Each function lacks one thing that the rewrite needs to be safe, so nothing may change.
// RUN: bufplan-opt %s -o %t
// RUN: bufplan-opt %s --split-buffers | diff - %t
!buf = memref<16xf32>

func.func @the_overwriter_reads_it(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.square ins(%a : !buf) outs(%a : !buf)
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @a_store_is_no_overwrite(%x: f32, %i: index, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  memref.store %x, %a[%i] : !buf
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @read_through_a_select(%x: f32, %c: i1, %out: !buf) {
  %a = memref.alloc() : !buf
  %either = arith.select %c, %a, %out : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
  linalg.square ins(%out : !buf) outs(%a : !buf)
  linalg.add ins(%either, %out : !buf, !buf) outs(%out : !buf)
  return
}

func.func @as_many_elements_but_wider(%x: i8, %y: f32, %out: memref<16xi8>) {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() : memref<16xi8>
  %none = memref.view %a[%c0][] : memref<16xi8> to memref<16xi1>
  %true = arith.constant true
  linalg.fill ins(%x : i8) outs(%a : memref<16xi8>)
  linalg.fill ins(%true : i1) outs(%none : memref<16xi1>)
  memref.copy %a, %out : memref<16xi8> to memref<16xi8>
  return
}

func.func @the_body_of_the_overwriter_reads_it(%x: f32, %i: index, %c: i1, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.map outs(%a : !buf) (%o: f32) {
    %v = scf.if %c -> f32 {
      %old = memref.load %a[%i] : !buf
      scf.yield %old : f32
    } else {
      scf.yield %x : f32
    }
    linalg.yield %v : f32
  }
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @a_trip_may_skip_the_overwrite(%n: index, %c: i1, %x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  scf.for %i = %n to %n step %n {
    scf.if %c {
      linalg.fill ins(%x : f32) outs(%a : !buf)
    }
    linalg.add ins(%a, %out : !buf, !buf) outs(%out : !buf)
    linalg.square ins(%out : !buf) outs(%a : !buf)
  }
  return
}

func.func @a_later_block_reads_it(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  cf.br ^next
^next:
  memref.copy %a, %out : !buf to !buf
  return
}

func.func @a_later_block_of_a_region_reads_it(%x: f32, %out: !buf) {
  %a = memref.alloc() : !buf
  scf.execute_region {
    linalg.fill ins(%x : f32) outs(%a : !buf)
    cf.br ^next
  ^next:
    memref.copy %a, %out : !buf to !buf
    scf.yield
  }
  return
}

func.func @read_after_the_branch(%x: f32, %c: i1, %out: !buf) {
  %a = memref.alloc() : !buf
  scf.if %c {
    linalg.fill ins(%x : f32) outs(%a : !buf)
  }
  memref.copy %a, %out : !buf to !buf
  return
}
