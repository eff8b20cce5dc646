// A marker of the user's own.
// RUN: bufplan-opt %s --split-input-file="$(grep -x '// =*' %s)"

func.func private @f()
// ===
func.func private @f()
