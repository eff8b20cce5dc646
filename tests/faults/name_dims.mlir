// An argument may be named like a member of the C++ class.
// RUN: bufplan-compile %s --out-dir . && c++ -fsyntax-only -x c++ net.h

func.func @main(%a: f32 {bufplan.name = "dims_"}) -> f32 { return %a : f32 }
