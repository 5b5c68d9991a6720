; Versioning a loop whose value is used after it without a phi gives invalid IR, and the verifier aborts.
; run: opt -passes=loop-versioning
; shows: crash
; wrong in: 13 14 15 16 19
; right in: 22
; report: https://github.com/llvm/llvm-project/issues/36998
define i32 @f(i32* %from, i32* %to, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %source = getelementptr inbounds i32, i32* %from, i64 %i
  %target = getelementptr inbounds i32, i32* %to, i64 %i
  %value = load i32, i32* %source
  store i32 %value, i32* %target
  %next = add i64 %i, 1
  %more = icmp ne i64 %next, %count
  br i1 %more, label %loop, label %exit
exit:
  %unused = phi i32 [ %value, %loop ]
  br label %end
end:
  ret i32 %value
}
