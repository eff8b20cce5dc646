// Remarks and notes are checked as errors are.
// RUN: bufplan-opt %s --split-input-file --transform-interpreter --verify-diagnostics
// RUN: ! sed '/expected-rem[a]rk/d' %s | bufplan-opt --split-input-file --transform-interpreter --verify-diagnostics 2> said && grep 'unexpected remark: hello' said
// RUN: sed '/expected-rem[a]rk/d' %s | bufplan-opt --split-input-file --transform-interpreter --verify-diagnostics=only-expected
// RUN: ! bufplan-opt %s --split-input-file 2> said && grep 'expectations.mlir:.*note: see existing symbol' said

module attributes {transform.with_named_sequence} {
  // expected-remark @below {{hello}}
  func.func @f() { return }
  transform.named_sequence @__transform_main(%r: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %r : (!transform.any_op) -> !transform.any_op
    transform.debug.emit_remark_at %f, "hello" : !transform.any_op
    transform.yield
  }
}

// -----

// expected-note @below {{see existing symbol}}
func.func private @f()
// expected-error @below {{redefinition of symbol}}
func.func private @f()
