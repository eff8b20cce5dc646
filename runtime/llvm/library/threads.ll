; Runs the parts of a parallel loop. `threads.py` writes the calls of @bufplan.spread.

%job = type { ptr, ptr, ptr }  ; The function of a part, its packed arguments, and the caller's status.
%team = type { ptr, ptr, i32 }  ; The arguments of a parallel-for.

declare void @bufplan.parallel_for(ptr, ptr, i32)

define void @bufplan.spread(ptr %function, ptr %arguments, i32 %parts, ptr %status) {
  %job = alloca %job
  %with_function = insertvalue %job poison, ptr %function, 0
  %with_arguments = insertvalue %job %with_function, ptr %arguments, 1
  %whole = insertvalue %job %with_arguments, ptr %status, 2
  store %job %whole, ptr %job
  switch i32 %parts, label %several [i32 0, label %done
                                     i32 1, label %one]
one:
  call void @bufplan.part(ptr %job, i32 0)
  br label %done
several:
  call void @bufplan.parallel_for(ptr @bufplan.part, ptr %job, i32 %parts)
  br label %done
done:
  ret void
}

; Each part has a status of its own. Of several that fail, any one is reported.
define internal void @bufplan.part(ptr %job, i32 %part) {
  %own = alloca { i32, ptr }  ; No limit is known for this thread's stack.
  store { i32, ptr } zeroinitializer, ptr %own
  %fields = load %job, ptr %job
  %function = extractvalue %job %fields, 0
  %arguments = extractvalue %job %fields, 1
  %status = extractvalue %job %fields, 2
  call void %function(ptr %arguments, i32 %part, ptr %own)
  %code = load i32, ptr %own
  %has_failed = icmp ne i32 %code, 0
  br i1 %has_failed, label %failed, label %done
failed:
  store atomic i32 %code, ptr %status monotonic, align 4
  br label %done
done:
  ret void
}

; A parallel-for on OpenMP's runtime.

declare void @GOMP_parallel(ptr, ptr, i32, i32)
declare i32 @omp_get_thread_num()
declare i32 @omp_get_num_threads()

define void @bufplan.parallel_for(ptr %task, ptr %context, i32 %parts) {
  %team = alloca %team
  %with_task = insertvalue %team poison, ptr %task, 0
  %with_context = insertvalue %team %with_task, ptr %context, 1
  %whole = insertvalue %team %with_context, i32 %parts, 2
  store %team %whole, ptr %team
  call void @GOMP_parallel(ptr @bufplan.member, ptr %team, i32 THREADS, i32 0)
  ret void
}

; The team has one size for all loops, since the runtime ends the threads that a smaller one leaves out. It may
; still grant fewer threads than there are parts.
define internal void @bufplan.member(ptr %team) {
entry:
  %fields = load %team, ptr %team
  %task = extractvalue %team %fields, 0
  %context = extractvalue %team %fields, 1
  %parts = extractvalue %team %fields, 2
  %first = call i32 @omp_get_thread_num()
  %members = call i32 @omp_get_num_threads()
  br label %test
test:
  %part = phi i32 [%first, %entry], [%next, %run]
  %is_left = icmp ult i32 %part, %parts
  br i1 %is_left, label %run, label %done
run:
  call void %task(ptr %context, i32 %part)
  %next = add i32 %part, %members
  br label %test
done:
  ret void
}
