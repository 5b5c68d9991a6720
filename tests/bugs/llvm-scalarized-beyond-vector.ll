; A segmentation fault on a lane far outside the vector.
; run: opt -passes=scalarizer
; shows: crash
; wrong in: 13 14 15 16 19 22
; report: https://github.com/llvm/llvm-project/pull/180359
define i8 @f(<2 x i8> %v) {
entry:
  %r = extractelement <2 x i8> %v, i32 -1
  ret i8 %r
}
