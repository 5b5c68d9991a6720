; Simplifying a lane by the `nofpclass` of its vector gives invalid IR, and the verifier aborts.
; run: opt -passes=instcombine
; shows: crash
; wrong in: 22
; right in: 19
define nofpclass(nan) <2 x double> @f(double %x) {
entry:
  %m = fmul double %x, -0.0
  %r = insertelement <2 x double> poison, double %m, i64 0
  ret <2 x double> %r
}
