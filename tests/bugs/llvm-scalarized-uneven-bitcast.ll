; A `bitcast` from lanes of 32 bits to lanes of 48 gives invalid IR, and the verifier aborts.
; run: opt -passes=scalarizer
; shows: crash
; wrong in: 13 14 15 16
; right in: 19 22
define <2 x i48> @f(<3 x i32> %v) {
entry:
  %r = bitcast <3 x i32> %v to <2 x i48>
  ret <2 x i48> %r
}
