!row = memref<16xf32>
func.func @f() {
  %a = memref.alloc() : !row
  %b = memref.alloc() : !row
  %kept = memref.alloc() : !row
  %freed = memref.alloc() : !row
  "old.receive"(%a) : (!row) -> ()
  %view = "old.window"(%a) : (!row) -> !row
  "old.scope"() ({
    %inner = memref.alloc() : !row
    "old.patch"(%inner, %view) : (!row, !row) -> ()
    "old.send"(%inner) : (!row) -> ()
    "old.end"() : () -> ()
  }) : () -> ()
  "old.receive"(%b) : (!row) -> ()
  "old.send"(%b) : (!row) -> ()
  "old.keep"(%kept) : (!row) -> ()
  "old.release"(%freed) : (!row) -> ()
  return
}
