; The pass never finishes on a value that a loop copies from one slot to another and back.
; run: opt -passes=attributor
; shows: hang
; wrong in: 13
; right in: 14 15 16 19 22
; similar report: https://github.com/llvm/llvm-project/issues/54981
define void @f(i1 %again, i32 %x) {
entry:
  %one = alloca i32
  %other = alloca i32
  %first = add i32 %x, 1
  store i32 %first, i32* %one
  br label %loop
loop:
  %a = load i32, i32* %one
  store i32 %a, i32* %other
  %b = load i32, i32* %other
  store i32 %b, i32* %one
  br i1 %again, label %loop, label %end
end:
  ret void
}
