; A segmentation fault on gathering a lane from far outside its vector.
; run: opt -passes=slp-vectorizer
; shows: crash
; wrong in: 19
; right in: 13 14 15 16 22
; similar report: https://github.com/llvm/llvm-project/issues/176780
target datalayout = "e-m:e-i64:64-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
define <4 x i3> @f(i1 %p, i1 %q, <4 x i3> %v, <4 x i3> %w) {
entry:
  %a = select i1 %q, i3 0, i3 -1
  %i = insertelement <4 x i3> %v, i3 %a, i64 2
  %e = extractelement <4 x i3> %w, i64 1248702982333293936
  %b = select i1 %p, i3 -1, i3 %e
  %r = insertelement <4 x i3> %i, i3 %b, i64 3
  ret <4 x i3> %r
}
