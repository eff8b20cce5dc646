// Programs on which one-shot bufferization alone is wrong. Each is run without our other passes.
// DEFINE: %{run} = bufplan-run %s --pipeline bufferize -e
!t = tensor<2xi32>

// RUN: %{run} yields_a_constant --input 3 --expect '[9,10]' --repeat 2
func.func @yields_a_constant(%n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = arith.constant dense<0> : !t
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %start, %sum = %start) -> (!t, !t) {
    %next = arith.constant dense<[2, 3]> : !t
    %three = arith.constant 3 : i32
    %b = tensor.insert %three into %a[%c0] : !t
    %both = arith.addi %sum, %b : !t
    scf.yield %next, %both : !t, !t
  }
  %four = arith.constant dense<[0, 4]> : !t
  %total = arith.addi %r#1, %four : !t
  return %total : !t
}

// RUN: %{run} yields_one_tensor_twice --input '[1,2]' --input 2 --expect '[9,18]'
func.func @yields_one_tensor_twice(%x: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:3 = scf.while (%a = %x, %b = %x, %i = %c0) : (!t, !t, index) -> (!t, !t, index) {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %a, %b, %i : !t, !t, index
  } do {
  ^bb0(%a: !t, %b: !t, %i: index):
    %twice = linalg.add ins(%a, %a : !t, !t) outs(%a : !t) -> !t
    %sum = linalg.add ins(%twice, %b : !t, !t) outs(%twice : !t) -> !t
    %next = arith.addi %i, %c1 : index
    scf.yield %sum, %sum, %next : !t, !t, index
  }
  %twice = linalg.add ins(%r#0, %r#0 : !t, !t) outs(%r#0 : !t) -> !t
  %once = linalg.sub ins(%twice, %r#1 : !t, !t) outs(%twice : !t) -> !t
  return %once : !t
}

// RUN: %{run} forall_leaves_a_gap --input '[1,2]' --expect '[7,2]'
func.func @forall_leaves_a_gap(%x: !t) -> !t {
  %seven = arith.constant dense<7> : tensor<1xi32>
  %r = scf.forall (%i) in (1) shared_outs(%o = %x) -> !t {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %seven into %o[%i] [1] [1] : tensor<1xi32> into !t
    }
  }
  return %r : !t
}

// RUN: %{run} forall_swaps --input '[1,2]' --input '[3,4]' --expect '[3,4]' --expect '[1,2]'
func.func @forall_swaps(%x: !t, %y: !t) -> (!t, !t) {
  %r:2 = scf.forall (%i) in (2) shared_outs(%a = %x, %b = %y) -> (!t, !t) {
    %from_a = tensor.extract_slice %a[%i] [1] [1] : !t to tensor<1xi32>
    %from_b = tensor.extract_slice %b[%i] [1] [1] : !t to tensor<1xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %from_b into %a[%i] [1] [1] : tensor<1xi32> into !t
      tensor.parallel_insert_slice %from_a into %b[%i] [1] [1] : tensor<1xi32> into !t
    }
  }
  return %r#0, %r#1 : !t, !t
}

// RUN: %{run} partial_write_of_dynamic_size --input '[1,2]' --input '[5,6,7,8]' --expect '[5,1,2,8]' --expect '[0,1,2,8]'
!dyn = tensor<?xi32>
func.func @partial_write_of_dynamic_size(%x: !dyn, %init: !dyn) -> (!dyn, !dyn) {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i + 1)>], iterator_types = ["parallel"]}
      ins(%x : !dyn) outs(%init : !dyn) {
  ^bb0(%in: i32, %out: i32):
    linalg.yield %in : i32
  } -> !dyn
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %changed = tensor.insert %zero into %r[%c0] : !dyn
  return %r, %changed : !dyn, !dyn
}

// RUN: %{run} keeps_one_unit_dimension --input '[[[1,2],[3,4]],[[5,6],[7,8]]]' --input 1 --expect '[[5,7]]'
func.func @keeps_one_unit_dimension(%x: tensor<2x2x2xi32>, %step: index) -> tensor<1x2xi32> {
  %r = tensor.extract_slice %x[1, 0, 0] [1, 2, 1] [3, %step, 5] : tensor<2x2x2xi32> to tensor<1x2xi32>
  return %r : tensor<1x2xi32>
}

// RUN: %{run} returns_an_argument --input true --input '[1,2]' --input '[3,4]' --expect '[3,4]' --expect 1
func.func private @second(%c: i1, %x: !t, %y: !t) -> (!t, i32) {
  %c0 = arith.constant 0 : index
  %either = scf.if %c -> !t { scf.yield %x : !t } else { scf.yield %y : !t }
  %first = tensor.extract %either[%c0] : !t
  return %y, %first : !t, i32
}
func.func @returns_an_argument(%c: i1, %x: !t, %y: !t) -> (!t, i32) {
  %r:2 = call @second(%c, %x, %y) : (i1, !t, !t) -> (!t, i32)
  return %r#0, %r#1 : !t, i32
}

// RUN: %{run} xor_with_itself --input '[1,2]' --expect '[0,0]'
func.func @xor_with_itself(%x: !dyn) -> !dyn {
  %r = arith.xori %x, %x : !dyn
  return %r : !dyn
}

// RUN: %{run} materializes_in_an_argument --input '[1,2]' --input '[0,0]' --expect '[2,4]' --expect '[0,0]'
func.func @materializes_in_an_argument(%x: !t, %dest: !t) -> (!t, !t) {
  %y = arith.addi %x, %x : !t
  %r = bufferization.materialize_in_destination %y in %dest : (!t, !t) -> !t
  return %r, %dest : !t, !t
}

// The first free is of the user's buffer, and the second of an argument's.
// RUN: %{run} deallocates --input '[1,2]' --expect '[2,4]' --sanitize | grep 'no leaks'
func.func @deallocates(%x: !t) -> !t {
  %buffer = memref.alloc() : memref<2xi32>
  bufferization.materialize_in_destination %x in writable %buffer : (!t, memref<2xi32>) -> ()
  %t = bufferization.to_tensor %buffer restrict : memref<2xi32> to !t
  %r = arith.addi %t, %x : !t
  bufferization.dealloc_tensor %t : !t
  bufferization.dealloc_tensor %x : !t
  return %r : !t
}

// RUN: %{run} frees_it_as_a_memref --input '[1,2]' --expect 2 --sanitize | grep 'no leaks'
func.func @frees_it_as_a_memref(%x: !t) -> i32 {
  %c0 = arith.constant 0 : index
  %y = arith.addi %x, %x : !t
  %buffer = bufferization.to_buffer %y : !t to memref<2xi32>
  %r = memref.load %buffer[%c0] : memref<2xi32>
  memref.dealloc %buffer : memref<2xi32>
  return %r : i32
}

// RUN: %{run} packs --input '[[1,2,3],[4,5,6]]' --input 2 --expect '[[[1,2],[4,5]],[[3,0],[6,0]]]' --expect '[[1,2,3],[4,5,6]]'
!plain = tensor<2x?xi32>
!packed = tensor<?x2x?xi32>
func.func @packs(%x: !plain, %tile: index) -> (!packed, !plain) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %columns = tensor.dim %x, %c1 : !plain
  %tiles = arith.ceildivui %columns, %tile : index
  %e = tensor.empty(%tiles, %tile) : !packed
  %p = linalg.pack %x padding_value(%zero : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [%tile] into %e : !plain -> !packed
  %u = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [%tile] into %x : !packed -> !plain
  return %p, %u : !packed, !plain
}
