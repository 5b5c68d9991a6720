; A comparison of vectors is replaced by a scalar, and the verifier aborts.
; run: opt -passes=constraint-elimination
; shows: crash
; wrong in: 14 15
; right in: 13 16 19 22
define <2 x i1> @f(<2 x i8> %v) {
entry:
  %r = icmp ult <2 x i8> %v, %v
  ret <2 x i1> %r
}
