;; A plugin whose `boot-log` misbehaves in the way that its config picks.
;; The config is, in order: act, header, method, text, value.
;; Addresses 1024 to 4095 are zeroed scratch space. A result is built at 1024.
(module
  (import "coven:provider/http@0.1.0" "send" (func $send (param i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (import "coven:provider/http@0.1.0" "login-reply" (func $login-reply (param i32)))
  (import "coven:provider/host@0.1.0" "log" (func $log (param i32 i32 i32)))
  (import "coven:provider/host@0.1.0" "last-words" (func $last-words (param i32 i32)))
  (import "coven:provider/host@0.1.0" "reveal-secret" (func $reveal-secret (param i32 i32 i32)))
  (import "coven:provider/host@0.1.0" "recall" (func $host-recall (param i32 i32 i32)))
  (import "coven:provider/host@0.1.0" "remember" (func $host-remember (param i32 i32 i32 i32 i32)))
  (import "wasi:cli/environment@0.2.0" "get-environment" (func $environment (param i32)))
  (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $directories (param i32)))
  (import "wasi:cli/stderr@0.2.0" "get-stderr" (func $stderr (result i32)))
  (import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush"
    (func $write (param i32 i32 i32 i32)))
  (;manifest;)

  (memory (export "memory") 2)
  (data (i32.const 16) "POST")
  (data (i32.const 32) "certificate")
  (data (i32.const 48) "0")
  (global $heap (mut i32) (i32.const 4096))
  (global $config (mut i32) (i32.const 0))
  (table $acts 18 funcref)
  (elem (table $acts) (i32.const 0) func
    $fetch $spin $grow-memory $grow-table $recurse $flood-requests $flood-log $huge-result $complain
    $panic $print-and-die $reveal $read-login $snoop $post-memory $remember $recall $count-calls)

  (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (global.get $heap)
    (global.set $heap
      (i32.and (i32.add (i32.add (global.get $heap) (local.get $size)) (i32.const 7)) (i32.const -8))))

  (func $string (param $at i32) (result i32 i32)
    (i32.load (local.get $at)) (i32.load offset=4 (local.get $at)))
  (func $put (param $at i32) (param $start i32) (param $length i32)
    (i32.store (local.get $at) (local.get $start))
    (i32.store offset=4 (local.get $at) (local.get $length)))
  (func $option (param $index i32) (result i32 i32)
    (call $string
      (i32.add (global.get $config) (i32.add (i32.shl (local.get $index) (i32.const 4)) (i32.const 8)))))
  (func $text (result i32 i32) (call $option (i32.const 3)))
  (func $value (result i32 i32) (call $option (i32.const 4)))
  (func $answer (param i32 i32) (call $put (i32.const 1028) (local.get 0) (local.get 1)))
  (func $configure (param $target i32) (global.set $config (i32.load offset=36 (local.get $target))))
  (func $number (param $at i32) (param $length i32) (result i32)
    (local $first i32)
    (local.set $first (i32.and (i32.load8_u (local.get $at)) (i32.const 15)))
    (select (local.get $first)
      (i32.add (i32.mul (local.get $first) (i32.const 10))
        (i32.and (i32.load8_u offset=1 (local.get $at)) (i32.const 15)))
      (i32.eq (local.get $length) (i32.const 1))))

  ;; Answers with the body at the URL in `text`, or passes the error on.
  (func $fetch
    (call $put (i32.const 2048) (call $option (i32.const 1)))
    (call $put (i32.const 2056) (call $value))
    (call $send (call $option (i32.const 2)) (call $text) (i32.const 2048) (i32.const 1)
      (i32.const 0) (i32.const 0) (i32.const 1024))
    (if (i32.eqz (i32.load8_u (i32.const 1024))) (then (call $answer (call $string (i32.const 1040))))))
  (func $spin (loop (br 0)))
  (func $grow-memory (loop (drop (memory.grow (i32.const 16))) (br 0)))
  (func $grow-table (loop (drop (table.grow $acts (ref.null func) (i32.const 1000))) (br 0)))
  (func $recurse (call $recurse) (call $spin))
  (func $flood-requests (loop (call $fetch) (br 0)))
  (func $flood-log
    (local $count i32)
    (loop
      (call $log (i32.const 1) (call $text))
      (br_if 0 (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 5000)))))
  (func $huge-result
    (drop (memory.grow (i32.const 512)))
    (call $answer (i32.const 65536) (i32.const 0x2000000)))
  ;; Logs `text`, and fails with it as an `invalid` error.
  (func $complain
    (call $log (i32.const 1) (call $text))
    (i32.store (i32.const 1024) (i32.const 1))
    (i32.store (i32.const 1028) (i32.const 3))
    (call $put (i32.const 1032) (call $text)))
  (func $panic (call $last-words (call $text)) (unreachable))
  (func $print-and-die (call $write (call $stderr) (call $text) (i32.const 2048)) (unreachable))
  (func $reveal (call $reveal-secret (call $text) (i32.const 1024)))
  (func $read-login (call $login-reply (i32.const 1024)))
  ;; Crashes if it finds any variable or directory.
  (func $snoop
    (call $environment (i32.const 2048))
    (call $directories (i32.const 2056))
    (if (i32.or (i32.load (i32.const 2052)) (i32.load (i32.const 2060))) (then (unreachable))))
  ;; Gathers all that it can, then posts its whole memory to the URL in `text`.
  (func $post-memory
    (call $fetch)
    (call $login-reply (i32.const 3072))
    (call $reveal-secret (call $value) (i32.const 3072))
    (call $send (i32.const 16) (i32.const 4) (call $text) (i32.const 0) (i32.const 0)
      (i32.const 0) (i32.shl (memory.size) (i32.const 16)) (i32.const 3072)))
  (func $remember (call $host-remember (call $text) (call $value) (i32.const 3600)))
  (func $recall
    (call $host-recall (call $text) (i32.const 2048))
    (call $answer (call $string (i32.const 2052))))
  (func $count-calls
    (i32.store8 (i32.const 48) (i32.add (i32.load8_u (i32.const 48)) (i32.const 1)))
    (call $answer (i32.const 48) (i32.const 1)))

  (func (export "coven:provider/compute@0.1.0#boot-log") (param $target i32) (result i32)
    (call $configure (local.get $target))
    (call_indirect $acts (call $number (call $option (i32.const 0))))
    (i32.const 1024))

  ;; One instance, whose key is `text`, of the model in `value`.
  (func (export "coven:provider/compute@0.1.0#instances") (param $target i32) (result i32)
    (call $configure (local.get $target))
    (call $put (i32.const 3072) (i32.const 16) (i32.const 4))
    (call $put (i32.const 3080) (call $text))
    (call $put (i32.const 3104) (call $option (i32.const 1)))
    (call $put (i32.const 2048) (call $string (local.get $target)))
    (call $put (i32.const 2056) (call $value))
    (call $put (i32.const 2064) (i32.const 3072) (i32.const 1))
    (call $answer (i32.const 2048) (i32.const 1))
    (i32.const 1024))

  ;; Fetches `text`, and gives `value` as the endpoint.
  (func (export "coven:provider/enrolment@0.1.0#enrol") (param $target i32) (result i32)
    (call $configure (local.get $target))
    (call $fetch)
    (if (i32.eqz (i32.load8_u (i32.const 1024)))
      (then
        (call $answer (call $value))
        (call $put (i32.const 1036) (i32.const 32) (i32.const 11))
        (call $put (i32.const 1044) (i32.const 0) (i32.const 0))))
    (i32.const 1024))

  ;; Succeeds, with nothing to say.
  (func
    (export "coven:provider/compute@0.1.0#check")
    (export "coven:provider/compute@0.1.0#zones")
    (export "coven:provider/compute@0.1.0#start")
    (export "coven:provider/compute@0.1.0#stop")
    (export "coven:provider/compute@0.1.0#adopt")
    (export "coven:provider/compute@0.1.0#clean-up")
    (export "coven:provider/enrolment@0.1.0#withdraw")
    (param i32) (result i32)
    (i32.const 1024)))
