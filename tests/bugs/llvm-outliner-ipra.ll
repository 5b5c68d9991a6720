; A segmentation fault when the machine outliner and interprocedural register allocation are both on.
; run: llc -enable-machine-outliner -enable-ipra
; shows: crash
; wrong in: 13 14 15 16 19 22
; report: https://github.com/llvm/llvm-project/issues/119556
define internal void @f() {
  ret void
}
