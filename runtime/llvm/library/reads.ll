; Reads paged weights and streamed arguments. `reads.py` writes the calls. WORD stands for an integer as wide as a pointer.

%call = type { i32, ptr, ptr }  ; The status, the limit of the stack, and the source of the weights.
%source = type { ptr, ptr }  ; Its function and its context, as in a header's `net_source`.

define i32 @bufplan.read_weights(WORD %offset, WORD %bytes, WORD %address, ptr %call) noinline nounwind {
  %field = getelementptr %call, ptr %call, i32 0, i32 2
  %source = load ptr, ptr %field
  %at = ptrtoint ptr %source to WORD
  %status = call i32 @bufplan.read_source(WORD %at, WORD %offset, WORD %bytes, WORD %address)
  ret i32 %status
}

define i32 @bufplan.read_source(WORD %at, WORD %offset, WORD %bytes, WORD %address) noinline nounwind {
  %source = inttoptr WORD %at to ptr
  %is_missing = icmp eq ptr %source, null
  br i1 %is_missing, label %failed, label %given
given:
  %fields = load %source, ptr %source
  %function = extractvalue %source %fields, 0
  %has_no_function = icmp eq ptr %function, null
  br i1 %has_no_function, label %failed, label %read
read:
  %context = extractvalue %source %fields, 1
  %into = inttoptr WORD %address to ptr
  %status = call i32 %function(ptr %context, WORD %offset, WORD %bytes, ptr %into)
  ret i32 %status
failed:
  ret i32 1
}

; The function of a source that is a file.

declare i64 @pread(i32, ptr, i64, i64)

; Its context is the descriptor. A read may come short, and the next one then tells whether the file has ended.
define i32 @bufplan.read_file(ptr %context, i64 %offset, i64 %bytes, ptr %into) {
entry:
  %descriptor = ptrtoint ptr %context to i32
  br label %test
test:
  %done = phi i64 [0, %entry], [%more, %read]
  %left = sub i64 %bytes, %done
  %is_whole = icmp eq i64 %left, 0
  br i1 %is_whole, label %whole, label %read
read:
  %from = add i64 %offset, %done
  %to = getelementptr i8, ptr %into, i64 %done
  %got = call i64 @pread(i32 %descriptor, ptr %to, i64 %left, i64 %from)
  %more = add i64 %done, %got
  %goes_on = icmp sgt i64 %got, 0
  br i1 %goes_on, label %test, label %failed
whole:
  ret i32 0
failed:
  ret i32 1
}
