; The pass dies of a division by zero of its own on a one-bit `sdiv`.
; run: opt -passes=jump-threading
; shows: crash
; wrong in: 13 14
; right in: 15 16 19 22
; report: https://github.com/llvm/llvm-project/issues/56333
define i8 @f(i1 %p, i8 %x) {
entry:
  br i1 %p, label %one, label %two
one:
  %c = icmp sge i8 %x, 1
  %d = sdiv i1 true, %c
  br i1 %d, label %two, label %end
two:
  br label %end
end:
  ret i8 %x
}
