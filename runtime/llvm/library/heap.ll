; The allocator of JIT code. `heap.py` has the same two structures, and reads them after the call.

%block = type { ptr, i64, i64, ptr, ptr }  ; Its address, size and peak, and the live blocks before and after it.
; Status, stack limit, source of paged weights, tree, live bytes, count, strangers, head.
%ledger = type { i32, ptr, ptr, ptr, i64, i64, ptr, %block }

declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @tsearch(ptr, ptr, ptr)
declare ptr @tfind(ptr, ptr, ptr)
declare ptr @tdelete(ptr, ptr, ptr)
declare i64 @llvm.umax.i64(i64, i64)

define internal i32 @bufplan.by_address(ptr %a, ptr %b) {
  %first = load ptr, ptr %a
  %second = load ptr, ptr %b
  %is_below = icmp ult ptr %first, %second
  %differs = icmp ne ptr %first, %second
  %one = zext i1 %differs to i32
  %order = select i1 %is_below, i32 -1, i32 %one
  ret i32 %order
}

define internal i64 @bufplan.add(ptr %counter, i64 %change) {
  %old = load i64, ptr %counter
  %new = add i64 %old, %change
  store i64 %new, ptr %counter
  ret i64 %new
}

define internal void @bufplan.link(ptr %older, ptr %newer) {
  %after = getelementptr %block, ptr %older, i32 0, i32 4
  store ptr %newer, ptr %after
  %before = getelementptr %block, ptr %newer, i32 0, i32 3
  store ptr %older, ptr %before
  ret void
}

define ptr @_mlir_memref_to_llvm_alloc(i64 %wanted, ptr %ledger) noinline {
entry:
  %size = call i64 @llvm.umax.i64(i64 %wanted, i64 1)
  %address = call ptr @malloc(i64 %size)
  %block = call ptr @malloc(i64 40)
  %has_address = icmp ne ptr %address, null
  %has_block = icmp ne ptr %block, null
  %has_both = and i1 %has_address, %has_block
  br i1 %has_both, label %enter, label %failed
enter:
  store ptr %address, ptr %block
  %tree = getelementptr %ledger, ptr %ledger, i32 0, i32 3
  %node = call ptr @tsearch(ptr %block, ptr %tree, ptr @bufplan.by_address)
  %has_node = icmp ne ptr %node, null
  br i1 %has_node, label %count, label %failed
count:
  %live_at = getelementptr %ledger, ptr %ledger, i32 0, i32 4
  %live = call i64 @bufplan.add(ptr %live_at, i64 %size)
  %count_at = getelementptr %ledger, ptr %ledger, i32 0, i32 5
  call i64 @bufplan.add(ptr %count_at, i64 1)
  %size_at = getelementptr %block, ptr %block, i32 0, i32 1
  store i64 %size, ptr %size_at
  %peak_at = getelementptr %block, ptr %block, i32 0, i32 2
  store i64 %live, ptr %peak_at
  %head = getelementptr %ledger, ptr %ledger, i32 0, i32 7
  %newest_at = getelementptr %block, ptr %head, i32 0, i32 3
  %newest = load ptr, ptr %newest_at
  call void @bufplan.link(ptr %newest, ptr %block)
  call void @bufplan.link(ptr %block, ptr %head)
  ret ptr %address
failed:
  call void @free(ptr %address)
  call void @free(ptr %block)
  ret ptr null
}

; An address that this call does not hold is a stranger. It is only noted: an earlier call may have left it.
define void @_mlir_memref_to_llvm_free(ptr %address, ptr %ledger) noinline {
entry:
  %key = alloca ptr
  store ptr %address, ptr %key
  %tree = getelementptr %ledger, ptr %ledger, i32 0, i32 3
  %node = call ptr @tfind(ptr %key, ptr %tree, ptr @bufplan.by_address)
  %is_held = icmp ne ptr %node, null
  br i1 %is_held, label %held, label %stranger
held:
  %block = load ptr, ptr %node
  call ptr @tdelete(ptr %key, ptr %tree, ptr @bufplan.by_address)
  %fields = load %block, ptr %block
  %size = extractvalue %block %fields, 1
  %peak = extractvalue %block %fields, 2
  %older = extractvalue %block %fields, 3
  %newer = extractvalue %block %fields, 4
  call void @bufplan.link(ptr %older, ptr %newer)
  %older_peak_at = getelementptr %block, ptr %older, i32 0, i32 2
  %older_peak = load i64, ptr %older_peak_at
  %higher = call i64 @llvm.umax.i64(i64 %older_peak, i64 %peak)
  store i64 %higher, ptr %older_peak_at
  %live_at = getelementptr %ledger, ptr %ledger, i32 0, i32 4
  %less = sub i64 0, %size
  call i64 @bufplan.add(ptr %live_at, i64 %less)
  call void @free(ptr %address)
  call void @free(ptr %block)
  br label %done
stranger:
  %note = call ptr @malloc(i64 40)
  %has_note = icmp ne ptr %note, null
  br i1 %has_note, label %noted, label %done
noted:
  %strangers_at = getelementptr %ledger, ptr %ledger, i32 0, i32 6
  %strangers = load ptr, ptr %strangers_at
  store ptr %address, ptr %note
  %before = getelementptr %block, ptr %note, i32 0, i32 3
  store ptr %strangers, ptr %before
  store ptr %note, ptr %strangers_at
  br label %done
done:
  ret void
}

; Empties the tree. The list of blocks stays.
define void @bufplan.close_ledger(ptr %ledger) {
entry:
  %tree = getelementptr %ledger, ptr %ledger, i32 0, i32 3
  br label %test
test:
  %root = load ptr, ptr %tree
  %is_left = icmp ne ptr %root, null
  br i1 %is_left, label %remove, label %done
remove:
  %block = load ptr, ptr %root
  call ptr @tdelete(ptr %block, ptr %tree, ptr @bufplan.by_address)
  br label %test
done:
  ret void
}
