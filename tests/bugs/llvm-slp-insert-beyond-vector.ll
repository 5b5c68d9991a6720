; A segmentation fault on an insertion outside the vector.
; run: opt -passes=slp-vectorizer
; shows: crash
; wrong in: 13
; right in: 14 15 16 19 22
target datalayout = "e-m:e-i64:64-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
define <4 x i8> @f(<4 x i8> %v, i8 %x) {
entry:
  %r = insertelement <4 x i8> %v, i8 %x, i64 4
  ret <4 x i8> %r
}
