// RUN: bufplan-opt %s --verify-plan --split-input-file --verify-diagnostics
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
func.func @any_offset(%n: index) {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  // expected-error @below {{is misaligned when argument 0 is 1}}
  %a = "bufplan.slot"(%arena, %n) {offset = 0, shifted} : (memref<128xi8>, index) -> memref<4xf32>
  return
}

// -----
func.func @too_little_for_large_sizes(%n: index) {
  %c4 = arith.constant 4 : index
  %c400 = arith.constant 400 : index
  %bytes = arith.muli %n, %c4 : index
  %size = arith.minsi %bytes, %c400 : index
  %arena = "bufplan.arena"(%size) {alignment = 64, pointer_width = 64, version = 1} : (index) -> memref<?xi8>
  // expected-error @below {{lies outside its arena when argument 0 is 127}}
  %a = "bufplan.slot"(%arena, %n) {offset = 0} : (memref<?xi8>, index) -> memref<?xf32>
  return
}

// -----
func.func @meet_at_run_time(%n: index {bufplan.max = 32}, %x: f32, %i: index) -> f32 {
  %c32 = arith.constant 32 : index
  %c0 = arith.constant 0 : index
  %size = arith.maxsi %n, %c0 : index
  %within = arith.cmpi ule, %size, %c32 : index
  cf.assert %within, "too large"
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<256xi8>
  %a = "bufplan.slot"(%arena, %n) {offset = 0} : (memref<256xi8>, index) -> memref<?xi8>
  %b = "bufplan.slot"(%arena) {offset = 16} : (memref<256xi8>) -> memref<4xf32>
  %zero = arith.constant 0 : i8
  linalg.fill ins(%x : f32) outs(%b : memref<4xf32>)
  linalg.fill ins(%zero : i8) outs(%a : memref<?xi8>)
  // expected-error-re @below {{after it was clobbered {{.*}} when argument 0 is 17}}
  %v = memref.load %b[%i] : memref<4xf32>
  return %v : f32
}

// -----
func.func @outgrows_its_reserve(%n: index {bufplan.max = 17}) {
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  // expected-error @below {{outgrows the bytes reserved for it when argument 0 is 17}}
  %a = "bufplan.slot"(%arena, %n) {offset = 0, reserved = 64} : (memref<128xi8>, index) -> memref<?xf32>
  return
}

// -----
func.func private @callee(%n: index, %arena: memref<?xi8> {bufplan.arena = {alignment = 64, pointer_width = 64}}) {
  // expected-error @below {{lies outside its arena when argument 0 is 1}}
  %a = "bufplan.slot"(%arena, %n) {offset = 0} : (memref<?xi8>, index) -> memref<?xf32>
  return
}
func.func @passes_too_little(%n: index) {
  %arena = memref.alloc(%n) {alignment = 64} : memref<?xi8>
  call @callee(%n, %arena) : (index, memref<?xi8>) -> ()
  return
}

// -----
// They meet on one call in a million, which no sample is.
// expected-remark @+10 {{this slot is unchecked: we can neither prove nor refute that 'memref.load'}}
func.func @rarely_meet(%n: index, %x: f32, %i: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %odd = arith.constant 999999 : index
  %is_odd = arith.cmpi eq, %n, %odd : index
  %shift = arith.select %is_odd, %c0, %c64 : index
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  %b = "bufplan.slot"(%arena, %shift) {offset = 0, shifted} : (memref<128xi8>, index) -> memref<4xf32>
  // Proven aligned and inside, as `%b` is.
  %a = "bufplan.slot"(%arena) {offset = 0} : (memref<128xi8>) -> memref<4xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<4xf32>)
  linalg.fill ins(%x : f32) outs(%b : memref<4xf32>)
  %v = memref.load %a[%i] : memref<4xf32>
  return %v : f32
}

// -----
// expected-remark-re @+6 {{this slot is unchecked: {{.*}}outside its arena}}
func.func @from_data(%table: memref<index>) {
  %c64 = arith.constant 64 : index
  %n = memref.load %table[] : memref<index>
  %shift = arith.muli %n, %c64 : index
  %arena = "bufplan.arena"() {alignment = 64, pointer_width = 64, version = 1} : () -> memref<128xi8>
  %a = "bufplan.slot"(%arena, %shift) {offset = 0, shifted} : (memref<128xi8>, index) -> memref<4xf32>
  return
}
