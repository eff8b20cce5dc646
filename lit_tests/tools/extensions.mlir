// RUN: not bufplan-opt %s 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: bufplan-opt %s --allow-unregistered-dialect --op-semantics %S/Inputs/ops.json --plan-memory --verify-plan | FileCheck %s
// RUN: bufplan-opt %s --allow-unregistered-dialect --load-plugin %S/Inputs/plugin.py --count-allocs=label=found | FileCheck %s --check-prefix=PLUGIN

// UNKNOWN: extensions.mlir:{{.*}}: error: operation being parsed with an unregistered dialect
// CHECK: "bufplan.arena"{{.*}} memref<128xi8>
// PLUGIN: found 3 in @f
!buf = memref<16xf32>
func.func @f() {
  %a = memref.alloc() : !buf
  %b = memref.alloc() : !buf
  %c = memref.alloc() : !buf
  "mine.receive"(%a) : (!buf) -> ()
  %view = "mine.window"(%a) : (!buf) -> !buf
  "mine.receive"(%b) : (!buf) -> ()
  "mine.send"(%view, %b) : (!buf, !buf) -> ()
  "mine.receive"(%c) : (!buf) -> ()
  return
}
