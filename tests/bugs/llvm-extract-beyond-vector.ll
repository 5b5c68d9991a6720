; A segmentation fault on an operation between two lanes, of which one is outside the vector.
; run: opt -passes=vector-combine
; shows: crash
; wrong in: 13 14 15 16 19 22
; report: https://github.com/llvm/llvm-project/pull/206489
define i8 @f(<3 x i8> %v) {
entry:
  %a = extractelement <3 x i8> %v, i64 -1
  %b = extractelement <3 x i8> %v, i64 0
  %r = mul i8 %a, %b
  ret i8 %r
}
