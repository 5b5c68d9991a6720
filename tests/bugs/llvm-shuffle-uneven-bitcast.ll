; A `bitcast` of a shuffle to lanes of 48 bits gives invalid IR, and the verifier aborts.
; run: opt -passes=vector-combine
; shows: crash
; wrong in: 13 14 15 16 19 22
target datalayout = "e-m:e-i64:64-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
define <2 x i48> @f(<3 x float> %v) {
entry:
  %s = shufflevector <3 x float> %v, <3 x float> poison, <3 x i32> zeroinitializer
  %r = bitcast <3 x float> %s to <2 x i48>
  ret <2 x i48> %r
}
