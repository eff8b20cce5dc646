// RUN: bufplan-opt %s --verify-plan --split-input-file --verify-diagnostics 2>&1 | FileCheck %s
!buf = memref<16xf32>
func.func @a_partial_write_does_not_repair(%x: f32, %i: index) -> f32 {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  %a = "bufplan.slot"(%arena) {alignment = 64, offset = 0} : (memref<128xi8>) -> !buf
  %b = "bufplan.slot"(%arena) {alignment = 64, offset = 0} : (memref<128xi8>) -> !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  memref.store %x, %a[%i] : !buf
  // expected-error-re @below {{reads the slot at {{.*}}:5:8 (bytes 0..64) after it was clobbered by 'linalg.fill' at {{.*}}, which writes the slot at {{.*}}:6:8}}
  %v = memref.load %a[%i] : !buf
  return %v : f32
}

// -----
!buf = memref<16xf32>
func.func @overwritten_or_never_written(%x: f32, %i: index) -> f32 {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  %a = "bufplan.slot"(%arena) {alignment = 64, offset = 0} : (memref<128xi8>) -> !buf
  %b = "bufplan.slot"(%arena) {alignment = 64, offset = 0} : (memref<128xi8>) -> !buf
  linalg.fill ins(%x : f32) outs(%b : !buf)
  %garbage = memref.load %a[%i] : !buf
  linalg.fill ins(%x : f32) outs(%a : !buf)
  linalg.fill ins(%x : f32) outs(%b : !buf)
  linalg.fill ins(%x : f32) outs(%a : !buf)
  %v = memref.load %a[%i] : !buf
  return %v : f32
}

// -----
!buf = memref<16xf32>
func.func @two_instances_in_one_slot(%x: f32, %n: index, %first: !buf) {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> !buf {
    %new = "bufplan.slot"(%arena) {alignment = 64, offset = 0} : (memref<128xi8>) -> !buf
    linalg.fill ins(%x : f32) outs(%new : !buf)
    // expected-error @below {{after it was clobbered}}
    memref.copy %old, %first : !buf to !buf
    scf.yield %new : !buf
  }
  return
}

// -----
!buf = memref<16xf32>
func.func @outside() {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  // expected-error @below {{(bytes 128..192) lies outside its arena of 128 bytes}}
  %a = "bufplan.slot"(%arena) {alignment = 64, offset = 128} : (memref<128xi8>) -> !buf
  return
}

// -----
!buf = memref<16xf32>
func.func @misaligned() {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  // expected-error @below {{is misaligned}}
  %a = "bufplan.slot"(%arena) {alignment = 64, offset = 4} : (memref<128xi8>) -> !buf
  return
}

// -----
!buf = memref<16xf32>
func.func @later_format() {
  // expected-error @below {{plan format 2 is unknown}}
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 2} : () -> memref<128xi8>
  %a = "bufplan.slot"(%arena) {alignment = 64, offset = 0} : (memref<128xi8>) -> !buf
  return
}

// -----
// CHECK: remark: this slot is unchecked: its offset or size is known only at run time
func.func @run_time(%n: index) {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  %a = "bufplan.slot"(%arena, %n) {offset = 0, shifted} : (memref<128xi8>, index) -> memref<4xf32>
  return
}
