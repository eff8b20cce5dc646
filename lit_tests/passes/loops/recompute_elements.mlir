// RUN: bufplan-opt %s --recompute-elements | FileCheck %s
// RUN: %check_results recompute-elements
!tape = memref<8xi64>

// CHECK-LABEL: @tape_of_the_index
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @tape_of_the_index(%out: !tape) {
  %tape = memref.alloc() : !tape
  affine.for %i = 0 to 8 {
    %x = arith.index_cast %i : index to i64
    affine.store %x, %tape[%i] : !tape
  }
  affine.for %i = 0 to 8 {
    %x = affine.load %tape[7 - %i] : !tape
    affine.store %x, %out[%i] : !tape
  }
  memref.dealloc %tape : !tape
  return
}

// CHECK-LABEL: @written_twice
// CHECK: memref.alloc
func.func @written_twice(%out: !tape, %other: i64) {
  %tape = memref.alloc() : !tape
  affine.for %i = 0 to 8 {
    %x = arith.index_cast %i : index to i64
    affine.store %x, %tape[%i] : !tape
  }
  affine.store %other, %tape[6] : !tape
  affine.for %i = 0 to 8 {
    %x = affine.load %tape[7 - %i] : !tape
    affine.store %x, %out[%i] : !tape
  }
  return
}

// CHECK-LABEL: @rests_on_what_the_loop_carries
// CHECK: memref.alloc
func.func @rests_on_what_the_loop_carries(%out: !tape, %first: i64) {
  %tape = memref.alloc() : !tape
  affine.for %i = 0 to 8 iter_args(%x = %first) -> i64 {
    affine.store %x, %tape[%i] : !tape
    %next = arith.addi %x, %x : i64
    affine.yield %next : i64
  }
  affine.for %i = 0 to 8 {
    %x = affine.load %tape[7 - %i] : !tape
    affine.store %x, %out[%i] : !tape
  }
  return
}

// A table of sines is there to save time.
// CHECK-LABEL: @dear_and_read_often
// CHECK: memref.alloc
func.func @dear_and_read_often(%out: memref<4x8xf32>) {
  %table = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 {
    %n = arith.index_cast %i : index to i32
    %x = arith.sitofp %n : i32 to f32
    %sine = math.sin %x : f32
    affine.store %sine, %table[%i] : memref<8xf32>
  }
  affine.for %row = 0 to 4 {
    affine.for %i = 0 to 8 {
      %sine = affine.load %table[%i] : memref<8xf32>
      affine.store %sine, %out[%row, %i] : memref<4x8xf32>
    }
  }
  return
}
