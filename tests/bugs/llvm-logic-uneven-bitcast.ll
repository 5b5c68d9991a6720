; A constant is moved through a `bitcast` between lanes of 8 and 6 bits wrongly.
; At %v = <64, 0, 24>, lane 1 is 5, not 1.
; run: opt -passes=vector-combine
; shows: refuted
; wrong in: 22
; right in: 13 14 15 16 19
; report: https://github.com/llvm/llvm-project/pull/179640
target datalayout = "e-m:e-i64:64-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
define <4 x i6> @f(<3 x i8> %v) {
entry:
  %c = bitcast <3 x i8> %v to <4 x i6>
  %r = or <4 x i6> %c, <i6 0, i6 1, i6 0, i6 6>
  ret <4 x i6> %r
}
