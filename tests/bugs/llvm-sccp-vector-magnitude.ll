; A vector's `abs` is replaced by a scalar, and the verifier aborts.
; run: opt -passes=ipsccp
; shows: crash
; wrong in: 16
; right in: 13 14 15 19 22
; report: https://github.com/llvm/llvm-project/issues/63380
declare <8 x i1> @llvm.abs.v8i1(<8 x i1>, i1)
define i1 @f(<8 x i1> %v) {
entry:
  %a = call <8 x i1> @llvm.abs.v8i1(<8 x i1> %v, i1 true)
  %r = extractelement <8 x i1> %a, i64 4
  ret i1 %r
}
