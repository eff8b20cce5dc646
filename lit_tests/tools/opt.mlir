// RUN: bufplan-opt %s -buffer-reuse --cse -o %t.mlir && FileCheck %s < %t.mlir
// RUN: bufplan-opt --pass-pipeline='builtin.module(func.func(cse,buffer-reuse),symbol-dce)' < %s | FileCheck %s
// RUN: bufplan-opt %s --buffer-hoisting --emit-bytecode -o=%t.mlirbc && bufplan-opt %t.mlirbc --buffer-reuse | FileCheck %s
// RUN: bufplan-opt %s --split-input-file --mlir-disable-threading | FileCheck %s --check-prefix=SPLIT
// RUN: bufplan-opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC
// RUN: bufplan-opt %s --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=DEBUG
// RUN: bufplan-opt %s --cse --buffer-reuse --mlir-print-ir-before-all --mlir-print-ir-after-all --mlir-timing --mlir-pass-statistics 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WATCH
// RUN: bufplan-opt --help | FileCheck %s --check-prefix=HELP
// RUN: bufplan-opt --version | FileCheck %s --check-prefix=VERSION
// RUN: not bufplan-opt %s --no-such-pass 2>&1 | FileCheck %s --check-prefix=PASS
// RUN: not bufplan-opt %s --lower-plan=arena=stack 2>&1 | FileCheck %s --check-prefix=OPTION
// RUN: not bufplan-opt %s --canonicalize=nope=1 2>&1 | FileCheck %s --check-prefix=UPSTREAM

// CHECK: memref.alloc
// CHECK-NOT: memref.alloc
// SPLIT: @first
// SPLIT: {{^}}// --{{-}}--
// SPLIT: @second
// GENERIC: "memref.alloc"()
// WATCH: IR Dump Before CSE
// WATCH: IR Dump After buffer-reuse
// WATCH-DAG: (S) 1 allocs replaced
// WATCH-DAG: Execution time report
// HELP: --plan-memory
// HELP-NEXT: alignment
// VERSION: bufplan-opt {{[0-9]+\.[0-9]+}}
// PASS: error: unknown pass 'no-such-pass'
// OPTION: error: option 'arena' of 'lower-plan': 'stack' is not one of heap, arg, global
// UPSTREAM: error: bad options for pass 'canonicalize': no such option nope
func.func @first(%x: f32) {
  // DEBUG: opt.mlir":[[@LINE+1]]:8)
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<4xf32>)
  linalg.fill ins(%x : f32) outs(%b : memref<4xf32>)
  return
}

// -----

func.func @second() {
  return
}
