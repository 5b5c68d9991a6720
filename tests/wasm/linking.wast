;; Instances that share functions, a memory, a table and globals.
(module $owner
  (memory (export "memory") 1 3)
  (table (export "table") 3 funcref)
  (global $count (export "count") (mut i32) (i32.const 0))
  (global (export "base") i32 (i32.const 8))
  (func (export "bump") (global.set $count (i32.add (global.get $count) (i32.const 1))))
  (func (export "peek") (param i32) (result i32) (i32.load8_u (local.get 0)))
  (func (export "dispatch") (param i32) (result i32) (call_indirect (result i32) (local.get 0))))
(register "owner" $owner)
(assert_return (invoke "peek" (i32.const 8)) (i32.const 0))

(module $user
  (import "owner" "memory" (memory 1))
  (import "owner" "table" (table 2 funcref))
  (import "owner" "base" (global $base i32))
  (import "owner" "count" (global $count (mut i32)))
  (import "owner" "bump" (func $bump))
  (import "spectest" "global_i32" (global $given i32))
  (data (global.get $base) "\2a")
  (elem (i32.const 1) $sum)
  (func $sum (export "peek") (result i32) (i32.add (global.get $count) (global.get $given)))
  (start $bump))
(assert_return (invoke $owner "peek" (i32.const 8)) (i32.const 42))
(assert_return (get $owner "count") (i32.const 1))
(invoke $owner "bump")
(assert_return (invoke "peek") (i32.const 668))
(assert_return (invoke $owner "dispatch" (i32.const 1)) (either (i32.const 0) (i32.const 668)))
(assert_trap (invoke $owner "dispatch" (i32.const 2)) "uninitialized element 2")

;; Segments before the one that traps stay written.
(assert_trap
  (module
    (import "owner" "memory" (memory 1))
    (data (i32.const 0) "\01") (data (i32.const 0x1_0000) "\02") (data (i32.const 1) "\03"))
  "out of bounds memory access")
(assert_return (invoke $owner "peek" (i32.const 0)) (i32.const 1))
(assert_return (invoke $owner "peek" (i32.const 1)) (i32.const 0))

(assert_unlinkable (module (import "owner" "absent" (func))) "unknown import")
(assert_unlinkable (module (import "owner" "bump" (func (param i32)))) "incompatible import type")
(assert_unlinkable (module (import "owner" "count" (global i32))) "incompatible import type")
(assert_unlinkable (module (import "owner" "memory" (memory 1 2))) "incompatible import type")
(assert_unlinkable (module (import "owner" "table" (table 4 funcref))) "incompatible import type")

(module definition $counter
  (global $n (mut i32) (i32.const 0))
  (func (export "n\u{e9}xt") (result i32) (global.set $n (i32.add (global.get $n) (i32.const 1))) (global.get $n)))
(module instance $first $counter)
(module instance $second $counter)
(assert_return (invoke $first "néxt") (i32.const 1))
(assert_return (invoke $first "n\c3\a9xt") (i32.const 2))
(assert_return (invoke $second "néxt") (i32.const 1))
