; The pass never finishes on a maximum of maxima, of which one is with the least integer.
; run: opt -passes=nary-reassociate
; shows: hang
; wrong in: 13 14 15 16 19
; right in: 22
; report: https://github.com/llvm/llvm-project/issues/56335
declare i8 @llvm.smax.i8(i8, i8)
define i8 @f(i8 %x, i8 %y, i8 %z) {
entry:
  %a = call i8 @llvm.smax.i8(i8 %x, i8 %y)
  %b = call i8 @llvm.smax.i8(i8 -128, i8 %z)
  %r = call i8 @llvm.smax.i8(i8 %a, i8 %b)
  ret i8 %r
}
