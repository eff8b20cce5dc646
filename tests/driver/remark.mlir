// An upstream pass's remark is shown.
// RUN: bufplan-opt %s --transform-interpreter 2>&1 >/dev/null | grep 'remark: hello'

module attributes {transform.with_named_sequence} {
  func.func @f() { return }
  transform.named_sequence @__transform_main(%r: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %r : (!transform.any_op) -> !transform.any_op
    transform.debug.emit_remark_at %f, "hello" : !transform.any_op
    transform.yield
  }
}
